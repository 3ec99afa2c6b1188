"""Tells an edited copy of a file from new work, by the lines that only that file has."""

from collections.abc import Iterable, Mapping
from io import BytesIO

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
    small = {id: size for id, size in sizes.items() if size <= MAX_COMPARED_BYTES}
    batch = BytesIO(git("cat-file", "--batch=", stdin=one_per_line(small)))
    return {id: batch.read(size + 2)[1:-1] for id, size in small.items()}  # between two newlines


def came_from(added: Lines, source: Lines, git: Git, commit: str | None) -> bool:
    """Blocking. Lines that the commit has anywhere, such as a licence, do not count."""
    if len(added & source) < MIN_SHARED_LINES:
        return False
    if commit:
        bare = ("-h", "--no-color", "--no-line-number", "--no-column")
        grep = ("grep", "-F", "-I", *bare, "-f", "-", commit)
        source = source - lines_in(git(*grep, stdin=b"\n".join(source), ok=(0, 1)))
    shared = len(added & source)
    return shared >= ENOUGH_SHARED_LINES or (
        shared >= MIN_SHARED_LINES and 2 * shared > len(source)
    )
