"""What `orq gc`, `forget` and `relocate` need to know of worktrees, and do to them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from events.home.files import remove_tree, replace_file
from events.home.paths import Home
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.store import Store, copy_objects, differences
from tools.history.worktrees import branch, repository, snapshot
from tools.history.worktrees.record import (
    Record,
    file_of,
    folders,
    git_in,
    moved_deliveries,
    read,
    resolve,
    store_of,
    write,
)


def has_news(folder: str) -> bool:
    """Whether it, or its branch, holds a file that was neither integrated nor merged by hand."""
    store = store_of(folder)
    with store.locked(folder, "worktree"):
        record = read(folder)
        saved = snapshot.tip(record)
        if _has_saved_news(folder, record, saved):
            return True  # which spares reading its files
        present = snapshot.present(store, folder, record)
    return present != saved and (not record.linked or _is_new(record, present))


def _has_saved_news(folder: str, record: Record, saved: str) -> bool:
    if any(delivery.previous or delivery.skipped for delivery in record.delivered.values()):
        return True
    if record.linked:
        return _is_new(record, saved) and not branch.is_merged(record, saved)
    if os.path.exists(f"{folder}/.git/logs/refs/stash"):
        return True
    if _is_new(record, saved):
        is_on_branch = record.published and not record.off_branch
        if not (is_on_branch and branch.is_merged(record, record.published[-1])):
            return True
    return _has_users_commits(record)


def _is_new(record: Record, commit: str) -> bool:
    base = record.bases[-1][1]
    return commit != base and bool(differences(record.git, base, commit))


def _has_users_commits(record: Record) -> bool:
    tip = resolve(git_in(record.origin), record.ref) if record.published else ""
    return bool(tip) and tip not in record.published and not branch.is_merged(record, tip)


def remove(folder: str, *, for_good: bool = False) -> None:
    """Removes the files and the branch. A repeat finishes what a crash left."""
    store = store_of(folder)
    if not file_of(folder).exists():
        return
    with store.locked(folder, "worktree"):
        record = read(folder)
        if not record.removed:
            write(folder, msgspec.structs.replace(record, removed=True))
            with suppress(GitError):  # its repository is gone, or the user has the branch out
                shutil.rmtree(record.own, ignore_errors=True)
                if record.linked or record.published:
                    holder = git_in(record.origin or record.repository)
                    holder("branch", "--quiet", "-D", record.branch)
        if record.published:
            with suppress(GitError):
                branch.unpin(folder, record)
        remove_tree(Path(folder))
        if not for_good and record.repository == folder + layout.SNAPSHOTS:
            with suppress(GitError):
                _keep_first_files(store, folder, record)
        if for_good or not record.origin:
            remove_tree(Path(folder + layout.SNAPSHOTS))
    remove_tree(store.about(folder, "commit"))
    if for_good:
        file_of(folder).unlink()


def _keep_first_files(store: Store, folder: str, record: Record) -> None:
    """For a fork. With nothing to borrow from they are a whole copy, which stays for an hour."""
    if record.origin:
        record.git("update-ref", record.ref, record.start)
        record.git("gc", "--quiet", "--prune=now")
        return
    shared = Home(store.home).of_project("removed") / "repository.git"
    with store.locked(shared, "repository"):
        Git(store.home)("init", "--quiet", "--bare", "--template=", shared)
    copy_objects(record.git, git_in(shared), record.start, "--revs")
    write(folder, msgspec.structs.replace(record, removed=True, repository=str(shared)))


def tidy_repositories(home: str | Path, *, expire: str) -> None:
    """Drops from the private repositories what only removed branches held."""
    for private in Path(home).glob("projects/*/repository.git"):
        git_in(str(private))("gc", "--quiet", f"--prune={expire}")


def delivered_versions(home: str | Path) -> set[str]:
    """What an integration that was cut short may still need from the store."""
    records = (read(folder) for folder in folders(home))
    unfinished = (d for record in records for d in record.delivered.values() if d.previous)
    return {id for d in unfinished for change in d.changes for id in (change.before, change.after)}


def follow_project(home: str | Path, old: str, new: str) -> None:
    """Points the worktrees of a project that was moved to where it is now."""
    for folder in folders(home):
        record = read(folder)
        moved = msgspec.structs.replace(record, delivered=moved_deliveries(record, old, new))
        if record.origin.startswith(f"{old}/"):
            moved.origin = new + record.origin.removeprefix(old)
            repository.borrow(folder, moved)
        elif record.linked and record.repository.startswith(f"{old}/") and not record.removed:
            own = new + record.own.removeprefix(old)
            if os.path.isdir(own) and os.path.isdir(folder):
                replace_file(Path(folder, ".git"), os.fsencode(f"gitdir: {own}\n"))
            if os.path.isdir(own):
                moved.own, moved.repository = own, new + record.repository.removeprefix(old)
        if moved != record:
            write(folder, moved)
