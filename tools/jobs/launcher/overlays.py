"""Lays a writable layer over each of the user's caches, in the launcher's own mount namespace.

Commands then read what the user has downloaded, and what they add never reaches the user's files.
Where the kernel refuses, the mount point stays a plain folder: an empty cache that lasts.
"""

import os

from tools.jobs.launcher import stale
from tools.jobs.launcher.children import libc

CLONE_NEWNS = 0x20000
MS_REMOUNT, MS_REC, MS_SLAVE, MNT_DETACH = 0x20, 0x4000, 0x80000, 2
MAX_MOUNTED = 100  # each one slows the start of every sandbox


class Overlays:
    def __init__(self) -> None:
        self._apart = False  # from the host's mounts
        # By mount point, last used last: the user's folder's inode, and what shows a change in it.
        self._lower: dict[str, tuple[int, int, int]] = {}
        self._refused: set[str] = set()

    def mount(self, caches: dict[str, tuple[str, bool]]) -> dict[str, str]:
        """By mount point: the user's folder, and whether it is of use if it can only be read.

        Returns those that had better be shown read-only, since they got no layer and are empty.
        """
        instead = {}
        for point, (lower, readable) in caches.items():
            try:
                if point not in self._refused:
                    self._mount(point, lower)
            except FileNotFoundError:  # the user is removing it, and may make it again
                libc.umount2(os.fsencode(point), MNT_DETACH)
            except OSError:
                self._refused.add(point)
            if point in self._refused and readable and not os.listdir(point):
                instead[point] = lower
        for point in list(self._lower)[:-MAX_MOUNTED]:
            del self._lower[point]
            libc.umount2(os.fsencode(point), MNT_DETACH)
        return instead

    def _mount(self, point: str, lower: str) -> None:
        if not self._apart:
            _check(
                libc.unshare(CLONE_NEWNS) or libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None)
            )
            self._apart = True
        target, before, found = os.fsencode(point), self._lower.pop(point, None), os.stat(lower)
        now = found.st_ino, found.st_ctime_ns, stale.pruned_ns(lower)
        same = before is not None and before[0] == found.st_ino
        if now != before and stale.drop(point, lower):
            same = False
        # A remount drops what the kernel remembers, so that the user's new files show.
        if not same or libc.mount(None, target, None, MS_REMOUNT, None):
            libc.umount2(target, MNT_DETACH)
            _lay(point, lower)
        self._lower[point] = now


def _lay(point: str, lower: str) -> None:
    layer = {"lowerdir": lower, "upperdir": f"{point}.upper", "workdir": f"{point}.work"}
    os.makedirs(layer["upperdir"], exist_ok=True)
    os.makedirs(layer["workdir"], exist_ok=True)
    # By descriptor, since the options cannot hold a comma or a colon.
    folders = {name: os.open(path, os.O_RDONLY) for name, path in layer.items()}
    options = ",".join(f"{name}=/proc/self/fd/{file}" for name, file in folders.items())
    # With either of the last two, a folder that a command makes hides the user's later one.
    options += ",userxattr,index=off,xino=off"
    failed = libc.mount(b"overlay", os.fsencode(point), b"overlay", 0, options.encode())
    for file in folders.values():
        os.close(file)
    _check(failed)


def _check(failed: int) -> None:
    if failed:
        raise OSError("the kernel refused")
