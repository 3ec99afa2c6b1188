"""Usage: python3 receipt.py AMOUNT NAME..."""

import sys

import bill
import money


def lines(amount, names, tip=0):
    total = bill.with_tip(money.parse(amount), tip)
    owed = bill.shares(total, len(names))
    return [f"{name}: {money.show(cents)}" for name, cents in zip(names, owed, strict=True)]


if __name__ == "__main__":
    print("\n".join(lines(sys.argv[1], sys.argv[2:])))
