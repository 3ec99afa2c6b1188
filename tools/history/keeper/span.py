"""What happened in a folder during one call, as the changes that the log will hold."""

import os
import re
import stat
import time
from urllib.parse import quote

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Change
from tools.history.keeper.files import Difference, Files
from tools.history.keeper.journal import Entry, Repository
from tools.history.keeper.objects import OBJECT_FILE
from tools.history.keeper.refs import LINKED, in_git
from tools.history.keeper.remade import Touch
from tools.history.keeper.walk import Shape
from tools.history.keeper.wire import Begin
from tools.history.names import FILE, SHAREABLE_CONFIG, as_path, folder_id, git_mode

GRACE_SECONDS = 2
MAX_LOSSES_APART = 3  # in one folder; more are named by the folder that has them all

_SETTINGS = re.compile(r"config|hooks/.+|info/(exclude|attributes|sparse-checkout)")
_OBJECT = re.compile(f"objects/({OBJECT_FILE})")


class Span:
    def __init__(self, order: Begin, owner: object, repositories: dict[str, Repository]) -> None:
        self.order, self.owner = order, owner
        self._repositories = repositories  # as they were when it began
        self._git_files: dict[str, Entry | None] = {}  # those that have changed since, as they were
        self._stretches: dict[str, list[Change]] = {}  # one more each time that another wrote
        self._touches: dict[str, Touch] = {}
        self._ended_at: float | None = None

    def add(self, path: str, difference: Difference) -> None:
        if in_git(path):
            self._git_files.setdefault(path, difference.old)
            return
        for change in _changes(path, difference):
            self.extend(change)

    def extend(self, change: Change) -> None:
        stretches = self._stretches.setdefault(change.path, [])
        last = stretches[-1] if stretches else None
        if last and last.kind == change.kind and last.after == (change.stand_in or change.before):
            secret = last.secret or change.secret
            stretches[-1] = replace(
                last, after=change.after, mode_after=change.mode_after, secret=secret
            )
        else:
            stretches.append(change)

    def touch(self, path: str, touch: Touch) -> None:
        self._touches[path] = self._touches.get(path, touch)._replace(is_there=touch.is_there)

    @property
    def git_files(self) -> list[tuple[str, Entry]]:
        """As they were, those that have changed."""
        outside = [(f"{f}/index", Entry(FILE, r.index)) for f, r in self._repositories.items()]
        inside = [(path, entry) for path, entry in self._git_files.items() if entry]
        return inside + [(path, entry) for path, entry in outside if entry.id]

    def so_far(self) -> list[Change]:
        return [change for path in sorted(self._stretches) for change in self._stretches[path]]

    def overdue(self) -> bool:
        """Call it once the command has ended. A daemon that is there gets a moment to finish."""
        self._ended_at = self._ended_at or time.monotonic()
        return time.monotonic() > self._ended_at + GRACE_SECONDS

    def skip(self, then: dict[str, Repository], now: dict[str, Repository]) -> None:
        """Another call took the repositories from one state to the other."""
        if then is not now:
            self._repositories, self._git_files = now, {}

    def losses(self, rebuilt: dict[str, set[str]]) -> list[Change]:
        """Inside the folders that are not kept.

        To write a cache anew loses nothing. To write a build anew, or to install many packages
        again, does, unless `rebuilt` says that it held only the session's last. This updates it.
        """
        areas: dict[str, dict[str, Touch]] = {}
        for path, touch in self._touches.items():
            areas.setdefault(touch.area, {})[path] = touch
        session, changes = self.order.job.rpartition("-")[0], []
        for area, touches in sorted(areas.items()):
            lost = {path: t for path, t in touches.items() if self._is_lost(path)}
            kind = next(iter(touches.values())).kind
            if kind == "dependencies":
                are_back = all(touch.is_folder and touch.is_there for touch in lost.values())
                is_anew = are_back and len(lost) > MAX_LOSSES_APART
                if not is_anew:
                    rebuilt.pop(area, None)
            else:
                is_anew = bool(lost) and any(touch.is_there for touch in touches.values())
            if is_anew:
                if kind != "cache" and session not in rebuilt.get(area, ()):
                    changes.append(loss_of(area, is_folder=True, is_there=True))
                    if not self.order.background:
                        rebuilt.setdefault(area, set()).add(session)
            elif len(lost) > MAX_LOSSES_APART:
                changes.append(
                    loss_of(os.path.commonpath(list(lost)), is_folder=True, is_there=True)
                )
            else:
                changes += (
                    loss_of(path, is_folder=touch.is_folder, is_there=touch.is_there)
                    for path, touch in sorted(lost.items())
                )
        return changes

    def _is_lost(self, path: str) -> bool:
        """It was there when the call began, and no folder around it says the same."""
        parent = os.path.dirname(path)
        while parent and parent not in self._touches:
            parent = os.path.dirname(parent)
        return self._touches[path].was_there and not parent

    def changes(self, files: Files, repositories: dict[str, Repository]) -> list[Change]:
        found = _with_bytecode_as_one(self.so_far())
        if self._git_files or repositories is not self._repositories:
            for folder in sorted(self._repositories.keys() | repositories.keys()):
                found += self._of_repository(folder, files, repositories.get(folder))
        return [c for c in found if (c.before, c.mode_before) != (c.after, c.mode_after)]

    def _of_repository(self, folder: str, files: Files, now: Repository | None) -> list[Change]:
        then = self._repositories.get(folder)
        if any(one and one.identity == LINKED for one in (then, now)):
            if not (then and now):
                return []
            staged = Change(f"{folder}/index", then.index, now.index, kind="git")
            return [*_of_refs(folder, then, now), staged]
        if not then:
            return [Change(folder, after=summary(now), kind="repository")]
        if not now or now.identity != then.identity:
            tree, whole = self._tree(folder, files)
            change = Change(folder, tree, summary(now), kind="repository")
            return [change if whole else replace(change, lost="no_room")]
        changes = _of_refs(folder, then, now)
        if (index := f"{folder}/index") in self._git_files:
            old, new = self._git_files[index], files.known.get(index)
            changes.append(Change(index, old.id if old else "", new.id if new else "", kind="git"))
        return changes + self._of_plain_files(folder, files)

    def _of_plain_files(self, folder: str, files: Files) -> list[Change]:
        """Those of a git folder whose change is not just git at work."""
        names = {p[len(folder) + 1 :]: p for p in self._git_files if p.startswith(f"{folder}/")}
        if not names:
            return []
        wanted = {name for name in names if _SETTINGS.fullmatch(name)}
        gone = {name for name, path in names.items() if path not in files.known}
        wanted |= {name for name in gone if name.startswith("lfs/objects/")}
        if not any(n.startswith("objects/pack/") for n in names.keys() - gone):  # else a repack
            wanted |= {name for name in gone if _OBJECT.fullmatch(name)}
        if any(path.endswith("/.git") for path in self._stretches):  # a worktree in the folder
            wanted |= {name for name in gone if name.startswith("worktrees/")}
        changes: list[Change] = []
        for path in sorted(names[name] for name in wanted):
            old = self._git_files[path]
            if old and not old.id:
                id = files.copy_out(path, old)
                stand_in = blob_id(os.urandom(16))
                old = replace(old, id=id or stand_in, unkept=None if id else "no_room")
            found = _changes(path, Difference(old, files.known.get(path)))
            changes += (replace(change, kind="git") for change in found)
        return changes

    def _tree(self, folder: str, files: Files) -> tuple[str, bool]:
        """The git folder as it was, as one flat tree, and whether that has all its files."""
        inner = tuple(f"{o}/" for o in self._repositories if o.startswith(f"{folder}/"))
        entries, whole = {}, True
        for path, entry in {**files.known, **self._git_files}.items():
            if not (entry and path.startswith(f"{folder}/")) or path.startswith(inner):
                continue
            if id := files.copy_out(path, entry):
                name = quote(os.fsencode(as_path(path[len(folder) + 1 :])), safe="")
                entries[name.encode()] = git_mode(entry.mode), id
            else:
                whole = False
        try:
            if config := entries.get(b"config"):
                shareable = _without_credentials(files.objects.read_loose(config[1]))
                entries[quote(SHAREABLE_CONFIG).encode()] = FILE, files.objects.put(shareable)
            return files.objects.put_tree(entries), whole
        except OSError:
            return blob_id(os.urandom(16)), False


