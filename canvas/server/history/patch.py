"""The daemon's patch as numbered lines, file by file. It is pure."""

import codecs
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from projections.views.display import hunk_lines, visible

_FILE = "diff --git "
_SILENT_HEADERS = ("index ", "--- ", "+++ ", "new file mode ", "deleted file mode ")
_TOLD_HEADERS = ("old mode ", "new mode ", "Binary files ", "\\")


class DiffLine(Struct, array_like=True):
    kind: Literal["added", "removed", "same", "about"]
    old: int | None
    new: int | None
    text: str


class Patch:
    def __init__(self, text: str, headings: Mapping[int, str]) -> None:
        self.files: dict[tuple[str, str], list[DiffLine]] = {}  # by worktree and path
        self.notes: list[str] = []  # what is about no file's lines
        self._worktree = ""
        self._lines: list[DiffLine] = []
        self._old = self._new = range(0)  # the numbers that the hunk has yet to give
        for number, line in enumerate(text.split("\n")):
            if number in headings:
                self._worktree = headings[number]
            elif (self._old or self._new) and line[:1] in (" ", "+", "-"):
                self._read_in_hunk(line)
            elif line:
                self._read_between_hunks(line)

    def _read_in_hunk(self, line: str) -> None:
        old = new = None
        if line[0] != "+":
            old, self._old = self._old.start, self._old[1:]
        if line[0] != "-":
            new, self._new = self._new.start, self._new[1:]
        text = visible(line[1:].removesuffix("\r"))
        if old is None or new is None:
            self._lines.append(DiffLine("added" if old is None else "removed", old, new, text))
        else:
            self._lines.append(DiffLine("same", old, new, text))

    def _read_between_hunks(self, line: str) -> None:
        if line.startswith(_FILE):
            self._lines = self.files.setdefault((self._worktree, _path_in(line)), [])
            self._old = self._new = range(0)
        elif hunk := hunk_lines(line):
            self._old, self._new = hunk
            self._lines.append(DiffLine("about", None, None, visible(line)))
        elif line.startswith(_TOLD_HEADERS):
            self._lines.append(DiffLine("about", None, None, visible(line)))
        elif not line.startswith(_SILENT_HEADERS):
            self.notes.append(visible(line.removeprefix("# ")))


def _path_in(header: str) -> str:
    """With no renames, a header names one path twice. Git quotes an unusual one as C does."""
    both = header.removeprefix(_FILE)
    first = both[: len(both) // 2]
    if first.startswith('"'):
        first = codecs.escape_decode(first[1:-1].encode())[0].decode(errors="replace")
    return first.removeprefix("a/")
