"""Amounts of money, as whole cents."""


def parse(text):
    units, _, cents = text.partition(".")
    return int(units) * 100 + int(cents.ljust(2, "0"))


def show(cents):
    return f"{cents // 100}.{cents % 100:02}"
