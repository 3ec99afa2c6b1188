"""The three-way apply that `integrar` and undo share: every change lands, or none does.

Each change's `before` is the base and its `after` is wanted; the file on disk is the third side.
Nothing is read or written through a link, outside the folder, or inside `.git`.
All of it blocks, and every version that it names must be in the store.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Change
from events.words import some
from tools.files import atomic
from tools.files.paths import Place
from tools.files.secrets import is_secret_file
from tools.files.status import stamp, status_inside, statuses_inside
from tools.git.layout import has_dot_git
from tools.history import snapshots
from tools.history.names import FILE, LINK, as_path, as_text, git_mode, stand_in
from tools.history.store import Store
from tools.history.text_merges import Sides, TextMerges
from tools.history.undo import causes, folders, repositories
from tools.tool import ToolError

MAX_NAMES_SHOWN = 30
MAX_DIFF_FILE_BYTES = 4 << 20  # a larger file is shown like a binary one


class Version(NamedTuple):
    id: str = ""
    mode: int = 0


class Conflict(ToolError):
    def __init__(self, paths: Iterable[str], cause: str = causes.CONFLICTING) -> None:
        self.paths, self.cause = sorted(set(paths)), cause
        super().__init__(f"{cause}: {some(self.paths, MAX_NAMES_SHOWN)}. Nothing was changed.")


def inverse(changes: Sequence[Change]) -> list[Change]:
    return [
        replace(
            c, before=c.after, after=c.before, mode_before=c.mode_after, mode_after=c.mode_before
        )
        for c in reversed(changes)
    ]


def plan(store: Store, folder: str, changes: Sequence[Change]) -> tuple[Change, ...]:
    """What applying `changes` in order would do to the files, each named once.

    The others come from `repositories.plan` and `folders.plan`, and are taken as they are.
    """
    of_git = [change for change in changes if change.kind != "file"]
    changes = [change for change in changes if change.kind == "file"]
    secret = {change.path for change in changes if _is_secret(change)}
    if unsafe := [c.path for c in changes if not _is_inside(c.path)]:
        raise Conflict(unsafe, causes.OUTSIDE)
    found = _statuses(folder, (change.path for change in changes))
    present = _read(store, folder, found, secret)
    aliases = {stand_in(s): present[path].id for path, s in found.items() if s}
    lost = store.missing(id for c in changes for id in (c.before, c.after)) - aliases.keys()
    wanted, conflicts, missing = dict(present), [], []
    texts = {
        apart: TextMerges(store, partial(store.keep_files, secret=apart)) for apart in (True, False)
    }

    def sides(change: Change) -> tuple[Version, Version, Version]:
        base = Version(aliases.get(change.before, change.before), change.mode_before)
        theirs = Version(aliases.get(change.after, change.after), change.mode_after)
        return wanted[change.path], base, theirs

    firsts = {change.path: change for change in reversed(changes)}
    texts[False].prepare(
        ids for path in firsts.keys() - secret if (ids := texts_to_merge(*sides(firsts[path])))
    )
    for change in changes:
        ours, base, theirs = sides(change)
        if theirs.id in lost and theirs.id != base.id:
            missing.append(change.path)
        elif merged := _merge(texts[change.path in secret], base, ours, theirs):
            wanted[change.path] = merged
        else:
            conflicts.append(change.path)
    if missing:
        raise Conflict(missing, causes.NOT_KEPT)
    result = tuple(
        Change(path, present[path].id, new.id, present[path].mode, new.mode, secret=path in secret)
        for path, new in sorted(wanted.items())
        if new != present[path]
    )
    removed = {c.path for c in result if not c.after}
    written = {c.path for c in result if c.after}
    parents = {os.path.dirname(path) for path in written}
    blocked = {parent for parent in parents if _is_no_folder(folder, parent, removed, written)}
    conflicts += (
        path
        for path in written
        if os.path.dirname(path) in blocked or _is_taken(folder, path, found[path], removed)
    )
    if conflicts:
        raise Conflict(conflicts)
    return (*result, *of_git)


def versions_of(store: Store, folder: str, paths: Iterable[str]) -> dict[str, Version]:
    """Files as they are now. The store keeps them."""
    return _read(store, folder, _statuses(folder, paths), set())


def checked_plan(store: Store, folder: str, changes: Sequence[Change]) -> tuple[Change, ...]:
    """The same, and refuses what could not be written."""
    result = plan(store, folder, changes)
    _check_writable(store, folder, [change for change in result if change.kind == "file"])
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
        recover(folder, changes)
        stamps = {c.path: stamp(Path(folder, as_path(c.path))) for c in changes}
        result = checked_plan(store, folder, changes)
        files = [change for change in result if change.kind == "file"]
        store.check_out({(c.after, c.after) for c in files if c.after}, versions)
        moved = [c.path for c in files if stamp(Path(folder, as_path(c.path))) != stamps[c.path]]
        if moved:
            raise Conflict(moved, "Something is writing right now to")
        if announce and result:
            announce(result)
        apart, saved = _linked_by_accident(folder, changes, files), []
        with (
            snapshots.writing(store.home, folder, (change.path for change in result)),
            folders.restoring(folder, result),
        ):
            for change in sorted(files, key=lambda c: bool(c.after)):
                if not _land(folder, change, versions, keep_links=change.path not in apart):
                    saved.append(change.path)
        repositories.restore(store, folder, result)
        if saved:
            raise ToolError(
                f"Saved by someone else meanwhile, and left so: {some(saved, MAX_NAMES_SHOWN)}. "
                "The other files were written. Do it again to finish."
            )
        return result


def obstacles(store: Store, folder: str, changes: Sequence[Change]) -> dict[str, str]:
    """Why `apply` would refuse, by path. The changes to all other paths can land without these."""
    found: dict[str, str] = {}
    while True:
        try:
            checked_plan(store, folder, [c for c in changes if c.path not in found])
            return found
        except Conflict as conflict:
            found |= dict.fromkeys(conflict.paths, conflict.cause)
        # A file that cannot go back to where it was moved from must stay where it is.
        homeless = {change.after for change in changes if change.path in found and change.after}
        for change in changes:
            if not change.after and change.before in homeless:
                found.setdefault(change.path, "A moved file cannot go back, so it stays at")


def recover(folder: str, changes: Sequence[Change]) -> None:
    """Finishes the one file that a crash may have torn while these changes were applied."""
    for change in changes:
        place = Place(folder, as_path(change.path))
        if change.after and _is_inside(change.path):
            atomic.recover(place, change.before, change.after, job=place.name)


def diff(store: Store, changes: Sequence[Change]) -> str:
    """A patch in git's format. Each path may appear once."""
    shown = _showable(store, changes)
    patch = _compare(store, shown, "-p").decode(errors="replace")
    paths = {change.path for change in shown}
    for change in changes:
        if change.path not in paths:
            why = "it is secret" if _is_secret(change) else "no copy was kept"
            patch += f"{change.path} changed, but {why}.\n"
    return patch


