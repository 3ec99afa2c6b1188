"""A folder's files as they were at an event: the nearest snapshot, corrected by the log."""

import stat
from math import inf
from pathlib import Path
from typing import NamedTuple

from events.kinds import Event, RequestReceived
from events.values import Change
from orchestrator.history.past import Past
from projections.views.changes import Entry
from tools.files.secrets import is_secret_file
from tools.files.status import status
from tools.git.run import off_loop
from tools.history import snapshots, worktree
from tools.history.merge import Conflict
from tools.history.names import as_path, as_text, git_mode, stand_in
from tools.history.store import Store, listing
from tools.history.worktree import Worktree

Files = dict[str, tuple[int, str]]  # each path's mode and id


class _Base(NamedTuple):
    """Files that were read between `began` and `ended`. The log knows better from `since` on."""

    files: Files
    since: float = 0.0
    began: float = 0.0
    ended: float = 0.0


def files_at(past: Past, folder: str, event: Event) -> Files:
    """Versions of the store. The folder must have just been recorded, in case it never was."""
    files, since, began, ended = _base(past, folder, event)
    touched: dict[str, list[Entry]] = {}
    for entry in past.entries:
        if past.folder_of(entry) == folder and not is_secret_file(entry.change.path):
            touched.setdefault(entry.change.path, []).append(entry)
    for path, logged in touched.items():
        done = [entry for entry in logged if entry.seq <= event.seq]
        later = logged[len(done) :]
        read = files.get(path, (0, ""))[1]
        if done and done[-1].at >= since:
            files[path] = done[-1].change.mode_after, done[-1].change.after
        elif any(e.at <= began or (e.at <= ended and e.change.after == read) for e in later):
            files[path] = later[0].change.mode_before, later[0].change.before
    past.gather(Change(path, after=files[path][1]) for path in touched if path in files)
    _recover(past, folder, files)
    return {path: version for path, version in files.items() if version[1]}


async def check_out(
    store: Store, source: str, label: str, env: dict[str, str], files: Files, at: float
) -> Worktree:
    def restore_modes(folder: str) -> None:  # a tree only says whether a file is executable
        for path, (mode, _) in files.items():
            if stat.S_ISREG(mode) and mode != git_mode(mode):
                Path(folder, as_path(path)).chmod(mode & 0o777)

    tree = await off_loop(store.tree, ((*files[path], as_path(path)) for path in files))
    made = await worktree.fork(str(store.home), source, label, env, tree, at)
    await off_loop(restore_modes, made.folder)
    return made


def _base(past: Past, folder: str, event: Event) -> _Base:
    """A snapshot from before the user's latest request would miss what the user did meanwhile."""
    sent = (e for e in past.events if isinstance(e, RequestReceived) and e.terms)
    since = max((e.at for e in sent if e.seq <= event.seq), default=event.at)
    recent = [taken for taken in snapshots.timeline(past.store, folder) if taken.at >= since]
    if not recent:  # a worktree that the user has removed
        return _Base(_by_path(worktree.first_files(past.store, folder)))
    taken = max((taken for taken in recent if taken.at <= event.at), default=recent[0])
    files = _by_path(listing(past.store.git, taken.tree))
    modes = snapshots.extras_of(past.store, taken.extras).modes
    files |= {path: (mode, files[path][1]) for path, mode in modes.items() if path in files}
    ended = min((other.at for other in recent if other.at > taken.at), default=inf)
    return _Base(files, taken.at if taken.at <= event.at else since, taken.at, ended)


def _by_path(listed: list[tuple[int, str, str]]) -> Files:
    return {as_text(path): (mode, id) for mode, id, path in listed}


def _recover(past: Past, folder: str, files: Files) -> None:
    """A file too large to record serves as it is now, if it has not changed since."""
    absent = past.store.missing(id for _, id in files.values())
    paths = {path: Path(folder, as_path(path)) for path, (_, id) in files.items() if id in absent}
    lost = [p for p, full in paths.items() if not (s := status(full)) or stand_in(s) != files[p][1]]
    if lost:
        raise Conflict(lost, "No copy was kept of the needed version of")
    for path, id in zip(paths, past.store.keep_files(list(paths.values())), strict=True):
        files[path] = files[path][0], id
