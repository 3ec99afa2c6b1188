import unittest

from bookings import merge


class Tests(unittest.TestCase):
    def test_bookings_that_overlap_or_touch_are_joined(self):
        self.assertEqual(merge([(1, 3), (2, 4), (4, 5), (7, 8)]), [(1, 5), (7, 8)])
