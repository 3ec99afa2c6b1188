"""The three-way apply that `integrar` and undo share: every change lands, or none does.

Each change's `before` is the base and its `after` is wanted; the file on disk is the third side.
Nothing is read or written through a link, outside the folder, or inside `.git`.
All of it blocks, and every version that it names must be in the store.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from events.codec import blob_id
from events.values import Change
from tools.git.run import GitError
from tools.history.scan import stand_in
from tools.history.store import (
    FILE,
    LINK,
    TEMPORARY,
    Store,
    as_path,
    git_mode,
    stamp,
    status_inside,
)
from tools.tool import ToolError

MAX_NAMES_SHOWN = 30
MAX_DIFF_FILE_BYTES = 4 << 20  # a larger file is shown like a binary one


class Version(NamedTuple):
    id: str = ""
    mode: int = 0


class Conflict(ToolError):
    def __init__(self, paths: Iterable[str], cause: str = "Other changes conflict in") -> None:
        self.paths = sorted(set(paths))
        more = len(self.paths) - MAX_NAMES_SHOWN
        names = ", ".join(self.paths[:MAX_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        super().__init__(f"{cause}: {names}. Nothing was changed.")


def inverse(changes: Sequence[Change]) -> list[Change]:
    return [
        Change(c.path, c.after, c.before, c.mode_after, c.mode_before, c.observed)
        for c in reversed(changes)
    ]


def plan(store: Store, folder: str, changes: Sequence[Change]) -> tuple[Change, ...]:
    """What applying `changes` in order would do to the files, each named once."""
    if unsafe := [c.path for c in changes if not _is_inside(c.path)]:
        raise Conflict(unsafe, "These paths are not the folder's to change")
    found = {c.path: _status(folder, c.path) for c in changes}
    present = _read(store, folder, found)
    aliases = {stand_in(s): present[path].id for path, s in found.items() if s}
    lost = store.missing(id for c in changes for id in (c.before, c.after)) - aliases.keys()
    wanted, conflicts, missing = dict(present), [], []
    for change in changes:
        base = Version(aliases.get(change.before, change.before), change.mode_before)
        theirs = Version(aliases.get(change.after, change.after), change.mode_after)
        ours = wanted[change.path]
        if theirs.id in lost and theirs.id != base.id:
            missing.append(change.path)
        elif merged := _merge(store, base, ours, theirs):
            wanted[change.path] = merged
        else:
            conflicts.append(change.path)
    if missing:
        raise Conflict(missing, "No copy was kept of the needed version of")
    result = tuple(
        Change(path, present[path].id, new.id, present[path].mode, new.mode)
        for path, new in sorted(wanted.items())
        if new != present[path]
    )
    removed = {c.path for c in result if not c.after}
    written = {c.path for c in result if c.after}
    conflicts += (path for path in written if _is_blocked(folder, path, removed, written))
    if conflicts:
        raise Conflict(conflicts)
    return result


def apply(
    store: Store,
    folder: str,
    changes: Sequence[Change],
    announce: Callable[[tuple[Change, ...]], None] | None = None,
) -> tuple[Change, ...]:
    """Does what `plan` says, and returns it. Applying that result again finishes a broken run.

    `announce` gets the result before the first write, once nothing can be refused any more.
    """
    with store.locked(folder, "merge"), store.scratch() as versions:
        stamps = {c.path: stamp(Path(folder, as_path(c.path))) for c in changes}
        result = plan(store, folder, changes)
        store.check_out({(c.after, c.after) for c in result if c.after}, versions)
        if locked := [c.path for c in result if not _can_write(folder, c.path)]:
            raise Conflict(locked, "There is no permission to write")
        moved = [c.path for c in result if stamp(Path(folder, as_path(c.path))) != stamps[c.path]]
        if moved:
            raise Conflict(moved, "Something is writing right now to")
        if announce and result:
            announce(result)
        for change in sorted(result, key=lambda c: bool(c.after)):
            path = PurePosixPath(as_path(change.path))
            if change.after:
                _write(folder, path, versions / change.after, change.mode_after)
            else:
                _remove(folder, path)
        return result


def diff(store: Store, changes: Sequence[Change]) -> str:
    """A patch in git's format. Each path may appear once."""
    lost = store.missing(id for c in changes for id in (c.before, c.after))
    shown = [c for c in changes if not lost & {c.before, c.after}]
    old = store.tree((c.mode_before, c.before, as_path(c.path)) for c in shown)
    new = store.tree((c.mode_after, c.after, as_path(c.path)) for c in shown)
    settings = ("-c", f"core.bigFileThreshold={MAX_DIFF_FILE_BYTES}", "-c", "core.quotePath=false")
    patch = store.git(*settings, "diff-tree", "-p", "--no-renames", old, new)
    notes = (
        f"{c.path} changed, but no copy was kept.\n" for c in changes if lost & {c.before, c.after}
    )
    return patch.decode(errors="replace") + "".join(notes)


