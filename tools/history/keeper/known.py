"""The files that a folder is known to hold. Those of a batch become entries when first needed."""

from collections.abc import Iterator, MutableMapping

from tools.history.keeper.journal import ID_BYTES, Batch, Entry


class Known(MutableMapping[str, Entry]):
    def __init__(self, entries: dict[str, Entry]) -> None:
        self._entries = entries
        self._batches: dict[str, Batch] = {}  # by folder

    def add(self, batch: Batch) -> None:
        """None of its files may be known yet."""
        self._batches[batch.folder] = batch

    def get(self, path: str) -> Entry | None:  # type: ignore[override]
        """A walk asks this for every file."""
        return self._entries.get(path) or self._around(path).get(path)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and path in self._around(path)

    def __getitem__(self, path: str) -> Entry:
        return self._around(path)[path]

    def __setitem__(self, path: str, entry: Entry) -> None:
        self._around(path)[path] = entry

    def __delitem__(self, path: str) -> None:
        del self._around(path)[path]

    def __iter__(self) -> Iterator[str]:
        while self._batches:
            self._entries |= self._batches.popitem()[1].entries()
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries) + sum(len(b.ids) // ID_BYTES for b in self._batches.values())

    def _around(self, path: str) -> dict[str, Entry]:
        """The entries, with all those of the path's folder among them."""
        if self._batches and (batch := self._batches.pop(path.rpartition("/")[0], None)):
            self._entries |= batch.entries()
        return self._entries
