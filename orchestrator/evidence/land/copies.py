"""Copies of the user's uncommitted files, exact or edited, among an agent's changes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from events.codec import blob_id
from orchestrator.evidence.land.selection import Work
from orchestrator.evidence.land.staging import Staging
from orchestrator.evidence.lines import MIN_DISTINCT_CHARS
from orchestrator.history.scope import Scope
from tools.files.status import status
from tools.git import layout
from tools.history.names import as_path

MAX_COMPARED_BYTES = 2 << 20
MIN_SHARED_LINES = 2
ENOUGH_SHARED_LINES = 20  # however small a part of the file they are


def users_files(staging: Staging, scope: Scope, work: Work) -> dict[str, str]:
    """By version, the file that it comes from: one that was there first, and is in no commit."""
    first: dict[str, str] = {}
    for entry in scope.past.entries:
        if entry.change.kind == "file" and scope.past.folder_of(entry) == scope.folder:
            first.setdefault(as_path(entry.change.path), entry.change.before)
    found = {id: path for path, id in first.items() if id and path not in staging.committed}
    written = {x.change.after: x.at for entries in work.values() for x in reversed(entries)}
    sizes, copies = set(staging.store.sizes(written).values()), _Edited(staging, work)
    for id, data in staging.store.read(found, MAX_COMPARED_BYTES).items():
        copies.compare(found[id], data, 0)
    for path in set(_uncommitted(staging)) - first.keys():
        about = status(file := Path(staging.project, path))
        if not (about and S_ISREG(about.st_mode)):
            continue
        if about.st_size in sizes or (copies.added and about.st_size <= MAX_COMPARED_BYTES):
            with suppress(OSError):
                data = file.read_bytes()
                if about.st_mtime < written.get(id := blob_id(data), 0):
                    found[id] = path
                copies.compare(path, data, about.st_mtime)
    committed = {blob_id(b""), *(version.id for version in staging.committed.values())}
    return {id: path for id, path in (copies.found | found).items() if id not in committed}


def _uncommitted(staging: Staging) -> Iterator[str]:
    git = staging.at(staging.project, layout.of(staging.project).index)
    listing = ("ls-files", "-z", "--others", "--exclude-standard")
    yield from git.fields(*listing) + git.fields(*listing, "--ignored", "--directory")
    if head := staging.users.line("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)):
        yield from git.fields("ls-files", "-z", "--modified")
        yield from git.fields("diff-index", "-z", "--cached", "--name-only", head)
    else:
        yield from git.fields("ls-files", "-z")


class _Edited:
    """A version is an edited copy if it gained much of what only such a file has."""

    def __init__(self, staging: Staging, work: Work) -> None:
        self._staging = staging
        self.found: dict[str, str] = {}
        entries = [entry for entries in work.values() for entry in entries]
        ids = (id for entry in entries for id in (entry.change.before, entry.change.after) if id)
        texts = staging.store.read(ids, MAX_COMPARED_BYTES)
        gains = (
            (x, _lines(texts.get(x.change.after, b"")) - _lines(texts.get(x.change.before, b"")))
            for x in entries
        )
        self.added = [(entry, lines) for entry, lines in gains if len(lines) >= MIN_SHARED_LINES]
        self._all_added = set[bytes]().union(*(lines for _, lines in self.added))

    def compare(self, path: str, data: bytes, modified_at: float) -> None:
        own = _lines(data)
        if len(own & self._all_added) < MIN_SHARED_LINES:
            return
        own -= self._committed(own)
        for entry, lines in self.added:
            shared = len(own & lines)
            is_much = shared >= ENOUGH_SHARED_LINES or 2 * shared > len(own)
            is_other = as_path(entry.change.path) != path and modified_at < entry.at
            if shared >= MIN_SHARED_LINES and is_much and is_other:
                self.found[entry.change.after] = path

    def _committed(self, lines: set[bytes]) -> set[bytes]:
        """Such as a licence, which every file has."""
        if not self._staging.base:
            return set()
        bare = ("-h", "--no-color", "--no-line-number", "--no-column")
        grep = ("grep", "-F", "-I", *bare, "-f", "-", self._staging.base)
        return _lines(self._staging.git(*grep, stdin=b"\n".join(lines), ok=(0, 1)))


def _lines(data: bytes) -> set[bytes]:
    rows = (row.strip() for row in data.splitlines() if b"\0" not in row)
    return {row for row in rows if len(row) >= MIN_DISTINCT_CHARS}
