CENTS = {"sample": 0, "tea": 450, "mug": 900}
GIFTS = ["sample"]  # every new cart starts with these


def price_of(name):
    return CENTS[name]
