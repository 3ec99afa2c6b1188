import unittest

from shop.visits import Visits


class Tests(unittest.TestCase):
    def test_each_customer_has_a_cart_of_their_own_with_the_gifts(self):
        visits = Visits()
        visits.cart_of("one").add("tea")
        self.assertEqual(list(visits.cart_of("two").items), ["sample"])
        self.assertEqual(visits.cart_of("one").total(), 450)
