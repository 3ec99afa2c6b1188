"""Undo for what files alone do not put back: empty folders, and folders' modes. It all blocks."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from events.values import Change
from tools.files.paths import Place, open_parent
from tools.files.status import status_inside
from tools.history.names import as_path, folder_id

EMPTY, FILLED = folder_id(is_empty=True), folder_id(is_empty=False)


def plan(folder: str, wanted: Sequence[Change]) -> tuple[list[Change], dict[str, str]]:
    """The changes from what is there now, and why each other folder cannot come back."""
    files = {change.path: change for change in wanted if change.kind == "file"}
    by_path: dict[str, Change] = {}
    for change in wanted:
        if change.kind == "folder" and not change.lost:
            first = by_path.get(change.path, change)
            by_path[change.path] = replace(change, mode_before=first.mode_before)
    changes, left = [], {}
    for path, change in by_path.items():
        now, mode = _present(folder, path)
        if not change.after and now != EMPTY:
            continue
        if change.after and _is_blocked(folder, path, files):
            left[path] = "A file is in the place of the folder"
            continue
        if change.after and now and change.mode_before not in (0, mode):  # someone set it since
            change = replace(change, mode_after=mode)
        if (now, mode) != (change.after, change.mode_after):
            changes.append(replace(change, before=now, mode_before=mode))
    return changes, left


@contextmanager
def restoring(folder: str, changes: Sequence[Change]) -> Iterator[None]:
    """Around the writing of the changes' files, which may remove a folder and make it again."""
    parents = {
        str(parent)
        for change in changes
        if not change.after
        for parent in PurePosixPath(change.path).parents[:-1]
    }
    modes = {path: mode for path in parents if (mode := _mode(folder, path))}
    own = [change for change in changes if change.kind == "folder"]
    yield
    for change in own:
        if not change.after:
            _remove(folder, change.path)
    for change in own:
        if change.after == EMPTY:
            with suppress(OSError):
                os.close(open_parent(Place(folder, f"{as_path(change.path)}/-"), True))
    modes |= {change.path: change.mode_after for change in own if change.after}
    for path in sorted(modes, reverse=True):  # the inner ones while they can be reached
        if _mode(folder, path) not in (0, modes[path]):
            with suppress(OSError):
                Path(folder, as_path(path)).chmod(stat.S_IMODE(modes[path]))


def _mode(folder: str, path: str) -> int:
    """0 if there is no folder, or only through a link."""
    found = status_inside(folder, as_path(path))
    return found.st_mode if found and stat.S_ISDIR(found.st_mode) else 0


def _present(folder: str, path: str) -> tuple[str, int]:
    if not (mode := _mode(folder, path)):
        return "", 0
    with suppress(OSError):
        return folder_id(is_empty=not os.listdir(Path(folder, as_path(path)))), mode
    return FILLED, mode


def _is_blocked(folder: str, path: str, files: dict[str, Change]) -> bool:
    for name in (path, *map(str, PurePosixPath(path).parents[:-1])):
        goes = name in files and not files[name].after
        if not goes and status_inside(folder, as_path(name)) and not _mode(folder, name):
            return True
    return False


def _remove(folder: str, path: str) -> None:
    """With the folders that this leaves empty."""
    if _mode(folder, path):
        with suppress(OSError):
            for name in (path, *map(str, PurePosixPath(path).parents[:-1])):
                Path(folder, as_path(name)).rmdir()
