import money


def line(name, cents, fmt="{}: {}"):
    return fmt.format(name, money.fmt(cents))
