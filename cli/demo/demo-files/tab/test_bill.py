import unittest

import bill


class BillTest(unittest.TestCase):
    def test_an_even_split(self):
        self.assertEqual(bill.shares(900, 3), [300, 300, 300])

    def test_a_tip_is_rounded(self):
        self.assertEqual(bill.with_tip(1005, 10), 1106)
