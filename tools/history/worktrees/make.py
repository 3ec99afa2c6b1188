"""Making a worktree. Whatever a crash leaves of one, making it again starts from nothing."""

import asyncio
import os
import re
import shutil
from collections.abc import Awaitable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from events.home.files import bytes_under, remove_tree
from tools.files.status import stamp, status
from tools.git import changes, layout
from tools.git.run import Git, joined, off_loop
from tools.history.names import as_path, as_text
from tools.history.store import Store, copy_objects, differences, listing
from tools.history.worktrees import (
    branch,
    checkout,
    dependencies,
    environments,
    index,
    repository,
    snapshot,
    upkeep,
)
from tools.history.worktrees.record import (
    Record,
    When,
    exists,
    git_in,
    is_worktree,
    opened,
    read,
    resolve,
    write,
)
from tools.tool import ToolError

AMPLE_BYTES = 20 << 30  # free on the disk, above which no folder is measured first

T = TypeVar("T")


class Worktree(msgspec.Struct, frozen=True):
    folder: str
    branch: str


@dataclass(frozen=True)
class _Order:
    source: str
    env: Mapping[str, str]
    commit: str | None = None
    tree: str | None = None
    when: When | None = None
    with_dependencies: bool = True
    with_branch: bool = True


async def create(
    home: str,
    source_folder: str,
    name: str,
    env: Mapping[str, str],
    *,
    commit: str | None = None,
    with_dependencies: bool = True,
    with_branch: bool = True,
) -> Worktree:
    """Starts from the source's files as they are, or from a `commit` if it has any.

    The same `name` gives the same worktree.
    """
    order = _Order(
        source_folder, env, commit, with_dependencies=with_dependencies, with_branch=with_branch
    )
    return await _made(home, name, order)


async def all_or_none(home: str, names: list[str], work: Iterable[Awaitable[T]]) -> list[T]:
    """Does at once the work that makes these worktrees. After a failure or a cancel, none stays."""
    making = list(map(asyncio.ensure_future, work))
    try:
        await asyncio.gather(*making, return_exceptions=True)
        return [task.result() for task in making]
    except BaseException:
        for name in names:
            await off_loop(upkeep.remove, folder_named(home, name), for_good=True)
        raise


async def fork(
    home: str,
    source_folder: str,
    name: str,
    env: Mapping[str, str],
    tree: str,
    when: When | None = None,
    *,
    with_branch: bool = True,
) -> Worktree:
    """Starts from `tree` of the store: the source's files at the event `when`.

    If the source is a worktree, what it had not delivered by then is this one's to deliver.
    """
    order = _Order(source_folder, env, tree=tree, when=when, with_branch=with_branch)
    return await _made(home, name, order)


def refork(folder: str, source: str, now: str, tree: str) -> None:
    """Blocking. Gives a fork that still holds just the tree `now` the files of another."""
    with opened(folder) as (store, record):
        copy_objects(store.git, record.git, f"{tree}\n^{now}", "--revs")
        laid = checkout.snapshot(store, folder, record, now, tree)
        if not is_worktree(store.home, source):  # whose work a fork has uncommitted
            if record.base:
                repository.agents(folder, record)("update-ref", "HEAD", record.base)
            branch.commit(folder, record, laid, branch.CARRIED)


def folder_named(home: str | Path, name: str) -> str:
    return str(Path(home, "worktrees", re.sub(r"[^\w-]", "-", name)).resolve())


async def _made(home: str, name: str, order: _Order) -> Worktree:
    """A cancelled caller waits for the thread, so that it can then remove what was made."""
    making = asyncio.ensure_future(off_loop(_create, Store(home), name, order))
    try:
        return await asyncio.shield(making)
    except asyncio.CancelledError:
        await asyncio.gather(making, return_exceptions=True)
        raise


def refresh(folder: str, source: str, env: Mapping[str, str]) -> None:
    """Blocking. Before a request: the user's branches as they are, and dependencies if it lacks."""
    with opened(folder) as (store, record):
        if record.origin:
            repository.follow_refs(folder, record)
        if record.copied is None and os.path.isdir(source):
            paths = _installed(checkout.looking_at(store, source, env), env)
            with store.scratch() as staging:
                dependencies.copy(paths, staging / "copies")
                dependencies.install(source, paths, staging / "copies", folder)
            if not record.linked:
                repository.agents(folder, record)
                repository.exclude(folder, paths)
            record.copied = list(paths)
            write(folder, record)


