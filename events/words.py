"""Phrases that every layer writes the same way."""

from collections.abc import Sequence

# Begins the `by` of a denial that nobody was asked about. Logs hold no other sign of that.
UNATTENDED = "--unattended: no person is there to answer"


def some(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def exit_words(status: int | None, piped_exit: int | None = None) -> str:
    if piped_exit and not status:
        return f"exit {piped_exit}, hidden by the pipe"
    return "no exit status" if status is None else f"exit {status}"
