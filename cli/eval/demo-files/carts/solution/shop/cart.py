from shop.prices import price_of


class Cart:
    def __init__(self, items):
        self.items = list(items)

    def add(self, name):
        self.items.append(name)

    def total(self):
        return sum(map(price_of, self.items))