def not_committed(project: str, env: Mapping[str, str]) -> list[str]:
    """Blocking. What a worktree of the project's current commit lacks."""
    found = layout.of(project)
    if not (found.exists and resolve(git_in(found.own), "HEAD")):
        return []
    return [path for _, path in changes.uncommitted(project, env)]


def stamps(home: str, source: str, env: Mapping[str, str]) -> bytes:
    """Blocking. They change whenever the files that a new worktree would start with do."""
    store = Store(home)
    git = checkout.looking_at(store, source, env)
    _, base = _starting_point(store, _Order(source, env))
    paths = checkout.changed(git, base) if base else list(index.listing(git).files)
    paths += checkout.untracked(store, git, env, dependencies.find(git))
    return joined([base, *(f"{path} {stamp(f'{source}/{path}')}" for path in sorted(paths))])


def begin(store: Store, folder: str, record: Record, source: str | None = None) -> None:
    """An empty folder with its two repositories. `source` is a checkout with settings to copy."""
    for leftover in (folder, record.repository, store.about(folder, "commit")):
        remove_tree(Path(leftover))
    repository.create(folder, record, source, record.sender)


def _create(store: Store, name: str, order: _Order) -> Worktree:
    folder = folder_named(store.home, name)
    label = os.path.basename(folder)
    Path(folder).parent.mkdir(0o700, exist_ok=True)
    with store.locked(folder, "worktree"):
        earlier = read(folder) if exists(folder) else None
        if earlier and earlier.own:
            return Worktree(folder, earlier.branch)
        origin, base = _starting_point(store, order)
        name = earlier.branch if earlier else branch.free_name(origin, label)
        record = Record(folder + layout.SNAPSHOTS, name, "", [], linked=False)
        record.origin, record.base, record.env = origin, base, layout.user_variables(order.env)
        try:
            _furnish(store, folder, record, order)
        except ToolError:
            for part in (folder, record.repository):
                remove_tree(Path(part))
            raise
        if origin and order.with_branch:
            record.published = [base]
            write(folder, record)  # so that a repeat takes the same branch
            if base:
                git_in(origin)("update-ref", record.ref, base)
                branch.pin(folder, record, "base", base)
            elif not resolve(git_in(origin), record.ref):
                branch.publish(store, folder, record, [])
        if snapshot.tip(record) != record.start:  # a fork, with work that it inherits
            snapshot.commit(store, folder, record, record.start, f"Start {label}")
        record.own = f"{folder}/.git"
        write(folder, record)
    return Worktree(folder, record.branch)


def _starting_point(store: Store, order: _Order) -> tuple[str, str]:
    """The user's repository and its commit. Each is empty where there is none."""
    found, wanted = layout.of(order.source), order.commit or "HEAD"
    origin, git = str(found.common), git_in(found.own)
    if is_worktree(store.home, order.source):
        parent = read(order.source)
        origin = parent.repository if parent.linked else parent.origin
        if not (origin and os.path.isdir(origin)):
            return "", ""
        git, wanted = git_in(origin), order.commit or parent.base or "HEAD"
    elif not found.exists:
        return "", ""
    repository.check_format(git, order.source)
    base = resolve(git, wanted)
    if not base and wanted != "HEAD":
        raise ToolError(f"The repository of {order.source} has no commit {wanted}.")
    return origin, base


def _furnish(store: Store, folder: str, record: Record, order: _Order) -> None:
    has_source = os.path.isdir(order.source)
    source = checkout.looking_at(store, order.source, order.env) if has_source else None
    installed = _installed(source, order.env) if source else {}
    record.copied = list(installed)
    paths = installed if order.with_dependencies else {}
    _check_room(store, source, order, paths)
    begin(store, folder, record, order.source if layout.of(order.source).exists else None)
    repository.exclude(folder, record.copied)
    staging = Path(record.repository, "dependencies")
    with ThreadPoolExecutor(1) as beside:
        copying = beside.submit(dependencies.copy, paths, staging)
        laid = _check_out(store, folder, record, order, source)
        start = files = snapshot.present(store, folder, record, "Start")
        if order.tree is not None:
            copy_objects(store.git, record.git, _new_in(record, order.tree), "--revs")
            wanted = _inherited(store, record, order) or order.tree
            laid |= checkout.snapshot(store, folder, record, start, wanted)
            start = files = snapshot.of_tree(record, wanted, "", "Start")
        _carry(folder, record, laid)
        if order.tree is not None:
            hidden = _hidden_in_source(store, record, order, start)
            tree = snapshot.with_files(store, record, order.tree, hidden)
            files = snapshot.of_tree(record, tree, start, "Fork")
            checkout.snapshot(store, folder, record, start, files)
        record.start, record.bases = files, [(0.0, start)]
        record.git("update-ref", record.ref, start)
        copying.result()
    dependencies.install(order.source, paths, staging, folder)


