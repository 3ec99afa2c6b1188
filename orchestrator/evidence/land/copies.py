"""Copies of the user's uncommitted files, exact or edited, among an agent's changes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from stat import S_ISREG

from events.blobs import blob_id
from orchestrator.evidence.land.selection import Work
from orchestrator.evidence.land.staging import Staging
from orchestrator.history.scope import Scope
from projections.views.changes import Entry
from tools.files.status import status
from tools.git import layout
from tools.history.copies import MAX_COMPARED_BYTES, Comparer, Lines, gained, lines_in
from tools.history.names import as_path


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
        if about.st_size in sizes or about.st_size <= MAX_COMPARED_BYTES:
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
    """Finds the versions that are edited copies."""

    def __init__(self, staging: Staging, work: Work) -> None:
        self._comparer = Comparer(staging.git, staging.base)
        self._store, self._work = staging.store, work
        self.found: dict[str, str] = {}

    @cached_property
    def added(self) -> list[tuple[Entry, Lines]]:
        """It reads every version, which a folder with nothing uncommitted never needs."""
        entries = [entry for entries in self._work.values() for entry in entries]
        ids = (id for entry in entries for id in (entry.change.before, entry.change.after))
        texts = self._store.read(ids, MAX_COMPARED_BYTES)
        return [(entry, gained(entry.change, texts)) for entry in entries]

    @cached_property
    def _all_added(self) -> Lines:
        return set[bytes]().union(*(lines for _, lines in self.added))

    def compare(self, path: str, data: bytes, modified_at: float) -> None:
        source = lines_in(data)
        if source.isdisjoint(self._all_added):
            return
        for entry, lines in self.added:
            is_later = as_path(entry.change.path) != path and modified_at < entry.at
            if is_later and self._comparer.came_from(lines, source):
                self.found[entry.change.after] = path
