"""Outside text, numbers and times as people read them."""

import re
from typing import Protocol

MAX_BRIEF_CHARS = 200
# C0 but tab and newline, C1, lone surrogates, and the marks that reorder or break a line.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
VERBS = {
    "leer": "read",
    "buscar": "search",
    "editar": "edit",
    "escribir": "write",
    "ejecutar": "run",
    "delegar": "delegate",
    "preguntar": "question",
    "abrir": "open",
    "decir": "tell",
    "mirar": "look at",
    "despedir": "dismiss",
    "integrar": "integrate",
    "conversar": "ask",
}


def verb_of(tool: str) -> str:
    """In English. A tool that has none goes by its name."""
    return VERBS.get(tool, tool)


def action_of(tool: str) -> str:
    """What follows "wants to"."""
    return VERBS.get(tool, f"use {tool}")


def visible(text: str) -> str:
    """`text` with each control character written as its escape, such as `\\x1b`."""
    if text.isprintable():
        return text
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def first_line(text: str, width: int = 160) -> str:
    """The start of `text`, visible and on one line. It ends in `…` when there is more."""
    text = text.strip()
    line = text[:width].partition("\n")[0].rstrip()
    return visible(line if len(line) == len(text) else line + "…")


def brief(text: str, limit: int = MAX_BRIEF_CHARS) -> str:
    """The start of `text`, with its lines run together. Control characters stay."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def hunk_lines(line: str) -> tuple[range, range] | None:
    """The numbers of the old and the new lines, if it is the `@@` line of a unified diff."""
    if not (found := _HUNK.match(line)):
        return None
    old, olds, new, news = (int(number or 1) for number in found.groups())
    return range(old, old + olds), range(new, new + news)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def dollars(amount: float, precise: bool = False) -> str:
    return f"${amount:.4f}" if precise or 0 < amount < 0.01 else f"${amount:,.2f}"


class Spent(Protocol):
    """A `Usage` or a `Spend`."""

    @property
    def dollars(self) -> float: ...

    @property
    def unpriced_tokens(self) -> int: ...


def cost(spent: Spent, precise: bool = False) -> str:
    """What was spent. A price that is not known is never shown as nothing."""
    if not spent.unpriced_tokens:
        return dollars(spent.dollars, precise)
    return f"{dollars(spent.dollars, precise)} + unknown" if spent.dollars else "price unknown"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def size(amount: int) -> str:
    """Of bytes."""
    if amount < 1e6:
        return f"{amount / 1e3:.0f} kB"
    return f"{amount / 1e6:.1f} MB" if amount < 1e9 else f"{amount / 1e9:.1f} GB"
