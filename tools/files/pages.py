"""A page is whole lines that fit the output limit, and a note that says how to go on."""

import io
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from tools.files.secrets import MASK, mask, mask_head
from tools.files.seen import WHOLE
from tools.files.text import plain, readable
from tools.tool import Context, ToolError

NOTE_BYTES = 250
NUMBER_BYTES = 10  # at most, before a line


class Page(NamedTuple):
    text: str
    last: float = WHOLE  # the last line that it shows whole, unless it reaches the end
    lines: int = 0  # how many it shows whole


def page(text: str, first: int, count: int | None, context: Context) -> Page:
    """A page of a text that is all in memory."""
    total = text.count("\n") + (not text.endswith("\n"))
    if first == 1 and count is None and len(text) <= context.max_output_bytes:
        whole = _show(text, 1, context)
        if len(whole.encode()) <= context.max_output_bytes:
            return Page(whole, lines=total)
    return page_of_chunks((text,), first, count, context, f" of {total}")


def page_of_chunks(
    chunks: Iterable[str], first: int, count: int | None, context: Context, of_total: str = ""
) -> Page:
    """Holds one chunk at a time, however far the page is."""
    room = max(1, context.max_output_bytes - NOTE_BYTES)
    window = _window(chunks, first, room)
    left, taken, lines = room, 0, 0
    for line in islice(io.StringIO(window, newline="\n"), min(count or room, room)):
        shown = mask(readable(line), context.secrets)
        left -= max(len(line), len(shown.encode()))
        if context.numbered:
            left -= NUMBER_BYTES
        if left < 0:
            break
        taken, lines = taken + len(line), lines + 1
    if not lines:
        head = mask_head(readable(window[:room].partition("\n")[0]), context.secrets)
        return Page(
            f"{head.encode()[:room].decode(errors='ignore')}\n[Line {first}{of_total} is too long "
            f"and was cut here. The next line is desde={first + 1}.]",
            first - 1,
        )
    shown = _show(window[:taken], first, context)
    if taken == len(window):
        return Page(shown, lines=lines)
    last = first + lines - 1
    shown = shown.removesuffix("\n")
    note = f"[Cut: lines {first}-{last}{of_total}. Go on with desde={last + 1}.]"
    if lines == count:  # it has what it asked for, so nothing invites another read
        note = f"[Lines {first}-{last}{of_total}.]"
    return Page(f"{shown}\n{note}", last, lines)


def _window(chunks: Iterable[str], first: int, size: int) -> str:
    """The text from line `first` on: more than `size` characters of it, unless it ends sooner."""
    skip, window, unended = first - 1, "", False
    for chunk in chunks:
        if skip:
            unended = not chunk.endswith("\n")
            if (ends := chunk.count("\n")) < skip:
                skip -= ends
                continue
            chunk, skip, unended = chunk.split("\n", skip)[-1], 0, False
        window += chunk[: size + 1]
        if len(window) > size:
            break
    if not window:
        total = first - 1 - skip + unended
        raise ToolError(f"desde={first} is past the end: the last line is {total}.")
    return window


def _show(text: str, first: int, context: Context) -> str:
    shown = readable(text)
    note = "" if shown == text else "\n[The file is not UTF-8: \ufffd stands for its other bytes.]"
    if not context.numbered:
        return mask(plain(shown), context.secrets) + note
    shown = plain(shown)
    for secret in context.secrets:  # a secret's lines still count
        shown = shown.replace(secret, MASK + "\n" * secret.count("\n"))
    lines = enumerate(io.StringIO(shown, newline="\n"), first)
    return "".join(f"{number}\t{line}" for number, line in lines) + note
