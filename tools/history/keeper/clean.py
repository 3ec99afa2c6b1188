"""Which files need not be read, because git holds them as they are."""

from collections.abc import Mapping

import msgspec

from tools.history.keeper.journal import ID_BYTES, Batch, Entry, paths_in
from tools.history.keeper.wire import Clean

# Within this time, a second change may leave a file's times as they are.
TICK_NS, COARSE_TICK_NS = 20_000_000, 2_000_000_000


class CleanFiles:
    """A file is clean if git found it so, it has not changed since, and its size is its object's.

    One whose line ends git converts differs from its object, and so does its size.
    """

    def __init__(self, clean: Clean) -> None:
        self._taken_ns, self._folders = clean.taken_ns, clean.folders
        self._files: dict[str, tuple[str, int]] = {}  # of the folders that were asked about

    def id_of(self, path: str, entry: Entry) -> str | None:
        """Only a first look may ask, since clocks can be set back."""
        id, size = self._listed(path)
        return id if size == entry.size and is_settled(entry.changed_ns, self._taken_ns) else None

    def ids_of(self, batch: Batch) -> bytes | None:
        """The same for a whole batch at once. None: ask for each of its files."""
        listed = self._folders.get(batch.folder)
        if not listed or (listed.names, listed.sizes) != (batch.names, batch.sizes):
            return None
        return listed.ids if is_settled(batch.newest_ns, self._taken_ns) else None

    def is_borrowed(self, path: str, id: str) -> bool:
        return self._listed(path)[0] == id

    def keep_only(self, known: Mapping[str, Entry]) -> None:
        self._files = {p: self._files[p] for p, e in known.items() if self.is_borrowed(p, e.id)}
        self._folders = {}

    def _listed(self, path: str) -> tuple[str | None, int]:
        folder = path.rpartition("/")[0]
        if listed := self._folders.pop(folder, None):
            ids, sizes = listed.ids.hex(" ", ID_BYTES).split(), msgspec.msgpack.decode(listed.sizes)
            versions = zip(ids, sizes, strict=True)
            self._files.update(zip(paths_in(folder, listed.names), versions, strict=True))
        return self._files.get(path, (None, -1))


def is_settled(changed_ns: int, then_ns: int) -> bool:
    """Whether a change after that moment would show in the file's status."""
    return changed_ns < then_ns - (TICK_NS if changed_ns % 10**9 else COARSE_TICK_NS)
