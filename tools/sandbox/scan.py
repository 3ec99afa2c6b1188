"""Finds what the sandbox must hide or freeze in a project.

A folder is listed again only when it has changed. In a large tree inotify says which have, so a
scan costs what changed. In a small one, or without inotify, it costs one `stat` a folder.
"""

import errno
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from pathspec import GitIgnoreSpec

from events.rule import DeniedPaths
from tools.files import inotify
from tools.files.paths import DEPENDENCIES
from tools.files.secrets import is_secret_file
from tools.tool import Context

SETTLED_NS = 2_000_000_000  # a folder changed more recently may change again in the same tick
MAX_CACHED_PROJECTS = 64
MAX_UNWATCHED_FOLDERS = 100  # a user has few inotify instances: small trees do without
CLOCK_TICK_NS = 20_000_000  # a file's times lag the clock by up to this
# Commands have their own of these, or what passes for a secret there is a public certificate.
SYSTEM = {"/dev", "/etc", "/nix", "/proc", "/run", "/snap", "/sys", "/tmp", "/usr"}
MAX_OUTSIDE_ENTRIES = 20_000
MAX_OUTSIDE_SECRETS = 500

_PACKAGES = DEPENDENCIES - {"__pycache__"}
_ENTRIES = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
_WATCHED = _ENTRIES | inotify.CLOSE_WRITE | inotify.DONT_FOLLOW
# Their files change with no word to this machine's kernel.
_REMOTE_DISK = re.compile(r"nfs|cifs|smb|9p|fuse|virtiofs|vboxsf|ceph|afs|lustre")


@dataclass
class Found:
    """Absolute paths."""

    secret: list[str] = field(default_factory=list)  # files
    passed: list[str] = field(default_factory=list)  # those that the user lets commands have
    hidden: list[str] = field(default_factory=list)  # a deny rule forbids reading them
    frozen: list[str] = field(default_factory=list)  # a deny rule forbids changing them
    repositories: list[str] = field(default_factory=list)  # every `.git`
    packages: list[str] = field(default_factory=list)  # each outermost folder of installed ones


def scan(folder: str, context: Context) -> Found:
    """Blocking."""
    found = _scanner_of(folder, context).scan()
    found.passed = [path for path in found.secret if is_passed(path, folder, context)]
    found.secret = sorted(set(found.secret).difference(found.passed))
    return found


def is_passed(path: str, folder: str, context: Context) -> bool:
    return bool(context.pass_files) and _spec(context.pass_files).match_file(path[len(folder) :])


def changed_since(start_ns: int, context: Context) -> list[str]:
    """Blocking. The project's files that were made or changed since, dependencies apart."""
    changed = []
    for folder in _scanner_of(context.folder, context).touched_since(start_ns):
        with suppress(OSError), os.scandir(folder) as entries:
            files = (entry for entry in entries if entry.is_file(follow_symlinks=False))
            for file in files:
                with suppress(OSError):
                    if file.stat().st_ctime_ns >= start_ns - CLOCK_TICK_NS:
                        changed.append(file.path)
    return sorted(changed)


@lru_cache(MAX_CACHED_PROJECTS)
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def _scanner_of(folder: str, context: Context) -> "_Scanner":
    return _scanner(folder, context.denied("read"), context.denied("change"), context.home)


def secrets_under(paths: list[str], project: str) -> tuple[list[str], bool]:
    """Blocking. The nearest secret files under paths outside the project, and if that is all."""
    pending = [path for path in paths if "/".join(path.split("/")[:2]) not in SYSTEM]
    found = [path for path in pending if is_secret_file(path) and os.path.isfile(path)]
    skipped, room = {project, *SYSTEM}, MAX_OUTSIDE_ENTRIES
    for folder in pending:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (room := room - 1) < 0 or len(found) >= MAX_OUTSIDE_SECRETS:
                    return found, False
                if not entry.is_dir(follow_symlinks=False):
                    if is_secret_file(entry.path):
                        found.append(entry.path)
                elif entry.name not in (".git", *DEPENDENCIES) and entry.path not in skipped:
                    pending.append(entry.path)
    return found, True