def _installed(source: Git, env: Mapping[str, str]) -> dict[str, str]:
    """Where each dependency is, by its path in a worktree."""
    inside = {path: f"{source.folder}/{path}" for path in dependencies.find(source)}
    return inside | environments.find(source, env)


def _check_out(
    store: Store, folder: str, record: Record, order: _Order, source: Git | None
) -> dict[str, bool]:
    """Returns the paths that may now differ from the base, and whether each exists."""
    listed = checkout.commit(store, folder, record) if record.base else None
    if not source:
        return {}
    paths: list[str] = []
    if listed:
        dirty = checkout.changed(source, record.base)
        paths += checkout.as_in_source(order.source, folder, record, listed, set(dirty))
        for path in listed.submodules:
            inside = checkout.nested(store, order.source, path, order.env)
            checkout.copy(order.source, folder, inside)
        if order.commit or order.tree is not None:
            return dict.fromkeys(paths, True)
        paths += (
            path for path in dirty if path not in listed.skipped or status(source.folder / path)
        )
    elif order.tree is not None:
        return {}
    else:
        paths += index.listing(source).files
    paths += checkout.untracked(store, source, order.env, record.copied or [])
    return checkout.copy(order.source, folder, paths)


def _carry(folder: str, record: Record, laid: dict[str, bool]) -> None:
    """Commits what differs from the base, so that the agent starts with nothing uncommitted."""
    if record.base and not laid:
        return
    message = branch.CARRIED if record.base else "Start"
    record.withheld = branch.commit(folder, record, laid, message)
    own = git_in(f"{folder}/.git")
    if record.origin and (head := resolve(own, "HEAD")) != record.base:
        record.carried = head
        copy_objects(own, record.git, f"{head}\n^{record.base}" if record.base else head, "--revs")


def _inherited(store: Store, record: Record, order: _Order) -> str | None:
    """Of a worktree that is forked, the tree that its work was then measured from."""
    parent = read(order.source) if is_worktree(store.home, order.source) else None
    if not (parent and parent.bases and os.path.isdir(parent.repository)):
        return None
    had = (n for n in range(len(parent.bases)) if order.when and parent.had_base(n, order.when))
    base = parent.bases[max(had, default=0)][1]
    tree = parent.git.tree_of(resolve(parent.git, base) or parent.start)  # all that a gc leaves
    copy_objects(parent.git, record.git, _new_in(record, tree), "--revs")
    return tree


def _hidden_in_source(
    store: Store, record: Record, order: _Order, start: str
) -> list[snapshot.File]:
    """What a fork of a worktree must not deliver as deleted, though `order.tree` lacks it."""
    if not (order.tree and is_worktree(store.home, order.source) and os.path.isdir(order.source)):
        return []
    lacking = [c for c in differences(record.git, start, order.tree) if not c.after]
    hidden = snapshot.scanned(store, order.source, read(order.source))[1] if lacking else []
    paths = {as_text(path) for _, _, path in hidden}
    return [(c.mode_before, c.before, as_path(c.path)) for c in lacking if c.path in paths]


def _new_in(record: Record, tree: str) -> str:
    """Names for git the objects of a tree that the base lacks."""
    return f"{tree}\n^{record.base}^{{tree}}" if record.base else tree


def _check_room(store: Store, source: Git | None, order: _Order, copied: dict[str, str]) -> None:
    """The files go into the new folder, a snapshot and a commit."""
    free = shutil.disk_usage(store.home).free
    if free > AMPLE_BYTES:
        return
    needed = 0
    if order.tree is not None:
        needed = sum(store.sizes(id for _, id, _ in listing(store.git, order.tree)).values())
    elif source:
        paths = source.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        needed = sum(found.st_size for path in paths if (found := status(source.folder / path)))
    installed = sum(bytes_under(Path(path)) for path in copied.values())
    if 3 * needed + installed > free:
        raise ToolError(
            f"The disk has no room for a worktree of {(needed + installed) / 1e6:,.0f} MB: "
            f"{free / 1e6:,.0f} MB are free. `orq gc` may make some."
        )
