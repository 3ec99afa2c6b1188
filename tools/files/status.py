"""What is at a path, and whether it has changed. No link is followed."""

import os
from contextlib import suppress
from pathlib import Path

TEMPORARY = ".orq-tmp-"  # begins the name of a file that is being written


def status(path: str | Path) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(path)
    return None


def status_inside(folder: str, path: str) -> os.stat_result | None:
    """A path that goes through a link names nothing in the folder."""
    full = Path(folder, path)
    return status(full) if os.path.realpath(full.parent) == str(full.parent) else None


def stamp(path: str | Path) -> str:
    """Changes whenever the file does. Empty if there is none."""
    return stamp_of(status(path))


def stamp_of(found: os.stat_result | None) -> str:
    return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}" if found else ""