def _without_credentials(config: bytes) -> bytes:
    """With a first line of its own, so that it is never the same version as the secret file."""
    from tools.files.secret_text import without_secrets

    text = without_secrets("config", os.fsdecode(config))
    text = re.sub(r"(://[^/:@\s]*):@", r"\1@", text).replace("://@", "://")
    return os.fsencode(f"# From a backup, which holds no passwords or tokens.\n{text}")


def _with_bytecode_as_one(changes: list[Change]) -> list[Change]:
    """Python leaves such a folder beside each package, and a clean-up removes them all."""
    gone = {c.path for c in changes if c.lost == "remade" and c.path.endswith("/__pycache__")}
    if len(gone) <= MAX_LOSSES_APART:
        return changes
    others = [change for change in changes if not (change.lost and change.path in gone)]
    return [*others, loss_of("**/__pycache__", is_folder=True, is_there=False)]


def loss_of(path: str, *, is_folder: bool, is_there: bool) -> Change:
    before, after = (blob_id(os.urandom(16)) for _ in range(2))
    mode = stat.S_IFDIR if is_folder else FILE
    return Change(path, before, after if is_there else "", mode, kind="folder", lost="remade")


def _of_refs(folder: str, then: Repository, now: Repository) -> list[Change]:
    """Other checkouts move their own branches meanwhile, and so does orq."""
    here = {"HEAD", *(one.refs.get("HEAD", "").removeprefix("ref: ") for one in (then, now))}
    changes = []
    for name in sorted({name for name, _ in then.refs.items() ^ now.refs.items()}):
        others = now.identity == LINKED or name.startswith(("refs/heads/orq/", "refs/orq/"))
        if name in here or name not in now.refs or not others:
            values = then.refs.get(name, ""), now.refs.get(name, "")
            left_at = tip_of(values[0], then.refs) if name == "HEAD" else None
            changes.append(Change(f"{folder}/{name}", *values, kind="git", left_at=left_at))
    return changes


