"""What happens inside the folders that a tool can make again, whose files are not kept.

Only names are held. Each folder is listed once, and again when inotify says that it changed.
One that has no watch is listed again when its own times change, which an overwrite in place does
not do.
"""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tools.files import inotify
from tools.files.status import TEMPORARY, status
from tools.history.keeper.remade import Touch, area_of
from tools.history.names import as_path, as_text

WATCH_SHARE = 4  # the user's editor, and the files that are kept, need the other watches
_CHANGES = inotify.MODIFY | inotify.MOVED_FROM | inotify.MOVED_TO | inotify.CREATE | inotify.DELETE


class _Listing(NamedTuple):
    inode: int
    changed_ns: int
    watch: int | None
    joined: str  # its names, which take far less memory as one string
    folders: tuple[str, ...]

    @property
    def names(self) -> set[str]:
        return set(self.joined.split("/")) - {""}


class Inside:
    def __init__(self, root: str) -> None:
        self._root = root
        self._tops: set[str] = set()
        self._listings: dict[str, _Listing] = {}
        self._touched: dict[str, set[str] | None] = {}  # by folder. None: any of its names
        self._watch: inotify.Inotify | None = None
        self._watched: dict[int, str] = {}
        self._unwatched: set[str] = set()
        self._most_watches: int | None = None  # unknown until one is needed
        self._looked_ns = 0

    def __len__(self) -> int:
        return len(self._listings)

    @property
    def hears_all(self) -> bool:
        """Whether an overwrite in place is seen."""
        return not self._unwatched

    def close(self) -> None:
        """From now on, nothing is watched."""
        self._watch, self._most_watches = None, 0
        self._watched.clear()
        self._unwatched = set(self._listings)

    def follow(self, path: str, found: os.stat_result) -> None:
        path = as_path(path)
        self._tops.add(path)
        listing = self._listings.get(path)
        if not listing or (listing.inode, listing.changed_ns) != (found.st_ino, found.st_ctime_ns):
            self.listen()
            if not listing or listing.inode != found.st_ino or listing.watch not in self._watched:
                self._touched[path] = None

    def drop(self, path: str) -> None:
        if self._tops and (path := as_path(path)) in self._tops:
            self._tops.remove(path)
            self._forget(path)

    def listen(self) -> None:
        for event in self._watch.read() if self._watch else ():
            if event.mask & inotify.OVERFLOW:
                self._touched |= dict.fromkeys(self._listings)
            elif event.mask & inotify.IGNORED:
                self._watched.pop(event.watch, None)
            elif (folder := self._watched.get(event.watch)) is not None:
                names = self._touched.setdefault(folder, set())
                if names is not None:
                    names.add(event.name)

    def look(self) -> dict[str, Touch]:
        """The paths that came, went or were written since the last look."""
        self.listen()
        since, self._looked_ns = self._looked_ns, time.time_ns()
        touched, self._touched = self._touched, {}
        for folder in self._unwatched:
            now = status(f"{self._root}/{folder}")
            if not now or now.st_ctime_ns != self._listings[folder].changed_ns:
                touched[folder] = None
        found: dict[str, Touch] = {}
        # A folder that moved keeps its watch, so it is forgotten before it is listed anew.
        unlisted: list[str] = []
        for folder in sorted(touched):
            if folder in self._listings:
                found |= self._compare(folder, touched[folder], since, unlisted)
            elif folder in self._tops:
                unlisted.append(folder)
        while unlisted:
            folder = unlisted.pop()
            if listing := self._list(folder):
                unlisted += (f"{folder}/{name}" for name in listing.folders)
        return found

    def changed_since(self, then_ns: int) -> list[str]:
        """For a time when nobody watched: the dependencies and builds where a name came or went."""
        areas = set()
        for folder, listing in self._listings.items():
            if listing.changed_ns >= then_ns:
                top = self._top_of(folder)
                areas.add(area_of(as_text(top), self._listings[top].names, as_text(f"{folder}/-")))
        return sorted(area for area, kind in areas if kind != "cache")

    def _compare(
        self, folder: str, touched: set[str] | None, since: int, unlisted: list[str]
    ) -> dict[str, Touch]:
        old, full = self._listings[folder], f"{self._root}/{folder}"
        top = self._top_of(folder)
        before, at_top, now = old.names, self._listings[top].names, status(full)
        if now and now.st_ino == old.inode and (new := self._list(folder)):
            after = new.names
            if touched is None:
                touched = before ^ after | {n for n in before if _written(f"{full}/{n}", since)}
            for name in touched:
                self._forget(f"{folder}/{name}")
            unlisted += (f"{folder}/{name}" for name in touched.intersection(new.folders))
        else:
            self._forget(folder)
            unlisted.append(folder)
            touched, after = before, set()
            with suppress(OSError):
                after = set(os.listdir(full))
                touched = before | after
        return {
            as_text(f"{folder}/{name}"): Touch(
                *area_of(as_text(top), at_top, as_text(f"{folder}/{name}")),
                was_there=name in before,
                is_there=name in after,
                is_folder=name in old.folders,
            )
            for name in touched & (before | after)
            if TEMPORARY not in name
        }

    def _top_of(self, folder: str) -> str:
        while folder and folder not in self._tops:
            folder = os.path.dirname(folder)
        return folder

    def _list(self, folder: str) -> _Listing | None:
        full = f"{self._root}/{folder}"
        if not (found := status(full)) or not stat.S_ISDIR(found.st_mode):
            return None
        watch = self._subscribe(folder, full)
        entries = []
        with suppress(OSError):
            entries = list(os.scandir(full))
        # Python writes these wherever it imports from.
        names = [entry.name for entry in entries if entry.name != "__pycache__"]
        folders = [e.name for e in entries if e.is_dir(follow_symlinks=False)]
        inner = tuple(name for name in folders if name != "__pycache__")
        listing = _Listing(found.st_ino, found.st_ctime_ns, watch, "/".join(names), inner)
        self._listings[folder] = listing
        return listing

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            folder = pending.pop()
            if not (listing := self._listings.pop(folder, None)):
                continue
            pending += (f"{folder}/{name}" for name in listing.folders)
            self._unwatched.discard(folder)
            if self._watch and listing.watch and self._watched.pop(listing.watch, None):
                self._watch.unwatch(listing.watch)

    def _subscribe(self, folder: str, full: str) -> int | None:
        with suppress(OSError):  # the user's share is used up
            if self._most_watches is None:
                self._most_watches = 0
                self._watch = inotify.Inotify()
                allowed = Path("/proc/sys/fs/inotify/max_user_watches").read_text()
                self._most_watches = int(allowed) // WATCH_SHARE
            if self._watch and len(self._watched) < self._most_watches:
                watch = self._watch.watch(full, _CHANGES | inotify.DONT_FOLLOW)
                self._watched[watch] = folder
                self._unwatched.discard(folder)
                return watch
        self._unwatched.add(folder)
        return None


def _written(path: str, since: int) -> bool:
    found = status(path)
    return bool(found and not stat.S_ISDIR(found.st_mode) and found.st_mtime_ns > since)
