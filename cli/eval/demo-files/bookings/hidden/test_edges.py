import unittest

from bookings import merge


class Tests(unittest.TestCase):
    def test_a_booking_inside_another_does_not_shorten_it(self):
        self.assertEqual(merge([(2, 3), (1, 9)]), [(1, 9)])

    def test_the_argument_is_left_as_it_was(self):
        given = [(5, 6), (1, 2)]
        merge(given)
        self.assertEqual(given, [(5, 6), (1, 2)])
