"""A folder's files as they were at an event: the nearest snapshot, corrected by the log."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from events.kinds import Event, RequestReceived
from events.values import Change
from orchestrator.history.past import Past
from projections.views.changes import Entry
from tools.files.secrets import is_secret_file
from tools.files.status import status_inside
from tools.git.layout import has_dot_git
from tools.git.run import Git, GitError, joined, off_loop
from tools.history import seed, timeline, worktree
from tools.history.keeper import journal
from tools.history.names import as_path, as_text, git_mode, stand_in
from tools.history.store import Store, listing
from tools.history.worktree import When, Worktree

Files = dict[str, tuple[int, str]]  # each path's mode and id


class Moment(NamedTuple):
    files: Files
    inexact: list[str]  # no copy was kept of these: they are as they are now, or left out


class _Base(NamedTuple):
    files: Files
    is_older: Callable[[Entry], bool]  # than this change, which came before the event
    may_hold: Callable[[Entry], bool]  # this change, which came after it
    has_ignored: bool = False


def files_at(past: Past, folder: str, event: Event, env: Mapping[str, str]) -> Moment:
    """Versions of the store. The folder must have just been recorded, in case it never was."""
    base = _base(past, folder, event)
    files, touched = base.files, dict[str, list[Entry]]()
    for entry in past.entries:
        if past.folder_of(entry) == folder and entry.change.kind == "file":
            touched.setdefault(entry.change.path, []).append(entry)
    for path, logged in touched.items():
        done = [entry for entry in logged if entry.seq <= event.seq]
        later = logged[len(done) :]
        read = files.get(path, (0, ""))[1]
        if any(entry.change.secret for entry in logged):
            files.pop(path, None)
        elif done and base.is_older(done[-1]):
            files[path] = done[-1].change.mode_after, done[-1].change.after
        elif any(base.may_hold(entry) or entry.change.after == read for entry in later):
            files[path] = later[0].change.mode_before, later[0].change.before
    copied = {e.change.stand_in: e.change.before for e in past.entries if e.change.stand_in}
    files = {
        path: (mode, copied.get(id, id))
        for path, (mode, id) in files.items()
        if id and not (is_secret_file(path) or has_dot_git(path))
    }
    past.gather(Change(path, after=files[path][1]) for path in touched if path in files)
    for path in _ignored(past.store, folder, files, env) if base.has_ignored else ():
        del files[path]
    return Moment(files, _recover(past.store, folder, files))


async def check_out(
    store: Store, source: str, label: str, env: dict[str, str], files: Files, event: Event
) -> Worktree:
    def restore_modes(folder: str) -> None:  # a tree only says whether a file is executable
        for path, (mode, _) in files.items():
            if stat.S_ISREG(mode) and mode != git_mode(mode):
                Path(folder, as_path(path)).chmod(mode & 0o777)

    tree = await off_loop(store.tree, ((*files[path], as_path(path)) for path in files))
    made = await worktree.fork(str(store.home), source, label, env, tree, When(event.at, event.seq))
    await off_loop(restore_modes, made.folder)
    return made


def _base(past: Past, folder: str, event: Event) -> _Base:
    """A snapshot from before the user's latest request would miss what the user did meanwhile."""
    sent = [e for e in past.events if isinstance(e, RequestReceived) and e.terms]
    since = next((e for e in reversed(sent) if e.seq <= event.seq), event)
    place = past.store.about(folder, "scan")
    marks = journal.read(place)
    old = [taken for taken in timeline.timeline_at(place) if taken.at >= since.at]
    if old and not any(mark.seq <= event.seq for mark in marks):
        return _released_base(past.store, old, since, event)
    recent = [n for n, mark in enumerate(marks) if mark.seq >= since.seq and mark.changes is None]
    if not recent:  # a worktree that the user has removed
        files = _by_path(worktree.first_files(past.store, folder))
        return _Base(files, lambda _: True, lambda _: False)
    chosen = max((n for n in recent if marks[n].seq <= event.seq), default=recent[0])
    seq, entries = marks[chosen].seq, journal.fold(marks[: chosen + 1]).files
    known_from = seq if seq <= event.seq else since.seq
    return _Base(
        {p: (e.mode, e.id) for p, e in entries.items() if not (e.secret or stat.S_ISDIR(e.mode))},
        is_older=lambda entry: entry.seq >= known_from,
        may_hold=lambda entry: entry.began < seq,
        has_ignored=True,
    )


def _released_base(
    store: Store, recent: list[timeline.Snapshot], since: Event, event: Event
) -> _Base:
    taken = max((taken for taken in recent if taken.at <= event.at), default=recent[0])
    files = _by_path(listing(store.git, taken.tree))
    modes = timeline.modes_of(store, taken)
    files |= {path: (mode, files[path][1]) for path, mode in modes.items() if path in files}
    known_from = taken.at if taken.at <= event.at else since.at
    return _Base(files, lambda entry: entry.at >= known_from, lambda entry: entry.at <= taken.at)


def _by_path(listed: list[tuple[int, str, str]]) -> Files:
    return {as_text(path): (mode, id) for mode, id, path in listed}


def _ignored(store: Store, folder: str, files: Files, env: Mapping[str, str]) -> set[str]:
    """By the `.gitignore` files of that moment. What the repository tracks is not ignored."""
    rules = {path: id for path, (_, id) in files.items() if os.path.basename(path) == ".gitignore"}
    absent = store.missing(rules.values())
    with store.scratch() as scratch:
        exclude = seed.exclude_of(folder, env) if os.path.isdir(folder) else ""
        (scratch / "exclude").write_bytes(os.fsencode(exclude))
        (copy := scratch / "files").mkdir()
        store.check_out(((id, as_path(p)) for p, id in rules.items() if id not in absent), copy)
        git = Git(copy, GIT_DIR=store.path, GIT_WORK_TREE=copy)
        check = ("-c", f"core.excludesFile={scratch / 'exclude'}", "check-ignore", "--no-index")
        names = joined(f"./{as_path(path)}" for path in files)  # a leading colon would be magic
        ignored = {name[2:] for name in git.fields(*check, "-z", "--stdin", stdin=names, ok=(0, 1))}
    with suppress(GitError):
        ignored -= set(seed.index_of(store, folder).fields("ls-files", "-z"))
    return set(map(as_text, ignored))


def _recover(store: Store, folder: str, files: Files) -> list[str]:
    """A file that was not stored serves as it is now. Gives those that may have been otherwise."""
    absent = store.missing(id for _, id in files.values())
    room, inexact = store.room(), []
    for path, (_, id) in list(files.items()):
        if id not in absent:
            continue
        del files[path]
        full, now = Path(folder, as_path(path)), status_inside(folder, as_path(path))
        if now and stat.S_ISREG(now.st_mode) and now.st_size <= room and os.access(full, os.R_OK):
            files[path] = now.st_mode, store.keep_files([full])[0]
            room -= now.st_size
            if id in (stand_in(now), files[path][1]):
                continue
        inexact.append(path)
    return sorted(inexact)
