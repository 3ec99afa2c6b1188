"""Text as a terminal measures it: a wide character takes two columns, and an accent none."""

import os
import re
from collections.abc import Iterable
from functools import cache

from projections.views.display import visible

Span = tuple[str, str]  # text, and its style
STYLING = re.compile("\x1b\\[[0-9;]*m")
_ASCII = re.compile("[\x00-\x7f]+")
_NARROW = "·→←›…─│├└•↔⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"  # orq's own, so that most commands never load the tables


@cache
def _columns(character: str) -> int:
    if character.isascii() or character in _NARROW:
        return 1
    from wcwidth import wcwidth

    return max(0, wcwidth(character))


def width(text: str) -> int:
    """Of one line. Styling takes no room."""
    if "\x1b" in text:
        text = STYLING.sub("", text)
    if text.isascii():
        return len(text)
    others = _ASCII.sub("", text)
    return len(text) - len(others) + sum(map(_columns, others))


def clip(text: str, room: int) -> str:
    """Unstyled text, ending in `…` if it is cut."""
    if width(text) <= room:
        return text
    used = 0
    for index, character in enumerate(text):
        used += _columns(character)
        if used >= room:
            return text[:index] + "…" if room > 0 else ""
    return text


def fit(spans: Iterable[Span], room: int) -> list[Span]:
    """Outside text as one row that is safe to print, and no wider than `room`."""
    row = []
    for text, style in spans:
        whole = visible(text[: 4 * max(room, 1)]).replace("\n", " ").expandtabs(4)
        row.append((clip(whole, room), style))
        room -= width(whole)
        if room <= 0:
            break
    return row


# From a row's start. Told to erase from the screen's very corner, tmux keeps it all as scrollback.
ERASE_DOWN = "\x1b[K\x1b[C\x1b[J\r"


def rewrapped(widths: Iterable[int], columns: int) -> int:
    """How many rows a narrowed terminal has added, by wrapping rows of these widths."""
    if "XTERM_VERSION" in os.environ:  # it cuts them instead
        return 0
    return sum(max(0, size - 1) // columns for size in widths)


def wrap(text: str, room: int, indent: int = 0) -> list[str]:
    """Breaks only at spaces, so that a path or an address can still be copied whole."""
    if 2 * len(text) <= room or width(text) <= room:
        return [text]
    rows: list[str] = []
    words: list[str] = []
    used = 0
    for word in text.split(" "):
        size = len(word) if word.isascii() and "\x1b" not in word else width(word)
        if used + size > room and used > indent and size <= room - indent:
            rows.append(" ".join(words))
            words, used = [" " * indent + word], indent + size + 1
        else:
            words.append(word)
            used += size + 1
            if used > room + 1:  # the terminal breaks a word that fits no row
                used %= room
    return [*rows, " ".join(words)]
