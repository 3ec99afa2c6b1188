"""Asking the user before a command goes on."""

import sys

import click

from cli.errors import UNCONFIRMED, USAGE, Failure
from cli.terminal.output import chat_columns, say
from cli.terminal.questions import WORDS, can_ask, read_line

yes_flag = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def agrees(question: str) -> bool:
    try:
        typed = read_line(f"{question} [y/N]") or ""
    except EOFError:
        return False
    return WORDS.get(typed.lower()) == "yes"


def confirm(facts: str, question: str, status: int = USAGE) -> None:
    """With no terminal to ask on, it fails with `status`."""
    if chat_columns():
        say(facts)
        sys.exit(UNCONFIRMED)
    if not can_ask():
        advice = "Nothing was changed. Confirm on a terminal, or pass --yes."
        raise Failure(f"{facts}\n{advice}", status)
    say(facts)
    if not agrees(question):
        raise Failure("Nothing was changed.")
