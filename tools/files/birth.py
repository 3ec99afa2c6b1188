"""When a file was made. Unlike its other times, a move keeps this one and a copy does not."""

import ctypes
import os
import struct
import sys
import time

_AT_FDCWD, _NOFOLLOW, _BTIME = -100, 0x100, 0x800
_STATX_BYTES, _BTIME_OFFSET = 256, 80
_COARSE_CLOCK = 5  # the one that stamps files on Linux
_statx = getattr(ctypes.CDLL(None), "statx", None)


def born_ns(path: str) -> int | None:
    """None if the file is gone, or its disk does not say."""
    if not _statx:
        try:
            seconds = getattr(os.lstat(path), "st_birthtime", None)
        except OSError:
            return None
        return int(seconds * 1e9) if seconds else None
    found = ctypes.create_string_buffer(_STATX_BYTES)
    if _statx(_AT_FDCWD, os.fsencode(path), _NOFOLLOW, _BTIME, found):
        return None
    if not struct.unpack_from("I", found)[0] & _BTIME:
        return None
    seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)


def now_ns() -> int:
    """No file that is made from now on has an earlier time."""
    return time.clock_gettime_ns(_COARSE_CLOCK) if sys.platform == "linux" else time.time_ns()
