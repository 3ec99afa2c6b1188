import unittest

from paging import page, page_count


class Tests(unittest.TestCase):
    def test_a_short_last_page_is_a_page(self):
        self.assertEqual(page("abcde", 2, 3), "e")

    def test_full_pages_are_followed_by_no_empty_one(self):
        self.assertEqual(page_count("abcd", 2), 2)
        self.assertEqual(page_count("", 2), 0)
