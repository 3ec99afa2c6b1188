import unittest

from durations import parse


class Tests(unittest.TestCase):
    def test_units_may_be_missing_or_spaced(self):
        self.assertEqual([parse(t) for t in ("45s", "2h 5s", "0m", "90m")], [45, 7205, 0, 5400])

    def test_anything_else_is_refused(self):
        for text in ("", "10", "h", "5s1h", "1m1m", "1d", "-5s", "1h later"):
            with self.subTest(text), self.assertRaises(ValueError):
                parse(text)