def tip_of(head: str, refs: dict[str, str]) -> str:
    """The commit that this value of HEAD stands for. Empty if there is none."""
    return refs.get(head.removeprefix("ref: "), "") if head.startswith("ref: ") else head


def summary(repository: Repository | None) -> str:
    """Stands for a repository that is there, and so needs no copy."""
    return blob_id(ascii(sorted(repository.refs.items())).encode()) if repository else ""


def of_folder(path: str, old: Shape | None, new: Shape | None, umask: int) -> Change | None:
    """None if putting back the folder's files puts back the folder too."""
    if in_git(f"{path}/"):
        return None
    if not old:
        matters = bool(new and new.is_empty)
    elif not new:
        matters = old.is_empty or stat.S_IMODE(old.mode) != 0o777 & ~umask
    else:
        matters = old.is_empty or old.mode != new.mode
    if not matters:
        return None
    ids = (folder_id(is_empty=shape.is_empty) if shape else "" for shape in (old, new))
    modes = (shape.mode if shape else 0 for shape in (old, new))
    (before, after), (mode_before, mode_after) = ids, modes
    return Change(path, before, after, mode_before, mode_after, kind="folder")


def _changes(path: str, difference: Difference) -> list[Change]:
    old, new, stand_in, last_copy = difference
    changes = []
    if new and stat.S_ISDIR(new.mode):
        new = None
    if old and stat.S_ISDIR(old.mode):
        changes.append(Change(path, old.id, mode_before=old.mode, kind="folder", lost="remade"))
        old = None
    if old or new:
        before, after = old or Entry(0, ""), new or Entry(0, "")
        changes.append(
            Change(
                *(path, before.id, after.id, before.mode, after.mode),
                secret=before.secret or after.secret,
                lost=before.unkept if before.id != after.id else None,
                last_copy=last_copy,
                stand_in=stand_in,
                kind="git" if os.path.basename(path) == ".git" else "file",
            )
        )
    return changes
