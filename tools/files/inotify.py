"""Linux's inotify. The kernel queues an event within the call that causes it, so none is late."""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

ACCESS, MODIFY, ATTRIB, CLOSE_WRITE = 0x1, 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
OVERFLOW, IGNORED, DONT_FOLLOW, IS_FOLDER = 0x4000, 0x8000, 0x2000000, 0x40000000
READ_BYTES = 65_536

_HEADER = struct.Struct("iIII")


class Event(NamedTuple):
    watch: int
    mask: int
    name: str  # within a watched folder


class Inotify:
    """Raises OSError where there is no inotify, or the user's share of it is used up."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify needs Linux")
        self.descriptor = _checked(_libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def watch(self, path: str, mask: int) -> int:
        return _checked(_libc().inotify_add_watch(self.descriptor, os.fsencode(path), mask))

    def unwatch(self, watch: int) -> None:
        """It may have ended already, with its file."""
        _libc().inotify_rm_watch(self.descriptor, watch)

    def read(self) -> Iterator[Event]:
        """Everything that has happened so far. Never waits."""
        while True:
            try:
                data = os.read(self.descriptor, READ_BYTES)
            except BlockingIOError:
                return
            at = 0
            while at < len(data):
                watch, mask, _, size = _HEADER.unpack_from(data, at)
                at += _HEADER.size + size
                yield Event(watch, mask, os.fsdecode(data[at - size : at].rstrip(b"\0")))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
