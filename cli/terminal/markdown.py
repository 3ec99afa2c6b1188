"""Markdown for a terminal, a line at a time, so that an answer is drawn while it streams.

It never drops a character that may be content: underscores, angle brackets and link targets stay,
a star is a mark only around whole words, and code is neither wrapped nor indented.
"""

import re

from cli.terminal.width import width, wrap
from projections.views.display import visible

MAX_HIGHLIGHTED_CHARS = 30_000  # of one answer: highlighting is slow
MIN_ROOM = 20
BOLD, DIM, ITALIC, CODE = "\x1b[1m", "\x1b[2m", "\x1b[3m", "\x1b[36m"
NORMAL, UPRIGHT, PLAIN = "\x1b[22m", "\x1b[23m", "\x1b[39m"

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_HEADING = re.compile(r"#{1,6} +")
_ITEM = re.compile(r"( *)([-*+]|\d{1,9}[.)]|>) +")
_RULE = re.compile(r"-{3,}|\*{3,}")
_DIVIDER = re.compile(r"[|:\s]*-[-|:\s]*")
_CELL = re.compile(r"(?:`[^`]{0,200}`|\\\||[^|])*")
_INLINE = re.compile(
    r"(?=[`*\[])(?:(?P<ticks>``?)(?P<code>[^\n]{1,500}?)(?P=ticks)(?!`)"
    r"|(?<![\w*/])\*\*(?P<bold>[^\s*/](?:[^*]{0,500}[^\s*/])?)\*\*(?![\w*/])"
    r"|(?<![\w*/])\*(?P<italic>\w(?:[^*`]{0,500}[^\s*/])?)\*(?![\w*/]|\.\w)"
    r"|(?<![\w\]])\[(?P<label>[^\[\]]{1,200})\]\((?P<target>https?://[^\s()]{1,500})\))"
)


def render(text: str, columns: int, colour: bool) -> list[str]:
    page = Markdown(columns, colour)
    return page.feed(text) + page.close()


class Markdown:
    """`feed` returns the rows that later text cannot change. `held` is the rest."""

    def __init__(self, columns: int, colour: bool) -> None:
        self.columns, self.colour = max(columns, MIN_ROOM), colour
        self._partial = ""
        self._block: list[str] = []  # the lines of an open table or fence
        self._fence: re.Match[str] | None = None
        self._highlighted = 0

    def held(self, rows: int) -> list[str]:
        return [*self._block[-rows:], self._partial] if self._partial else self._block[-rows:]

    def feed(self, text: str) -> list[str]:
        if "\n" not in text:
            self._partial += text
            return []
        *lines, self._partial = (self._partial + text).split("\n")
        rows: list[str] = []
        for line in lines:
            self._line(visible(line.removesuffix("\r")), rows)
        return rows

    def close(self) -> list[str]:
        rows = self.feed("\n") if self._partial else []
        return rows + self._end_block()

    def _line(self, line: str, rows: list[str]) -> None:
        if self._fence:
            mark = line.strip()
            if mark.startswith(self._fence[1]) and not mark.strip(mark[0]):
                rows += self._end_block()
            else:
                self._block.append(line)
            return
        if "|" in line and line.lstrip().startswith("|"):
            self._block.append(line)
            return
        if self._block:
            rows += self._end_block()
        self._fence = _FENCE.match(line)
        if not self._fence:
            rows += self._prose(line.expandtabs(4))

    def _prose(self, line: str) -> list[str]:
        if line.startswith("    ") and not _ITEM.match(line):
            return [line]
        if heading := _HEADING.match(line):
            return wrap(
                self._styled(BOLD, self._inline(line[heading.end() :]), NORMAL), self.columns
            )
        if _RULE.fullmatch(line):
            return [self._styled(DIM, "─" * MIN_ROOM, NORMAL)]
        if item := _ITEM.match(line):
            mark = {"-": "•", "*": "•", ">": "│"}.get(item[2], item[2])
            lead = f"{item[1]}{mark} "
            return wrap(lead + self._inline(line[item.end() :]), self.columns, len(lead))
        return wrap(self._inline(line), self.columns)

    def _inline(self, text: str) -> str:
        if "`" in text or "*" in text or "](" in text:
            return _INLINE.sub(self._span, text)
        return text

    def _span(self, found: re.Match[str]) -> str:
        if found["code"]:
            return CODE + found["code"] + PLAIN if self.colour else found[0]
        if found["bold"]:
            return self._styled(BOLD, self._inline(found["bold"]), NORMAL)
        if found["italic"]:
            return self._styled(ITALIC, found["italic"], UPRIGHT)
        return f"{self._inline(found['label'])} ({found['target']})"

    def _styled(self, start: str, text: str, end: str) -> str:
        return start + text + end if self.colour else text

    def _end_block(self) -> list[str]:
        lines, fence, self._block, self._fence = self._block, self._fence, [], None
        if fence:
            return self._code(lines, fence[2])
        if len(lines) > 1 and _DIVIDER.fullmatch(lines[1]):
            return self._table([self._cells(line) for line in (lines[0], *lines[2:])])
        return lines

    def _code(self, lines: list[str], language: str) -> list[str]:
        code = "\n".join(lines)
        self._highlighted += len(code)
        if not (self.colour and language and lines) or self._highlighted > MAX_HIGHLIGHTED_CHARS:
            return lines
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers import get_lexer_by_name
        from pygments.util import ClassNotFound

        try:
            lexer = get_lexer_by_name(language, stripnl=False)
        except ClassNotFound:
            self._highlighted += MAX_HIGHLIGHTED_CHARS // 10  # the search is slow too
            return lines
        painted: str = highlight(code + "\n", lexer, TerminalFormatter())
        return painted.split("\n")[: len(lines)]

    def _cells(self, line: str) -> list[str]:
        line = line.strip().removeprefix("|").removesuffix("|")
        cells = line.split("|")
        if "`" in line or "\\" in line:  # either may hold a bar
            cells, at = [], 0
            while at <= len(line) and (cell := _CELL.match(line, at)):
                cells.append(cell[0].replace("\\|", "|"))
                at = cell.end() + 1
        return [self._inline(cell.strip().expandtabs(1)) for cell in cells]

    def _table(self, table: list[list[str]]) -> list[str]:
        """One that is too wide becomes a list of records, so that no cell is cut."""
        head, sizes = table[0], [0] * max(map(len, table))
        measured = [[width(cell) for cell in row] for row in table]
        for widths in measured:
            sizes[: len(widths)] = map(max, sizes, widths)
        if sum(sizes) + 2 * (len(sizes) - 1) > self.columns and len(table) > 1:
            labels = [self._styled(DIM, f"{title}: ", NORMAL) for title in head]
            labels += [""] * (len(sizes) - len(head))
            rows = []
            for record in table[1:]:
                for label, cell in zip(labels, record, strict=False):
                    rows += wrap(label + cell, self.columns, 2)
                rows.append("")
            return rows[:-1]
        rows = []
        for record, widths in zip(table, measured, strict=True):
            padded = zip(record, widths, sizes, strict=False)
            rows.append("  ".join([cell + " " * (size - w) for cell, w, size in padded]).rstrip())
        rule = self._styled(DIM, "  ".join("─" * size for size in sizes), NORMAL)
        return [self._styled(BOLD, rows[0], NORMAL), rule, *rows[1:]]
