"""Tells an edited copy of a file from new work, by the lines that only that file has."""

from collections.abc import Iterable, Mapping

from events.values import Change
from tools.git.run import Git, one_per_line

MAX_COMPARED_BYTES = 2 << 20
MIN_LINE_CHARS = 8  # a shorter one is in any file
MIN_SHARED_LINES = 2
ENOUGH_SHARED_LINES = 20  # however small a part of the file they are

Lines = set[bytes]


def lines_in(data: bytes) -> Lines:
    rows = (row.strip() for row in data.splitlines() if b"\0" not in row)
    return {row for row in rows if len(row) >= MIN_LINE_CHARS}


def gained(change: Change, texts: Mapping[str, bytes]) -> Lines:
    return lines_in(texts.get(change.after, b"")) - lines_in(texts.get(change.before, b""))


def read(git: Git, changes: Iterable[Change]) -> dict[str, bytes]:
    """Blocking. Their versions that are small enough to compare."""
    ids = one_per_line(id for change in changes for id in (change.before, change.after) if id)
    rows = map(str.split, git.line("cat-file", "--batch-check", stdin=ids).splitlines())
    sizes = {row[0]: int(row[2]) for row in rows if row[1] == "blob"}
    return dict(git.bodies(id for id, size in sizes.items() if size <= MAX_COMPARED_BYTES))


class Comparer:
    """Blocking. Lines that the commit has anywhere, such as a licence, do not count."""

    def __init__(self, git: Git, commit: str | None) -> None:
        self._git, self._commit = git, commit
        self._searched: Lines = set()  # a search reads the whole commit, so none is repeated
        self._committed: Lines = set()

    def came_from(self, added: Lines, source: Lines) -> bool:
        shared = added & source
        if len(shared) >= MIN_SHARED_LINES:
            shared = self._uncommitted(shared)
        if len(shared) < MIN_SHARED_LINES:
            return False
        enough = len(shared) >= ENOUGH_SHARED_LINES
        return enough or 2 * len(shared) > len(self._uncommitted(source))

    def _uncommitted(self, lines: Lines) -> Lines:
        if self._commit and (new := lines - self._searched):
            bare = ("-h", "--no-color", "--no-line-number", "--no-column")
            grep = ("grep", "-F", "-I", *bare, "-f", "-", self._commit)
            self._committed |= new & lines_in(self._git(*grep, stdin=b"\n".join(new), ok=(0, 1)))
            self._searched |= new
        return lines - self._committed