def line_counts(store: Store, changes: Sequence[Change]) -> dict[str, tuple[int, int]]:
    """The lines added and removed in each text file. Each path may appear once."""
    return counted_lines(_compare(store, _showable(store, changes), "--numstat", "-z"))


def counted_lines(numstat: bytes) -> dict[str, tuple[int, int]]:
    lines = os.fsdecode(numstat).split("\0")
    counts = (line.split("\t", 2) for line in lines if line[:1].isdigit())
    return {as_text(path): (int(added), int(removed)) for added, removed, path in counts}


def _showable(store: Store, changes: Sequence[Change]) -> list[Change]:
    lost = store.missing(id for c in changes for id in (c.before, c.after))
    return [c for c in changes if not (lost & {c.before, c.after} or _is_secret(c))]


def _is_secret(change: Change) -> bool:
    return change.secret or is_secret_file(change.path)


def _compare(store: Store, changes: Sequence[Change], *form: str) -> bytes:
    old = store.tree((c.mode_before, c.before, as_path(c.path)) for c in changes)
    new = store.tree((c.mode_after, c.after, as_path(c.path)) for c in changes)
    settings = ("-c", f"core.bigFileThreshold={MAX_DIFF_FILE_BYTES}", "-c", "core.quotePath=false")
    return store.git(*settings, "diff-tree", "-r", *form, "--no-renames", old, new)


def texts_to_merge(ours: Version, base: Version, theirs: Version) -> Sides | None:
    """None unless they are three different regular files."""
    sides = Sides(ours.id, base.id, theirs.id)
    has_link = any(stat.S_ISLNK(version.mode) for version in (ours, base, theirs))
    return sides if all(sides) and len(set(sides)) == len(sides) and not has_link else None


def _merge(texts: TextMerges, base: Version, ours: Version, theirs: Version) -> Version | None:
    """None on a conflict."""
    base_is, ours_is, theirs_is = ((v.id, stat.S_ISLNK(v.mode)) for v in (base, ours, theirs))
    if ours_is == base_is:
        id, link = theirs_is
    elif theirs_is in (base_is, ours_is):
        id, link = ours_is
    elif (sides := texts_to_merge(ours, base, theirs)) and (merged := texts.of(sides)):
        id, link = merged, False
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


