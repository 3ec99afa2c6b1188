"""Three-way merges of many texts, which share the processes that read and store them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tools.git.run import GitError
from tools.history.store import Store


class Sides(NamedTuple):
    """Ids of versions."""

    ours: str
    base: str
    theirs: str


class TextMerges:
    """Blocking. `store` can read the versions, and `keep` stores files and gives their ids."""

    def __init__(self, store: Store, keep: Callable[[list[Path]], list[str]]) -> None:
        self._store, self._keep = store, keep
        self._done: dict[Sides, str | None] = {}

    def of(self, sides: Sides) -> str | None:
        """None if edits overlap, or a version is binary or missing."""
        self.prepare([sides])
        return self._done[sides]

    def prepare(self, wanted: Iterable[Sides]) -> None:
        """Merges these together, so that `of` has them at hand."""
        new = sorted({sides for sides in wanted if sides not in self._done})
        if not new:
            return
        try:
            self._done |= dict.fromkeys(new) | self._merged(new)
        except GitError:  # one that is missing, or too large for the disk, stops no other
            if len(new) == 1:
                self._done[new[0]] = None
            else:
                self.prepare(new[::2])
                self.prepare(new[1::2])

    def _merged(self, wanted: list[Sides]) -> dict[Sides, str]:
        clean: dict[Sides, Path] = {}
        with self._store.scratch() as files:
            self._store.check_out({(id, id) for sides in wanted for id in sides}, files)
            for number, sides in enumerate(wanted):
                with suppress(GitError):
                    text = self._store.git("merge-file", "-p", *(files / id for id in sides))
                    clean[sides] = files / str(number)
                    clean[sides].write_bytes(text)
            return dict(zip(clean, self._keep(list(clean.values())), strict=True))
