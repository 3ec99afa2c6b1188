"""Notices a write to a dependency's file that is also a file of the user's cache.

uv, pnpm and Bun install by hard links, and no mount can part a file from its other names. Their
trees are large, so inotify says what was written. Without it, every file is looked at.
"""

import os
import threading
import time
from contextlib import suppress
from functools import lru_cache

from tools.files import inotify
from tools.git import layout
from tools.sandbox.scan import CLOCK_TICK_NS

MAX_WATCHED_TREES = 16  # a user has few inotify instances


def cure_for(tree: str) -> str | None:
    """Blocking. For a `node_modules` or `site-packages` of links, how its cache is put right."""
    if os.path.isdir(f"{tree}/.pnpm"):
        return "pnpm install --force"
    if os.path.exists(f"{tree}/../bun.lock") or os.path.exists(f"{tree}/../bun.lockb"):
        return "bun pm cache rm"
    venv = f"{tree}/../../.."
    # `uv pip` leaves a lock in an environment that another tool made.
    if os.path.exists(f"{venv}/.lock") or "\nuv = " in layout.text_of(f"{venv}/pyvenv.cfg"):
        return "uv cache clean"
    return None


def watch(tree: str) -> None:
    """Blocking. Before a command starts."""
    _tree(tree).watch()


def written(tree: str, start_ns: int) -> list[str]:
    """Blocking. The files with another name that were changed since."""
    found = []
    for path in _tree(tree).candidates(start_ns):
        with suppress(OSError):
            status = os.lstat(path)
            if status.st_nlink > 1 and status.st_mtime_ns >= start_ns - CLOCK_TICK_NS:
                found.append(path)
    return sorted(found)


class _Tree:
    def __init__(self, root: str) -> None:
        self.root, self.lock = root, threading.Lock()
        self.watcher: inotify.Inotify | None = None
        self.folders: dict[int, str] = {}
        self.modified: dict[str, int] = {}  # when each file was last seen to be
        self.complete_since: int | None = None
        self.stamp: list[int] = []

    def watch(self) -> None:
        """Only an install of the user's makes links, and it changes the top of the tree."""
        with self.lock, suppress(OSError):
            tops = filter(os.path.isdir, (self.root, f"{self.root}/.pnpm"))
            stamp = [os.stat(top).st_ctime_ns for top in tops]
            if stamp == self.stamp:
                return
            self.stamp, self.complete_since = stamp, None
            self.watcher = self.watcher or inotify.Inotify()
            for folder, _, files in os.walk(self.root):
                if files and not folder.endswith("/__pycache__"):
                    self.folders[self.watcher.watch(folder, inotify.MODIFY)] = folder
            self.complete_since = time.time_ns()

    def candidates(self, start_ns: int) -> list[str]:
        with self.lock:
            now = time.time_ns()
            for watch, mask, name in self.watcher.read() if self.watcher else ():
                if mask & inotify.OVERFLOW and self.complete_since:
                    self.complete_since = now
                elif name and watch in self.folders:
                    self.modified[f"{self.folders[watch]}/{name}"] = now
            if self.complete_since and self.complete_since <= start_ns:
                return [path for path, at in self.modified.items() if at >= start_ns]
        return [f"{folder}/{name}" for folder, _, files in os.walk(self.root) for name in files]


_tree = lru_cache(MAX_WATCHED_TREES)(_Tree)
