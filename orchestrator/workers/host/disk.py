"""Keeps a worker's folder within its limit. Everything here blocks."""

import math
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from events.home.files import remove_tree
from events.home.paths import Home
from orchestrator.workers.host.clone import source_of
from tools.git import layout
from tools.history import link
from tools.history.store import Store
from tools.sandbox.home import PrivateHome
from tools.tool import Context, ToolError

WHOLE = ".whole"  # beside a clone that has all its files and history; holds its base
KEPT_DAYS = 7  # a colleague that returns within them finds its dependencies and build output
MEASURE_SECONDS = 60
SLACK = 0.01  # of the limit: what a command may write in a folder that is over it


class Quota:
    def __init__(self, store: Store, limit: int) -> None:
        self.store, self.limit, self.slack = store, limit, limit * SLACK
        self._size, self._measured_at = 0, -math.inf
        self._disk_used = self._grown = 0

    @property
    def has_room(self) -> bool:
        return self._size <= self.limit

    def is_due(self) -> bool:
        """Measuring takes a while. The disk's own count tells at once whether it may be needed."""
        used = shutil.disk_usage(self.store.home).used
        self._grown += max(0, used - self._disk_used)  # room that others free must hide nothing
        self._disk_used = used
        is_old = time.monotonic() > self._measured_at + MEASURE_SECONDS
        return is_old or self._grown > max(self.limit - self._size, self.slack)

    def tidy(self, in_use: set[str], spare: str | None = None) -> None:
        """Removes old clones, and more until it fits. `spare` is about to be used again."""
        store, self._measured_at = self.store, time.monotonic()
        folders = (record.with_suffix("") for record in store.home.glob("worktrees/*.json"))
        kept = {*in_use, spare}
        unused = {f: f.stat().st_mtime for f in folders if f.name not in kept and f.is_dir()}
        disk_used, size = shutil.disk_usage(store.home).used, bytes_in([store.home])
        self._size = size
        for folder in sorted(unused, key=unused.__getitem__):
            if not self.has_room or unused[folder] < time.time() - KEPT_DAYS * 86_400:
                self._size -= remove_clone(store, folder)
        if not (self.has_room or in_use):
            # Every recorded file is with its daemon, so the store is only a cache.
            with suppress(ToolError), link.paused(store.home):
                remove_tree(store.home / "tmp")
                remove_tree(store.path)
            self._size = bytes_in([Store(store.home).home])
        self._disk_used, self._grown = disk_used - (size - self._size), 0
        if self.has_room:
            store.full.unlink(missing_ok=True)
        else:
            store.full.touch()  # so that no copy is kept of what is deleted to make room


def bytes_in(folders: Iterable[Path], since: float = 0) -> int:
    """Of the files written `since`. One with several names, as uv and pnpm make, counts once."""
    sizes = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    status = os.lstat(f"{parent}/{name}")
                    if status.st_ctime >= since:
                        sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def parts_of(store: Store, folder: Path) -> list[Path]:
    """A clone, with its repositories and its commands' private home."""
    source = source_of(store, folder.name)
    repositories = Path(f"{folder}{layout.SNAPSHOTS}"), Home(store.home).of_project(str(source))
    private = PrivateHome(Context(str(folder), str(store.home), "", env=dict(os.environ)))
    return [folder, source, *repositories, private.folder]


def remove_clone(store: Store, folder: Path) -> int:
    """Returns the bytes that it had."""
    parts = parts_of(store, folder)
    size = bytes_in(parts)
    for suffix in (WHOLE, ".json"):
        Path(f"{folder}{suffix}").unlink(missing_ok=True)
    for part in parts:
        remove_tree(part)
    return size
