from shop.cart import Cart
from shop.prices import GIFTS


class Visits:
    def __init__(self):
        self.carts = {}

    def cart_of(self, customer):
        if customer not in self.carts:
            self.carts[customer] = Cart(GIFTS)
        return self.carts[customer]
