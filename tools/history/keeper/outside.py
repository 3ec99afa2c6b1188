"""In a linked worktree, what git keeps outside the folder: its index, and its objects."""

import os
from contextlib import suppress

from msgspec.structs import replace

from tools.files.status import stamp
from tools.history.keeper import objects, refs
from tools.history.keeper.files import Files
from tools.history.keeper.journal import Repository
from tools.history.names import stand_in


class Outside:
    def __init__(self) -> None:
        self._stamp = self._index = ""
        self._refs: dict[str, str] = {}
        self._borrowed: set[str] = set()

    def kept(self, files: Files, repository: Repository) -> Repository:
        """Gives it with its index, which is then stored."""
        own, common = refs.folders_of(f"{files.root}/.git")
        now = stamp(f"{own}/index")
        if now != self._stamp or repository.refs != self._refs:
            self._borrow(files, f"{common}/objects")
        if now != self._stamp:
            self._index = ""
            with suppress(OSError), open(f"{own}/index", "rb") as index:
                found = os.fstat(index.fileno())
                self._index = stand_in(found)
                if found.st_size <= files.room:
                    self._index = files.objects.put_open(index.fileno(), compress=False)
                    files.room -= found.st_size
        self._stamp, self._refs = now, repository.refs
        return replace(repository, index=self._index)

    def _borrow(self, files: Files, folder: str) -> None:
        """A file that is only staged has no other copy, and `git gc` may take it."""
        with suppress(OSError):
            for name in set(objects.object_files(folder)) - self._borrowed:
                taken = objects.borrow(files.objects.store, f"{folder}/{name}", name, files.room)
                files.room -= taken or 0
                self._borrowed.add(name)
