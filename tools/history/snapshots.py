"""File history: what changed in a folder between two moments. Recording never fails a command.

A snapshot is three words: when it began, a tree in the private store, and what a tree cannot say.
"""

import logging
import os
import shutil
import stat
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from events.codec import blob_id
from events.values import Change
from tools.files.status import status, status_inside
from tools.git import layout
from tools.git.run import Git, joined, off_loop
from tools.history.names import as_path, git_mode
from tools.history.scan import Scan
from tools.history.store import Store, differences
from tools.tool import Context, ToolError

CLOCK_SLACK_SECONDS = 5  # a file system's clock may be behind this machine's
# Begins such a command's observation, so that diff and undo can say what they lack.
UNRECORDED = "[orq could not record which files this changed]\n"

_log = logging.getLogger(__name__)
# For each folder's last scan: when it began, whose ignore rules it followed, and its result.
_latest: dict[Path, tuple[float, dict[str, str], str]] = {}


class Snapshot(NamedTuple):
    at: float
    tree: str
    extras: str

    @classmethod
    def parse(cls, text: str) -> "Snapshot":
        at, tree, extras = text.split()
        return cls(float(at), tree, extras)

    def __str__(self) -> str:
        return f"{self.at} {self.tree} {self.extras}"


class Extras(msgspec.Struct):
    exclude: bytes
    forced: list[bytes]
    modes: dict[str, int]


async def snapshot(context: Context) -> str:
    """Records the folder as it is now. Empty if it cannot be recorded."""
    return await mark(context.home, context.folder, context.env)


async def mark(home: str, folder: str, env: Mapping[str, str]) -> str:
    try:
        return await off_loop(_record, home, folder, layout.user_variables(env), time.monotonic())
    except Exception as error:  # whatever a command left in the folder
        _log.warning("The files of %s were not recorded: %s", folder, error)
        return ""


async def changes_since(context: Context, before: str) -> tuple[Change, ...]:
    return await known_changes(context, before) or ()


async def known_changes(context: Context, before: str) -> tuple[Change, ...] | None:
    """None if they could not be recorded."""
    if not (after := before and await snapshot(context)):
        return None
    if after.split()[1:] == before.split()[1:]:
        return ()
    try:
        changes = await off_loop(_compare, context.home, context.folder, before, after)
    except Exception as error:
        _log.warning("The changes in %s were not recorded: %s", context.folder, error)
        return None
    return tuple(
        replace(change, observed=not context.isolated)
        for change in changes
        if not any(secret in change.path for secret in context.secrets)
    )


def keep(home: str, version: bytes) -> None:
    """Blocking. Stores a file's version for undo."""
    try:
        store = Store(home)
        # What git could not finish would stay, and take the last room from the log.
        if shutil.disk_usage(home).free > 2 * len(version):
            store.git("hash-object", "-w", "--stdin", stdin=version)
    except (ToolError, OSError) as error:
        _log.warning("A file's version was not kept: %s", error)


def timeline(store: Store, folder: str) -> list[Snapshot]:
    return timeline_at(store.about(folder, "scan"))


def timeline_at(place: Path) -> list[Snapshot]:
    file = place / "timeline"
    lines = file.read_text().splitlines() if file.exists() else []
    return [Snapshot.parse(line) for line in lines if line.count(" ") == 2]


def _record(home: str, folder: str, env: dict[str, str], asked: float) -> str:
    store = Store(home)
    with store.locked(folder, "scan") as place:
        began, last_env, last = _latest.get(place, (0.0, env, ""))
        if began > asked and env == last_env:  # so any number of waiting agents cost one scan
            return last
        began, at = time.monotonic(), time.time()
        state = Scan(store, folder, place, env).run()
        rest = Extras(state.exclude, sorted(state.forced), state.modes)
        extras = msgspec.msgpack.encode(rest, order="sorted")
        taken = str(Snapshot(at, state.tree, blob_id(extras)))
        if not last.endswith(blob_id(extras)):
            store.keep([extras])
        with open(place / "timeline", "a") as file:
            file.write(f"\n{taken}")  # it begins a line, in case a crash cut the last short
        _latest[place] = began, env, taken
        return taken


def _compare(home: str, folder: str, before: str, after: str) -> list[Change]:
    store = Store(home)
    (at, old_tree, old_id), (_, new_tree, new_id) = Snapshot.parse(before), Snapshot.parse(after)
    changes = {change.path: change for change in differences(store.git, old_tree, new_tree)}
    old = extras_of(store, old_id)
    new = old if new_id == old_id else extras_of(store, new_id)
    paths = {path for path, _ in old.modes.items() ^ new.modes.items()} - changes.keys()
    for path, id in _ids(store, new_tree, paths).items():
        mode = git_mode(old.modes.get(path) or new.modes[path])
        changes[path] = Change(path, id, id, mode, mode)
    # A file that only came into view, or left it, was neither created nor deleted.
    created = [path for path, change in changes.items() if not change.before]
    same_rules = (old.exclude, old.forced) == (new.exclude, new.forced) and not any(
        os.path.basename(path) == ".gitignore" for path in changes
    )
    hidden = set() if same_rules else _ignored(store, old_tree, old.exclude, created)
    moved = {change.before for change in changes.values()}
    for path in created:
        found = status(Path(folder, as_path(path)))
        if found and found.st_ctime < at - CLOCK_SLACK_SECONDS and changes[path].after not in moved:
            hidden.add(as_path(path))
    return [
        replace(
            change,
            mode_before=old.modes.get(path, change.mode_before),
            mode_after=new.modes.get(path, change.mode_after),
        )
        for path, change in sorted(changes.items())
        if as_path(path) not in hidden and (change.after or not _is_file(folder, as_path(path)))
    ]


def extras_of(store: Store, id: str) -> Extras:
    return msgspec.msgpack.decode(store.git("cat-file", "blob", id), type=Extras)


def _ids(store: Store, tree: str, paths: set[str]) -> dict[str, str]:
    """The id of each of these paths that is a stored file in the tree."""
    if not paths:
        return {}
    asked = [path for path in paths if "\n" not in path]
    names = os.fsencode("".join(f"{tree}:{as_path(path)}\n" for path in asked))
    check = "--batch-check=%(objectname) %(objecttype)"
    lines = store.git.line("cat-file", check, stdin=names).split("\n")
    return {p: line[:40] for p, line in zip(asked, lines, strict=False) if line.endswith(" blob")}


def _ignored(store: Store, tree: str, exclude: bytes, paths: list[str]) -> set[str]:
    """Those of `paths` that were ignored when the tree was recorded."""
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    rules = _ids(store, tree, {str(folder / ".gitignore") for folder in folders})
    if not paths or not (rules or exclude):
        return set()
    with store.scratch() as scratch:
        (scratch / "exclude").write_bytes(exclude)
        (files := scratch / "files").mkdir()
        store.check_out(((id, as_path(path)) for path, id in rules.items()), files)
        git = Git(files, GIT_DIR=store.path, GIT_WORK_TREE=files)
        check = ("-c", f"core.excludesFile={scratch / 'exclude'}", "check-ignore", "--no-index")
        names = joined(f"./{as_path(path)}" for path in paths)  # a leading colon would be magic
        return {name[2:] for name in git.fields(*check, "-z", "--stdin", stdin=names, ok=(0, 1))}


def _is_file(folder: str, path: str) -> bool:
    found = status_inside(folder, path)
    return bool(found and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK))
