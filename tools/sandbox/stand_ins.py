"""What became of a command's stand-ins: which were read, and where their markers ended up."""

import glob
import os
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from tools.files import inotify
from tools.git import layout
from tools.git.run import Git, GitError
from tools.sandbox.scan import CLOCK_TICK_NS
from tools.sandbox.secret_files import MARKER, MAX_PARSED_BYTES

_lock = threading.Lock()
_paths: dict[int, str] = {}  # by watch
_last_read: dict[str, int] = {}  # of each watched stand-in: when a read was last noticed, or 0


def watch(stand_ins: Iterable[str]) -> None:
    """Blocking. Reads from before now are not the next command's."""
    with _lock, suppress(OSError):
        for path in stand_ins:
            if path not in _last_read:
                _paths[_watcher().watch(path, inotify.ACCESS)] = path
                _last_read[path] = 0
        _notice()


def was_read(stand_in: str, since_ns: int) -> bool | None:
    """Blocking. Nothing if this process was not watching."""
    with _lock:
        _notice()
        return _last_read[stand_in] >= since_ns if stand_in in _last_read else None


def head_of(path: str, max_bytes: int = MAX_PARSED_BYTES) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(max_bytes) or b""
    except OSError:
        return b""


def tags_in(data: bytes) -> set[str]:
    return {tag.decode() for tag in MARKER.findall(data)}


def in_git(folder: str, since_ns: int) -> Iterator[tuple[str, set[str]]]:
    """Blocking. Where each new git object with markers is, and their tags."""
    data = layout.data_folder(folder)
    if not data:
        return
    for fan in glob.glob(f"{glob.escape(data)}/objects/??"):
        if not _is_newer(fan, since_ns):
            continue
        for path in glob.glob(f"{glob.escape(fan)}/*"):
            if _is_newer(path, since_ns):
                with suppress(zlib.error):
                    body = zlib.decompressobj().decompress(head_of(path), MAX_PARSED_BYTES)
                    if tags := tags_in(body):
                        yield _describe(folder, fan[-2:] + os.path.basename(path)), tags


def _describe(folder: str, blob: str) -> str:
    with suppress(GitError):
        asked = ("log", "--all", "-1", "--no-show-signature", "--format=%h", "--name-only")
        if said := Git(folder).line(*asked, f"--find-object={blob}"):
            commit, *_, name = said.split("\n")
            return f"{name} in commit {commit}"
    return f"git's staged object {blob[:10]}"


def _is_newer(path: str, since_ns: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns >= since_ns - CLOCK_TICK_NS
    except OSError:
        return False


@cache
def _watcher() -> inotify.Inotify:
    return inotify.Inotify()


def _notice() -> None:
    if not _paths:
        return
    now = time.time_ns()
    for event in _watcher().read():
        if event.mask & inotify.IGNORED:
            _last_read.pop(_paths.pop(event.watch, ""), None)
        elif event.mask & inotify.OVERFLOW:
            _last_read.update(dict.fromkeys(_last_read, now))
        elif event.watch in _paths:
            _last_read[_paths[event.watch]] = now