def _merge(store: Store, base: Version, ours: Version, theirs: Version) -> Version | None:
    """None on a conflict."""
    base_is, ours_is, theirs_is = ((v.id, stat.S_ISLNK(v.mode)) for v in (base, ours, theirs))
    if ours_is == base_is:
        id, link = theirs_is
    elif theirs_is in (base_is, ours_is):
        id, link = ours_is
    elif all(id and not link for id, link in (base_is, ours_is, theirs_is)):
        id, link = _merge_text(store, base.id, ours.id, theirs.id), False
        if not id:
            return None
    else:
        return None
    if not id or link:
        return Version(id, LINK if id else 0)
    if ours.mode in (0, LINK, base.mode):
        return Version(id, theirs.mode or FILE)
    if git_mode(ours.mode) == git_mode(base.mode) != git_mode(theirs.mode):
        execute = (ours.mode & 0o444) >> 2 if theirs.mode & stat.S_IXUSR else 0
        return Version(id, ours.mode & ~0o111 | execute)
    return Version(id, ours.mode)


def _merge_text(store: Store, base: str, ours: str, theirs: str) -> str:
    with store.scratch() as files, suppress(GitError):  # overlapping edits, or a binary file
        store.check_out(((id, id) for id in (base, ours, theirs)), files)
        store.git("merge-file", "--quiet", files / ours, files / base, files / theirs)
        return store.keep_files([files / ours])[0]
    return ""


def _read(store: Store, folder: str, found: dict[str, os.stat_result | None]) -> dict[str, Version]:
    """Each path's present version. It is stored, so that what replaces it can be undone."""
    present = dict.fromkeys(found, Version())
    files = {path: s.st_mode for path, s in found.items() if s and stat.S_ISREG(s.st_mode)}
    ids = store.keep_files([Path(folder, as_path(path)) for path in files])
    present.update(zip(files, map(Version, ids, files.values()), strict=True))
    links = {
        path: os.fsencode(os.readlink(Path(folder, as_path(path))))
        for path, s in found.items()
        if s and stat.S_ISLNK(s.st_mode)
    }
    store.keep(links.values())
    return present | {path: Version(blob_id(target), LINK) for path, target in links.items()}


def _is_inside(path: str) -> bool:
    return "\0" not in path and not {"", ".", "..", ".git"} & set(path.lower().split("/"))


def _status(folder: str, path: str) -> os.stat_result | None:
    return status_inside(folder, as_path(path))


def _is_blocked(folder: str, path: str, removed: set[str], written: set[str]) -> bool:
    """Whether something that stays is where the file, or one of its folders, must go."""
    for parent in map(str, PurePosixPath(path).parents[:-1]):
        found = None if parent in removed else _status(folder, parent)
        if parent in written or (found and not stat.S_ISDIR(found.st_mode)):
            return True
    found = _status(folder, path)
    if not found or not stat.S_ISDIR(found.st_mode):
        return bool(found and stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFLNK))
    inside = (f"{path}/{name}" for name in os.listdir(Path(folder, as_path(path))))
    return any(
        entry not in removed
        and (not _is_folder(folder, entry) or _is_blocked(folder, entry, removed, set()))
        for entry in inside
    )


def _is_folder(folder: str, path: str) -> bool:
    return bool((found := _status(folder, path)) and stat.S_ISDIR(found.st_mode))


def _can_write(folder: str, path: str) -> bool:
    nearest = next(
        p for p in PurePosixPath(path).parents if not p.name or _is_folder(folder, str(p))
    )
    return os.access(Path(folder, as_path(str(nearest))), os.W_OK)


@contextmanager
def _parent(folder: str, path: PurePosixPath) -> Iterator[int]:
    """Opens a file's folder one step at a time, so a link that appears meanwhile is refused."""
    parent = os.open(folder, os.O_DIRECTORY)
    try:
        for name in path.parts[:-1]:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
            outer, parent = parent, os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(outer)
        yield parent
    finally:
        os.close(parent)


def _write(folder: str, path: PurePosixPath, content: Path, mode: int) -> None:
    temporary = TEMPORARY + blob_id(os.fsencode(path.name))[:16]
    with _parent(folder, path) as parent:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=parent)  # what a crash left
        try:
            if mode == LINK:
                os.symlink(content.read_bytes(), temporary, dir_fd=parent)
            else:
                made = os.open(
                    temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent
                )
                with open(made, "wb") as target, open(content, "rb") as source:
                    shutil.copyfileobj(source, target)
                    target.flush()
                    os.fchmod(made, mode & 0o777)
                    os.fsync(made)
            if _is_folder(folder, str(path)):
                shutil.rmtree(path.name, dir_fd=parent)  # `_is_blocked` found no file in it
            os.replace(temporary, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=parent)


def _remove(folder: str, path: PurePosixPath) -> None:
    """Removes the file, and like git the folders that this leaves empty."""
    with _parent(folder, path) as parent:
        os.unlink(path.name, dir_fd=parent)
    with suppress(OSError):
        for emptied in path.parents[:-1]:
            with _parent(folder, emptied) as parent:
                os.rmdir(emptied.name, dir_fd=parent)
