from money import format_cents


def balance(amounts):
    return f"Balance: {format_cents(sum(amounts))}"
