import money


def line(name, cents, fmt="{}: {}"):
    return fmt.format(name, money.format_cents(cents))
