"""Finds the paths of a folder that may have changed: from inotify, or else by walking it."""

import os
import stat
import sys
from collections.abc import Mapping
from typing import NamedTuple

from tools.files import inotify
from tools.files.status import TEMPORARY, status
from tools.history.keeper.inside import Inside
from tools.history.keeper.journal import Batch, Entry
from tools.history.keeper.remade import is_remade
from tools.history.keeper.wire import Seed
from tools.history.names import as_path, as_text

# On these, every write goes through this machine's kernel.
LOCAL_DISKS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay"),
}
_CHANGES = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE | inotify.DONT_FOLLOW
_CHANGES |= inotify.MOVED_FROM | inotify.MOVED_TO | inotify.CREATE | inotify.DELETE

Found = dict[str, os.stat_result | None]  # a folder's status means one that is not followed
Statuses = dict[str, os.stat_result]
Visits = list[tuple[str, os.stat_result | None]]


class Shape(NamedTuple):
    mode: int
    is_empty: bool


class Walker:
    """`known` is the caller's, who brings it up to date with what `look` finds."""

    def __init__(self, root: str, known: Mapping[str, Entry], seed: Seed, skip: str) -> None:
        self._root, self._known, self._seed, self._skip = root, known, seed, skip
        # What each followed folder holds: until one changes, as one string, which is far smaller.
        self._names: dict[str, set[str] | str] = {}
        self._modes: dict[str, int] = {}  # of folders
        self._shapes: dict[str, Shape] = {}  # as the last `reshaped` saw them
        self._visited: set[str] = set()  # since then
        self.inside = Inside(root)  # the folders that are not followed
        self._linked: set[str] = set()  # a write through another name gives no event here
        self.dirty = {""}  # what to look at next; the empty path is everything
        self._found: Found = {}
        self._batches: list[Batch] | None = None
        self._watch: inotify.Inotify | None = None
        self._watched: dict[int, str] = {}
        self._identity: tuple[int, int] | None = None
        self._disks = _local_disks()
        for path in known:
            while path:
                parent, _, name = path.rpartition("/")
                path = "" if parent in self._names else parent
                self._names.setdefault(parent, set())
                self._names_in(parent).add(name)
        try:
            self._watch = inotify.Inotify() if self._disks else None
        except OSError:  # the user has as many as the system allows
            self._watch = None

    def close(self) -> None:
        """From now on, every look is a walk."""
        self._watch = None
        self.inside.close()

    def listen(self) -> None:
        """Empties the kernel's queue, which is short."""
        self.inside.listen()
        for event in self._watch.read() if self._watch else ():
            if event.mask & inotify.OVERFLOW:
                self.dirty.add("")
            elif event.mask & inotify.IGNORED:
                self._watched.pop(event.watch, None)
            elif event.name and (folder := self._watched.get(event.watch)) is not None:
                # What an empty folder is depends on the first things that it holds.
                is_empty = folder and folder in self._names and not self._names[folder]
                self.dirty.add(folder if is_empty else _join(folder, as_text(event.name)))

    def look(self, batches: list[Batch] | None = None) -> Found:
        """The status of each file that is not as `known` has it. None: it is gone.

        A new folder's ordinary files may go to `batches` instead: a status is far larger.
        """
        self.listen()
        dirty, self.dirty, self._found, self._batches = self.dirty, set(), {}, batches
        top = status(self._root)
        identity = (top.st_dev, top.st_ino) if top else None
        linked = set(self._linked)
        if self._watch and "" not in dirty and "" in self._watched.values():
            whole = identity != self._identity
        else:
            whole = True
        if not whole:
            self._look_at(dirty | linked)
        if whole or self._linked - linked:  # a new link's other names may have changed with it
            self._identity = identity
            self._visit("", top)
        return self._found

    def reshaped(self) -> dict[str, tuple[Shape | None, Shape | None]]:
        """The folders that came, went, changed mode, filled or emptied since the last call."""
        changed = {}
        while self._visited:
            path = self._visited.pop()
            old, new = self._shapes.pop(path, None), None
            if path in self._names and path in self._modes:
                new = self._shapes[path] = Shape(self._modes[path], not self._names[path])
            else:
                self._modes.pop(path, None)
            if path and old != new:
                changed[path] = old, new
        return changed

    def _look_at(self, paths: set[str]) -> None:
        walked: set[str] = set()
        for path in sorted(paths):
            parent, _, name = path.rpartition("/")
            if parent in walked:
                walked.add(path)
            elif parent in self._names and TEMPORARY not in name:
                self._names_in(parent).add(name)
                self._visited.add(parent)
                self._visit(path, status(self._full(path)))
                walked.add(path)

    def _visit(self, path: str, found: os.stat_result | None) -> None:
        pending = [(path, found)]
        while pending:
            path, found = pending.pop()
            if found and stat.S_ISDIR(found.st_mode):
                pending += self._enter(path, found)
                continue
            self.inside.drop(path)
            if path in self._names:
                self._visited.add(path)
                pending += ((_join(path, name), None) for name in self._names_in(path))
                del self._names[path]
            if found and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                self._file(path, found)
                continue
            parent, _, name = path.rpartition("/")
            self._names_in(parent).discard(name)
            self._linked.discard(path)
            if path in self._known:
                self._found[path] = None

    def _file(self, path: str, found: os.stat_result) -> None:
        if found.st_nlink > 1 and ".git/" not in path:
            self._linked.add(path)
        entry = self._known.get(path)
        if not entry or entry.changed_ns != found.st_ctime_ns or entry.inode != found.st_ino:
            self._found[path] = found

    def _enter(self, path: str, found: os.stat_result) -> Visits:
        """Looks at a folder's files. Gives what else in it needs a visit."""
        full = self._full(path)
        if full == self._skip:
            return []
        self._subscribe(path, full, found)
        self._modes[path] = found.st_mode
        self._visited.add(path)
        try:
            descriptor = os.open(full, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:  # what cannot be seen is not thereby gone
            self.dirty.add(path)
            return []
        try:
            names = sorted(os.listdir(descriptor))
            joined = "/".join(names)
            if TEMPORARY in joined or not joined.isascii():
                names = [as_text(name) for name in names if TEMPORARY not in name]
                joined = "/".join(names)
            if self._is_remade(path, names):
                self._names.pop(path, None)
                self._shapes.pop(path, None)
                self._found[path] = found
                self.inside.follow(path, found)
                return []
            if path in self._known:
                self.inside.drop(path)
                self._found[path] = None
            is_new = path not in self._names
            gone = () if is_new else self._names_in(path).difference(names)
            self._names[path] = joined
            files, others = self._list(path, names, descriptor)
        finally:
            os.close(descriptor)
        if is_new and files and self._batches is not None:
            self._batches.append(Batch.of(path, files))
            return others
        for name, file in files.items():
            if (inner := _join(path, name)) in self._names:  # it was a folder
                others.append((inner, file))
            else:
                self._file(inner, file)
        return [(_join(path, name), None) for name in gone] + others

    def _list(self, folder: str, names: list[str], descriptor: int) -> tuple[Statuses, Visits]:
        """Its ordinary files by name, and all else that it holds."""
        files, others = {}, Visits()
        for name in names:
            try:
                found = os.lstat(name if name.isascii() else as_path(name), dir_fd=descriptor)
            except FileNotFoundError:
                others.append((_join(folder, name), None))
            except OSError:
                self.dirty.add(_join(folder, name))
            else:
                if found.st_nlink == 1 and stat.S_ISREG(found.st_mode):
                    files[name] = found
                else:
                    others.append((_join(folder, name), found))
        return files, others

    def _names_in(self, folder: str) -> set[str]:
        """The caller may change them, if the folder is followed."""
        names = self._names.get(folder, set())
        if isinstance(names, str):
            names = self._names[folder] = set(filter(None, names.split("/")))
        return names

    def _is_remade(self, path: str, names: list[str]) -> bool:
        """A folder stays what it was, so that a change of the ignore rules changes no file."""
        if not path or path in self._seed.tracked_folders or self._names.get(path):
            return False
        entry = self._known.get(path)
        if entry and entry.unkept == "remade":
            return True
        return is_remade(self._root, as_path(path), set(names), self._seed.exclude)

    def _subscribe(self, path: str, full: str, found: os.stat_result) -> None:
        if not self._watch:
            return
        if not self._disks.get(found.st_dev, True):
            self.close()
            return
        try:
            self._watched[self._watch.watch(full, _CHANGES)] = path
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except OSError:  # watches have run out
            self.close()

    def _full(self, path: str) -> str:
        return f"{self._root}/{as_path(path)}" if path else self._root


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _local_disks() -> dict[int, bool]:
    """For each mounted device, whether inotify hears of all that happens on it."""
    if sys.platform != "linux":
        return {}
    disks = {}
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        for line in mounts:
            major, minor = map(int, line.split()[2].split(":"))
            disks[os.makedev(major, minor)] = line.partition(" - ")[2].split()[0] in LOCAL_DISKS
    return disks
