from money import fmt


def balance(amounts):
    return f"Balance: {fmt(sum(amounts))}"
