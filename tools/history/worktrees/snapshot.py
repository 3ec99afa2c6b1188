"""Saving a worktree: a snapshot of its files byte for byte, and a commit as git would make it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, joined, off_loop
from tools.history.names import as_path
from tools.history.scan import UNLISTED, Scan
from tools.history.store import Store, copy_objects, differences, listing
from tools.history.worktrees import branch, deletions
from tools.history.worktrees.record import (
    Record,
    is_worktree,
    opened,
    read,
    resolve,
    store_of,
    write,
)
from tools.tool import ToolError

File = tuple[int, str, str]  # mode, id and path


async def save(folder: str, message: str, env: Mapping[str, str] | None = None) -> str:
    """Commits a worktree's files to its branch, if they changed. Returns the branch's commit.

    `env` is the sender's. With none, the ignore rules of the last one still apply.
    """

    def work() -> str:
        with opened(folder) as (store, record):
            if env is not None and record.env != layout.user_variables(env):
                record.env = layout.user_variables(env)
                write(folder, record)
            return commit(store, folder, record, present(store, folder, record, message), message)

    return await off_loop(work)


def commit(store: Store, folder: str, record: Record, snapshot: str, message: str) -> str:
    """Brings the branch up to a snapshot of the present files."""
    last = tip(record)
    if record.linked:
        if snapshot != last:
            _reset_index(store, folder, record, snapshot)
            record.git("update-ref", record.ref, snapshot, last)
        return snapshot
    own = touched(record, record.bases[0][1], snapshot)
    refused = branch.commit(folder, record, touched(record, last, snapshot) | own, message)
    record.git("update-ref", record.ref, snapshot)
    return branch.publish(store, folder, record, [path for path in refused if path in own])


def touched(record: Record, before: str, after: str) -> dict[str, bool]:
    """The paths that differ between two snapshots, and whether the later one has each."""
    return {as_path(c.path): bool(c.after) for c in differences(record.git, before, after)}


def tip(record: Record) -> str:
    """The last snapshot that was saved. The user may have deleted a linked worktree's branch."""
    return resolve(record.git, record.ref) or record.start


def present(store: Store, folder: str, record: Record, message: str = "Preview") -> str:
    """A snapshot of the files as they are, which no ref gets. The last one, if it has them."""
    parent = tip(record)
    if not os.path.isdir(folder):
        return parent
    tree, not_deleted = scanned(store, folder, record)
    # Merging a linked branch must not delete the secret files that the repository tracks.
    tracked = listing(record.git, parent) if record.linked else []
    secret = [entry for entry in tracked if is_secret_file(entry[2])]
    return of_tree(
        record, with_files(store, record, tree, [*not_deleted, *secret]), parent, message
    )


def scanned(store: Store, folder: str, record: Record) -> tuple[str, list[File]]:
    """The tree of its files, and the files of its base that only look deleted there."""
    with store.locked(folder, "commit") as place:
        objects = Path(record.repository, "objects")
        tree = Scan(store, folder, place, record.sender, objects).run().tree
    changes = differences(record.git, record.bases[-1][1], tree) if record.bases else []
    if all(change.after for change in changes):
        return tree, []
    kept = deletions.only_hidden(folder, changes)
    kept += deletions.only_moved(record.git, folder, changes, uncommitted(folder))
    return tree, [(change.mode_before, change.before, as_path(change.path)) for change in kept]


def with_files(store: Store, record: Record, tree: str, files: list[File]) -> str:
    if not files:
        return tree
    with store.scratch() as scratch:
        objects = Path(record.repository, "objects")
        index = store.git.having(GIT_OBJECT_DIRECTORY=objects, GIT_INDEX_FILE=scratch / "index")
        index("read-tree", tree)
        index.stage(files)
        return index.line("write-tree")


def of_tree(record: Record, tree: str, parent: str, message: str) -> str:
    if parent and tree == record.git.tree_of(parent):
        return parent
    return record.git.commit(tree, parent, message)


def first_files(store: Store, folder: str) -> list[File]:
    """The files that a worktree began with, copied to the store. Its folder need not exist."""
    if not (is_worktree(store.home, folder) and os.path.isdir(read(folder).repository)):
        raise ToolError(f"The files of {folder} cannot be read, so nothing was changed.")
    record = read(folder)
    files = [file for file in listing(record.git, record.start) if not is_secret_file(file[2])]
    fetch(store, record, (id for _, id, _ in files))
    return files


def fetch(store: Store, record: Record, ids: Iterable[str]) -> None:
    if absent := store.missing(ids):
        copy_objects(record.git, store.git, "\n".join(absent))


def uncommitted(folder: str) -> list[str]:
    """The ignored and secret files that it made, which no integration brings.

    A folder ends in a slash.
    """
    if not os.path.isdir(folder):
        return []
    store, record = store_of(folder), read(folder)
    with store.locked(folder, "commit") as place:
        unlisted = _index(store, folder, record, place / "index").fields(*UNLISTED)
    copied = record.copied or []
    unlisted = [path for path in unlisted if path.rstrip("/") not in copied]
    # Git lists a folder as one if it has only secret files, even committed ones.
    files = listing(record.git, record.base) if unlisted and record.base else []
    committed = {path: id for _, id, path in files if is_secret_file(path)}
    paths = [file for path in unlisted for file in _not_copied(folder, path, copied, committed)]
    return sorted(set(paths) - _as_committed(folder, record, paths, committed))


def _not_copied(folder: str, path: str, copied: list[str], committed: Iterable[str]) -> list[str]:
    """What is at an unlisted path, file by file where some of it came with the worktree."""
    if path.rstrip("/") in copied:
        return []
    if not (path.endswith("/") and any(inner.startswith(path) for inner in (*copied, *committed))):
        return [path]
    with os.scandir(f"{folder}/{path}") as entries:
        names = [f"{e.name}/" if e.is_dir(follow_symlinks=False) else e.name for e in entries]
    return [file for name in names for file in _not_copied(folder, path + name, copied, committed)]


def _as_committed(folder: str, record: Record, paths: list[str], ids: dict[str, str]) -> set[str]:
    """Those that came with the base commit, and have not changed."""
    tracked = [path for path in paths if path in ids and os.path.isfile(f"{folder}/{path}")]
    git = Git(folder, GIT_DIR=record.repository, GIT_WORK_TREE=folder)
    now = git.line("hash-object", "--", *tracked).split() if tracked else []
    return {path for path, id in zip(tracked, now, strict=True) if ids[path] == id}


def _index(store: Store, folder: str, record: Record, file: Path) -> Git:
    objects = Path(record.repository, "objects")
    return Git(
        folder,
        GIT_DIR=store.path,
        GIT_WORK_TREE=folder,
        GIT_INDEX_FILE=file,
        GIT_OBJECT_DIRECTORY=objects,
    )


def _reset_index(store: Store, folder: str, record: Record, snapshot: str) -> None:
    """So that `git status` in a linked worktree tells the truth."""
    index = _index(store, folder, record, Path(record.own, "index"))
    Path(record.own, "index.lock").unlink(missing_ok=True)  # only a crash leaves one
    index("read-tree", "--reset", snapshot)
    if secret := list(filter(is_secret_file, index.fields("ls-files", "-z"))):
        index("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(secret))
