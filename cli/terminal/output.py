"""Printing. Results go to stdout and all else to stderr; colour is only for a terminal."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import click
import msgspec

from cli.options import options
from cli.terminal.width import clip, width
from projections.views.display import CONTROLS, hunk_lines, visible

Cell = str | tuple[str, str]  # text, or text and its style
# A style is a colour, `bold` or `dim`: names that both click and rich know.
STYLES = {
    **dict.fromkeys(("failed", "damaged", "error", "stopped"), "red"),
    **dict.fromkeys(("limit", "retrying", "warning"), "yellow"),
    **dict.fromkeys(("asking", "question"), "magenta"),
    **dict.fromkeys(("working", "call"), "cyan"),
    **dict.fromkeys(("waiting", "note"), "blue"),
    **dict.fromkeys(("idle", "dismissed", "cancelled", "turn", "observation"), "dim"),
    "done": "green",
    "request": "bold",
}
CHAT_COLUMNS = "_ORQ_CHAT_COLUMNS"
MIN_LAST_COLUMN = 10


def is_terminal(file: TextIO) -> bool:
    return file.isatty() and os.environ.get("TERM") != "dumb"


def chat_columns() -> int | None:
    """The chat's width, if this is a command that it runs and shows."""
    return int(os.environ[CHAT_COLUMNS]) if CHAT_COLUMNS in os.environ else None


def has_colour(file: TextIO) -> bool:
    return is_terminal(file) and not os.environ.get("NO_COLOR")


def columns(terminal: TextIO) -> int:
    return os.get_terminal_size(terminal.fileno()).columns or 80


def paint(text: str, style: str = "", file: TextIO | None = None) -> str:
    """`text` made visible, and styled if it is going to a terminal."""
    text = visible(text)
    if not (style and text and has_colour(file or sys.stdout)):
        return text
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style)


def show(text: str = "", style: str = "") -> None:
    """A line of the command's result."""
    print(paint(text, style))


def say(text: str = "", style: str = "") -> None:
    """A line of progress or advice."""
    sys.stdout.flush()  # so that a file with both streams has them in order
    print(paint(text, style, sys.stderr), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    """One line of JSON. Its strings are exact, and no control character is written as itself."""
    text = msgspec.json.encode(value).decode().replace("\n", " ").replace("\r", " ")
    print(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def report(value: object, text: str) -> None:
    """`value` under `--json`, else `text`."""
    if options.json:
        show_json(value)
    else:
        show(text)


def table(rows: Iterable[Sequence[Cell]], head: Sequence[str] = (), indent: str = "") -> None:
    """Aligned columns; a heading that ends in `>` aligns right. A terminal cuts the last to fit."""
    right = {column for column, title in enumerate(head) if title.endswith(">")}
    titles = [[(title.rstrip(">"), "dim") for title in head]] if head else []
    cells = [[_cell(cell) for cell in row] for row in (*titles, *rows)]
    widths = [max(width(text) for text, _ in column) for column in zip(*cells, strict=True)]
    room = sys.maxsize
    if available := columns(sys.stdout) if is_terminal(sys.stdout) else chat_columns():
        before = len(indent) + sum(size + 2 for size in widths[:-1] if size)
        room = max(MIN_LAST_COLUMN, available - before)
    for row in cells:
        parts = []
        for column, (text, style) in enumerate(row):
            if column == len(row) - 1:
                text = clip(text, room)
            gap = " " * (widths[column] - width(text))
            if widths[column]:
                text = paint(text, style)
                parts.append(gap + text if column in right else text + gap)
        print((indent + "  ".join(parts)).rstrip())


def _cell(cell: Cell) -> tuple[str, str]:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return visible(text).replace("\n", " ").replace("\t", " "), style


def diff_style(line: str) -> str:
    if line.startswith(("+++ ", "--- ", "diff ")):
        return "bold"
    return {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")


def numbered(diff: list[str]) -> list[tuple[str, str, str]]:
    """Each line of a unified diff as its number in the file, its text and its style.

    A removed line has its old number. The numbers are of one width, and stand for the `@@` lines.
    """
    rows: list[tuple[str, str, str]] = []
    old = new = old_left = new_left = 0
    for line in diff:
        sign = line[:1]
        if hunk := hunk_lines(line):
            olds, news = hunk
            follows_on = old == olds.start or new == news.start
            old, old_left, new, new_left = olds.start, len(olds), news.start, len(news)
            if rows and rows[-1][0] and not follows_on:
                rows.append(("", "…", "dim"))
        elif sign == "-" and old_left > 0:
            rows.append((str(old), line, "red"))
            old, old_left = old + 1, old_left - 1
        elif sign in ("+", " ") and new_left > 0:
            rows.append((str(new), line, diff_style(sign)))
            new, new_left = new + 1, new_left - 1
            if sign == " ":
                old, old_left = old + 1, old_left - 1
        else:
            rows.append(("", line, diff_style(line)))
    size = max((len(number) for number, _, _ in rows), default=0)
    return [(number.rjust(size), line, style) for number, line, style in rows]


def paint_diff(text: str, file: TextIO | None = None) -> str:
    return "\n".join(paint(line, diff_style(line), file) for line in text.split("\n"))
