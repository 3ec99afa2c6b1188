"""Phrases that every layer writes the same way."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def exit_words(status: int | None, piped_exit: int | None = None) -> str:
    if piped_exit and not status:
        return f"exit {piped_exit}, hidden by the pipe"
    return "no exit status" if status is None else f"exit {status}"
