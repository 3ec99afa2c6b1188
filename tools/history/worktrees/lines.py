"""Merging three versions of a text, and reading the conflicts that it leaves."""

import re
from collections import Counter
from typing import NamedTuple

from tools.git.run import Git, GitError
from tools.history.store import Store

MARKER_CHARS = 31  # so long that no line of the text is taken for one
MAX_CONFLICTS = 127  # git's exit status counts them up to here
_HUNK = re.compile(
    rb"^<{31}[^\n]*\n(.*?)^\|{31}[^\n]*\n(.*?)^={31}\r?\n(.*?)^>{31}[^\n]*\n", re.M | re.S
)


class Texts(NamedTuple):
    ours: bytes
    base: bytes
    theirs: bytes


class Hunk(NamedTuple):
    line: int  # where it begins in ours, once the rest is merged
    texts: Texts


def read(git: Git, ours: str, base: str, theirs: str) -> Texts:
    """An empty id is an empty text."""
    return Texts(*(git("cat-file", "blob", id) if id else b"" for id in (ours, base, theirs)))


def merged(store: Store, texts: Texts, *options: str) -> bytes | None:
    """With markers where they conflict. None for a binary file."""
    with store.scratch() as scratch:
        for name, text in texts._asdict().items():
            (scratch / name).write_bytes(text)
        files = (scratch / name for name in Texts._fields)
        try:
            return store.git("merge-file", "-p", *options, *files, ok=(*range(MAX_CONFLICTS + 1),))
        except GitError:
            return None


def hunks(store: Store, texts: Texts) -> list[Hunk] | None:
    """Where they conflict. None for a binary file."""
    marked = merged(store, texts, "--diff3", f"--marker-size={MARKER_CHARS}")
    if marked is None:
        return None
    found, line, end = [], 1, 0
    for match in _HUNK.finditer(marked):
        line += marked.count(b"\n", end, match.start())
        found.append(Hunk(line, Texts(*match.groups())))
        line, end = line + match[1].count(b"\n"), match.end()
    return found


def is_merged_by_hand(texts: Texts, hunk: Hunk) -> bool:
    """Whether ours already has every line that theirs adds here, and none that it removes."""
    ours, base, theirs = map(_counted, hunk.texts)
    added, removed = theirs - base, base - theirs
    if removed:
        return bool(added) and added <= ours and removed <= base - ours
    # A mere addition, as to a changelog, may have been put in another place.
    return bool(added) and added <= _counted(texts.ours) - _counted(texts.base)


def _counted(text: bytes) -> Counter[bytes]:
    return Counter(line for line in text.splitlines() if line.strip())
