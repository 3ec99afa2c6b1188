"""Keeps a worker's folder within its limit. Everything here blocks."""

import time
from contextlib import suppress
from pathlib import Path

from events.home.files import bytes_under, remove_tree
from events.home.paths import Home
from orchestrator.workers.host.clone import source_of
from tools.git import layout
from tools.history import link
from tools.history.store import Store
from tools.tool import ToolError

WHOLE = ".whole"  # beside a clone that has all its files and history; holds its base
KEPT_DAYS = 7  # a colleague that returns within them finds its dependencies and build output


def tidy(store: Store, in_use: set[str], limit: int, spare: str | None = None) -> bool:
    """Removes old clones, and more until it fits in `limit` bytes. Says whether it does.

    `spare` is a clone that is about to be used again.
    """
    folders = (record.with_suffix("") for record in store.home.glob("worktrees/*.json"))
    kept = {*in_use, spare}
    unused = {f: f.stat().st_mtime for f in folders if f.name not in kept and f.is_dir()}
    size = bytes_under(store.home)
    for folder in sorted(unused, key=unused.__getitem__):
        if size > limit or unused[folder] < time.time() - KEPT_DAYS * 86_400:
            size -= remove_clone(store, folder)
    if size > limit and not in_use:
        # Every recorded file is with its daemon, so the store is only a cache.
        with suppress(ToolError), link.paused(store.home):
            remove_tree(store.home / "tmp")
            remove_tree(store.path)
        Store(store.home)
        return True
    return size <= limit


def remove_clone(store: Store, folder: Path) -> int:
    """Returns the bytes that it had."""
    source = source_of(store, folder.name)
    private = Home(store.home).of_project(str(source))
    parts = (folder, Path(f"{folder}{layout.SNAPSHOTS}"), source, Path(private))
    size = sum(bytes_under(part) for part in parts if part.exists())
    for suffix in (WHOLE, ".json"):
        Path(f"{folder}{suffix}").unlink(missing_ok=True)
    for part in parts:
        remove_tree(part)
    return size
