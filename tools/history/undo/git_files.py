"""Undo for git's plain files: settings, hooks, objects, and the `.git` file of a submodule.

Among the changes of the kind `git`, they are those with a mode. All of it blocks.
"""

import stat
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from events.values import Change
from tools.files import atomic
from tools.files.paths import Place
from tools.files.status import status_inside
from tools.history.names import LINK, as_path
from tools.history.store import Store
from tools.history.undo import causes


def is_plain(change: Change) -> bool:
    return change.kind == "git" and bool(change.mode_before or change.mode_after)


def plan(
    store: Store, folder: str, wanted: Sequence[Change], returning: set[str]
) -> tuple[list[Change], dict[str, str]]:
    """The changes from what is there now, and why each other file stays.

    The git folders in `returning` come back first, as they were when they went.
    """
    changes, left = [], {}
    lost = store.missing(change.after for change in wanted)
    inside_returning = tuple(f"{path}/" for path in returning)
    now: dict[str, str | None] = {}
    for change in wanted:
        path = change.path
        if path not in now:
            is_away = path.startswith(inside_returning)
            now[path] = change.before if is_away else _present(store, folder, change)
        if now[path] == change.after and change.before != change.after:
            continue
        if ".." in path.split("/") or path.startswith("/"):
            left[path] = causes.OUTSIDE
        elif change.after in lost:
            left[path] = causes.NOT_KEPT
        elif now[path] != change.before:
            left[path] = causes.CONFLICTING
        else:
            now[path] = change.after
            changes.append(replace(change, lost=None))
    return changes, left


def restore(store: Store, folder: str, changes: Sequence[Change]) -> None:
    if not changes:
        return
    with store.scratch() as versions:
        store.check_out({(c.after, c.after) for c in changes if c.after}, versions)
        for change in changes:
            place, found = Place(folder, as_path(change.path)), _mode(folder, change.path)
            if stat.S_ISDIR(found):
                continue
            if change.after and change.mode_after == LINK:
                atomic.put_link(place, (versions / change.after).read_bytes(), job=place.name)
            elif change.after:
                with open(versions / change.after, "rb") as content:
                    mode = change.mode_after & 0o777
                    atomic.put(place, content, job=place.name, mode=mode, keep_links=False)
            elif found:
                atomic.remove(place)


def _present(store: Store, folder: str, change: Change) -> str | None:
    """Its version, which is stored so that it can come back. None if it is no file."""
    path, mode = Path(folder, as_path(change.path)), _mode(folder, change.path)
    if stat.S_ISREG(mode):
        return store.keep_files([path], secret=change.secret)[0]
    if stat.S_ISLNK(mode):
        return store.git.line("hash-object", "-w", "--stdin", stdin=bytes(path.readlink()))
    return None if mode else ""


def _mode(folder: str, path: str) -> int:
    found = status_inside(folder, as_path(path))
    return found.st_mode if found else 0
