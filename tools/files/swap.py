"""Renames within a folder that destroy nothing, on the file systems that have them."""

import ctypes
import errno
import os
import sys

_CALL, _NO_REPLACE = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
_EXCHANGE = 2
_rename = getattr(ctypes.CDLL(None, use_errno=True), _CALL, None)


class Unsupported(Exception):
    pass


def exchange(parent: int, one: str, other: str) -> None:
    _call(parent, one, other, _EXCHANGE)


def move(parent: int, source: str, target: str) -> None:
    """Raises FileExistsError if the target is there."""
    _call(parent, source, target, _NO_REPLACE)


def _call(parent: int, source: str, target: str, flags: int) -> None:
    if not _rename:
        raise Unsupported
    if _rename(parent, os.fsencode(source), parent, os.fsencode(target), flags):
        code = ctypes.get_errno()
        if code in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise Unsupported
        raise OSError(code, os.strerror(code), target)