class _Scanner:
    def __init__(
        self, folder: str, unreadable: DeniedPaths, unwritable: DeniedPaths, skip: str
    ) -> None:
        self.folder, self.skip = folder, skip
        self.unreadable, self.unwritable = unreadable, unwritable
        named = " ".join(unreadable.patterns + unwritable.patterns).lower()
        self.pruned = {name for name in DEPENDENCIES if name not in named}
        self.lock = threading.Lock()
        self.children: dict[str, list[str]] = {}  # of every folder that is known
        self.stamps: dict[str, tuple[int, int]] = {}  # of those whose listing can be trusted
        self.finds: dict[str, Found] = {}  # of those that hold anything
        self.closed: set[str] = set()  # those that could not be listed
        self.touched: dict[str, int] = {}  # when each was last seen to change
        self.watcher: inotify.Inotify | None = None
        self.watches: dict[int, str] = {}
        self.may_watch = True
        self.inode: int | None = None

    def scan(self) -> Found:
        with self.lock:
            self._update()
            total = Found(hidden=sorted(self.closed))  # a command could open them with chmod
            for _, found in sorted(self.finds.items()):
                total.secret += found.secret
                total.hidden += found.hidden
                total.frozen += found.frozen
                total.repositories += found.repositories
                total.packages += found.packages
            return total

    def touched_since(self, start_ns: int) -> list[str]:
        with self.lock:
            self._update()
            if not self.watcher:
                return list(self.children)
            self.touched = {f: at for f, at in self.touched.items() if f in self.children}
            return [folder for folder, at in self.touched.items() if at >= start_ns]

    def _update(self) -> None:
        if self.watcher and self.inode != _inode(self.folder):
            self._forget(self.folder)
        if not self.watcher and self.may_watch and len(self.children) > MAX_UNWATCHED_FOLDERS:
            self._start_watching()
        pending = self._notified(self.watcher) if self.watcher else self._stamped_anew()
        pending = {folder for folder in pending if folder in self.children} | self.closed
        if self.folder not in self.children:
            pending.add(self.folder)
        self.inode = _inode(self.folder)
        folders = sorted(pending)
        for folder in folders:
            if folder == self.folder or os.path.dirname(folder) in self.children:
                folders += self._refresh(folder)

    def _start_watching(self) -> None:
        self.may_watch = False
        with suppress(OSError):
            if not _is_remote(self.folder):
                self.watcher = inotify.Inotify()
                self._forget(self.folder)

    def _stamped_anew(self) -> set[str]:
        return {f for f in self.children if f not in self.stamps or self.stamps[f] != _stamp(f)}

    def _notified(self, watcher: inotify.Inotify) -> set[str]:
        changed, now = set(), time.time_ns()
        any_name = bool(self.unreadable.patterns or self.unwritable.patterns)
        for watch, mask, name in watcher.read():
            if mask & inotify.OVERFLOW:
                self._forget(self.folder)
            elif mask & inotify.IGNORED:  # it is gone, though another may have its name by now
                gone = self.watches.pop(watch, "")
                self._forget(gone)
                changed.add(os.path.dirname(gone))
            elif folder := self.watches.get(watch):
                self.touched[folder] = now
                path = f"{folder}/{name}"
                if mask & inotify.IS_FOLDER:
                    self._forget(path)
                    changed.add(folder)
                elif mask & _ENTRIES and (any_name or name == ".git" or is_secret_file(path)):
                    changed.add(folder)
        return changed

    def _refresh(self, folder: str) -> list[str]:
        """Lists a folder again, and returns the folders in it that are new."""
        self._watch(folder)
        stamp = _stamp(folder)
        try:
            children, found = self._list(folder)
        except OSError as error:
            self._forget(folder)
            if isinstance(error, PermissionError):
                self.closed.add(folder)
            return []
        self.closed.discard(folder)
        for gone in set(self.children.get(folder, ())).difference(children):
            self._forget(gone)
        self.children[folder], self.touched[folder] = children, time.time_ns()
        self.stamps.pop(folder, None)
        if stamp and stamp[1] < time.time_ns() - SETTLED_NS:
            self.stamps[folder] = stamp
        self.finds.pop(folder, None)
        if found:
            self.finds[folder] = found
        return [child for child in children if child not in self.children]

    def _watch(self, folder: str) -> None:
        if self.watcher:
            try:
                self.watches[self.watcher.watch(folder, _WATCHED)] = folder
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.ENOMEM):
                    self.watcher = None

    def _forget(self, folder: str) -> None:
        folders = [folder]
        for gone in folders:
            folders += self.children.pop(gone, ())
            self.closed.discard(gone)
            for table in (self.stamps, self.finds, self.touched):
                table.pop(gone, None)

    def _list(self, folder: str) -> tuple[list[str], Found | None]:
        found, folders, start = Found(), [], len(self.folder) + 1
        all_frozen = self.unwritable.covers_all_in(folder[start:])
        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder, path = entry.is_dir(follow_symlinks=False), entry.path
                name = path[start:]
                if _is_denied(self.unreadable, name, is_folder):
                    found.hidden.append(path)
                    continue
                if not all_frozen and _is_denied(self.unwritable, name, is_folder):
                    found.frozen.append(path)
                if (
                    is_folder
                    and entry.name in _PACKAGES
                    and _PACKAGES.isdisjoint(folder[start:].split("/"))
                ):
                    found.packages.append(path)
                if entry.name == ".git":
                    found.repositories.append(path)
                elif not is_folder:
                    if is_secret_file(name):
                        found.secret.append(path)
                elif entry.name not in self.pruned and path != self.skip:
                    folders.append(path)
        if all_frozen and folder == self.folder:
            found.frozen.append(folder)
        return folders, found if found != Found() else None


_scanner = lru_cache(MAX_CACHED_PROJECTS)(_Scanner)
forget_all = _scanner.cache_clear


def _is_denied(denied: DeniedPaths, path: str, is_folder: bool) -> bool:
    if not denied.patterns:
        return False
    return denied.covers_all_in(path) if is_folder else denied.covers(path)


def _stamp(folder: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(folder)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _inode(folder: str) -> int | None:
    stamp = _stamp(folder)
    return stamp[0] if stamp else None


def _is_remote(folder: str) -> bool:
    with open("/proc/self/mounts", errors="replace") as table:
        kinds = {row.split()[1].replace("\\040", " ").rstrip("/"): row.split()[2] for row in table}
    while folder not in kinds and folder:
        folder = folder.rpartition("/")[0]
    return bool(_REMOTE_DISK.match(kinds.get(folder, "")))
