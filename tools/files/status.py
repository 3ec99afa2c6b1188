"""What is at a path, and whether it has changed. No link is followed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

TEMPORARY = ".orq-tmp-"  # begins the name of a file that is being written


def status(path: str | Path) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(path)
    return None


def status_inside(folder: str, path: str) -> os.stat_result | None:
    """A path that goes through a link names nothing in the folder."""
    return statuses_inside(folder, [path])[path]


def statuses_inside(folder: str, paths: Iterable[str]) -> dict[str, os.stat_result | None]:
    """The same for many, with one look at each of their folders."""
    is_direct = cache(lambda parent: os.path.realpath(parent) == parent)
    fulls = {path: str(Path(folder, path)) for path in paths}
    return {p: status(f) if is_direct(os.path.dirname(f)) else None for p, f in fulls.items()}


def stamp(path: str | Path) -> str:
    """Changes whenever the file does. Empty if there is none."""
    return stamp_of(status(path))


def stamp_of(found: os.stat_result | None) -> str:
    return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}" if found else ""
