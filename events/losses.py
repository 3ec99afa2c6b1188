"""The words for what was destroyed and cannot be brought back."""

import stat
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from events.values import Change, Loss
from events.words import some

_WHY: dict[Loss, str] = {
    "remade": "orq keeps no dependencies, caches or builds",
    "overwritten": "it is too large to copy, and was written in place",
    "no_room": "there was no room to keep it",
    "unreadable": "it could not be read",
}
_ON_WORKER = "only a worker had it"


def _outermost(names: Collection[str]) -> list[str]:
    """A folder's name covers what is in it."""
    return [n for n in names if not any(f"{up}/" in names for up in PurePosixPath(n).parents)]


def losses(changes: Iterable[Change]) -> list[str]:
    """One sentence for each cause."""
    paths: dict[str, dict[str, None]] = {}
    for change in changes:
        if change.lost or (change.on_worker and change.before):
            is_folder = change.kind == "folder" and not stat.S_ISREG(change.mode_before)
            name = f"{change.path}/" if is_folder else change.path
            paths.setdefault(_WHY[change.lost] if change.lost else _ON_WORKER, {})[name] = None
    return [
        f"Undo cannot bring back what was in {some(_outermost(names))}: {why}."
        for why, names in paths.items()
    ]