def _read(
    store: Store, folder: str, found: dict[str, os.stat_result | None], secret: set[str]
) -> dict[str, Version]:
    """Each path's present version. It is stored, so that what replaces it can be undone."""
    present = dict.fromkeys(found, Version())
    files = {path: s.st_mode for path, s in found.items() if s and stat.S_ISREG(s.st_mode)}
    sizes = {path: s.st_size for path, s in found.items() if s and path in files}
    if unreadable := [p for p in files if not os.access(Path(folder, as_path(p)), os.R_OK)]:
        raise Conflict(unreadable, "There is no permission to read")
    _check_room(store.path, sizes, "There is no room on the disk to keep a copy of")
    for apart in (True, False):
        paths = [path for path in files if (path in secret) == apart]
        ids = store.keep_files([Path(folder, as_path(path)) for path in paths], secret=apart)
        present |= {path: Version(id, files[path]) for path, id in zip(paths, ids, strict=True)}
    links = {
        path: os.fsencode(os.readlink(Path(folder, as_path(path))))
        for path, s in found.items()
        if s and stat.S_ISLNK(s.st_mode)
    }
    store.keep(links.values())
    return present | {path: Version(blob_id(target), LINK) for path, target in links.items()}


def _check_writable(store: Store, folder: str, result: Sequence[Change]) -> None:
    can_write = cache(partial(_can_write_in, folder))
    if locked := [c.path for c in result if not can_write(os.path.dirname(c.path))]:
        raise Conflict(locked, "There is no permission to write")
    stored = store.sizes(change.after for change in result)
    sizes = {c.path: stored[c.after] for c in result if c.after in stored}
    for disk in (store.path, folder):  # each version is unpacked first, and then put in place
        _check_room(disk, sizes, "There is no room on the disk for")


def _check_room(disk: str | Path, sizes: dict[str, int], cause: str) -> None:
    """Names the largest files, until the others take under half of what is free."""
    room = shutil.disk_usage(disk).free // 2
    too_large = []
    for path in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[path]
        if room < 0:
            too_large.append(path)
    if too_large:
        raise Conflict(too_large, cause)


def _is_inside(path: str) -> bool:
    return "\0" not in path and not has_dot_git(path) and not {"", ".", ".."} & set(path.split("/"))


def _status(folder: str, path: str) -> os.stat_result | None:
    return status_inside(folder, as_path(path))


def _statuses(folder: str, paths: Iterable[str]) -> dict[str, os.stat_result | None]:
    on_disk = {path: as_path(path) for path in paths}
    found = statuses_inside(folder, on_disk.values())
    return {path: found[name] for path, name in on_disk.items()}


def _is_no_folder(folder: str, path: str, removed: set[str], written: set[str]) -> bool:
    """Whether something that stays is where this folder, or one around it, must be."""
    while path:
        found = None if path in removed else _status(folder, path)
        if path in written or (found and not stat.S_ISDIR(found.st_mode)):
            return True
        path = os.path.dirname(path)
    return False


def _is_taken(folder: str, path: str, found: os.stat_result | None, removed: set[str]) -> bool:
    """Whether something that stays, and that no file can replace, is where the file must go."""
    if not found or not stat.S_ISDIR(found.st_mode):
        return bool(found and stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFLNK))
    names = (f"{path}/{name}" for name in os.listdir(Path(folder, as_path(path))))
    return any(
        not (inner and stat.S_ISDIR(inner.st_mode)) or _is_taken(folder, entry, inner, removed)
        for entry, inner in _statuses(folder, set(names) - removed).items()
    )


def _is_folder(folder: str, path: str) -> bool:
    return bool((found := _status(folder, path)) and stat.S_ISDIR(found.st_mode))


def _can_write_in(folder: str, path: str) -> bool:
    while path and not _is_folder(folder, path):
        path = os.path.dirname(path)
    return os.access(Path(folder, as_path(path)), os.W_OK)


def _linked_by_accident(
    folder: str, changes: Sequence[Change], result: Sequence[Change]
) -> set[str]:
    """Hard-linked paths where writing through the link would destroy another file's content."""
    observed = {change.path for change in changes if change.observed}
    apart: set[str] = set()
    by_file: dict[tuple[int, int], list[Change]] = {}
    statuses = _statuses(folder, (change.path for change in result))
    for change in result:
        found = statuses[change.path]
        if not (found and change.after and found.st_nlink > 1):
            continue
        by_file.setdefault((found.st_dev, found.st_ino), []).append(change)
        # A write sets both times. If they differ, the command may have made the link: `ln -f a b`.
        if change.path in observed and found.st_mtime_ns != found.st_ctime_ns:
            apart.add(change.path)
    for names in by_file.values():
        if len({(change.after, change.mode_after) for change in names}) > 1:
            apart.update(change.path for change in names)
    return apart


def _land(folder: str, change: Change, versions: Path, keep_links: bool) -> bool:
    """False if the file is no longer the one that was planned on."""
    place, version = Place(folder, as_path(change.path)), versions / change.after
    if not change.after:
        return atomic.remove(place, change.before)
    if change.mode_after == LINK:
        atomic.put_link(place, version.read_bytes(), job=place.name)
        return True
    keep_links = keep_links and os.access(place.real, os.W_OK)
    with open(version, "rb") as content:
        mode = change.mode_after & 0o777
        expected = {change.before, change.after}  # it may have been written by another of its names
        return atomic.put(
            place, content, place.name, mode=mode, keep_links=keep_links, expected=expected
        )
