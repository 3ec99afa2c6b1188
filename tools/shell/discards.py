"""Git may discard changes unasked when they are all the agent's own, and kept for undo."""

import os
import re
import stat
from typing import NamedTuple

from msgspec.structs import replace

from events.blobs import blob_id
from events.values import Need
from tools.files.status import status_inside
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history import seed
from tools.history.keeper.files import MAX_FILE_BYTES
from tools.history.names import as_text
from tools.history.store import Store, listing
from tools.shell import parse
from tools.shell.words import Words
from tools.tool import Context

# The options with which each touches nothing but uncommitted changes. Paths may follow.
_OPTIONS = {
    "stash": r"(push )?(-[qku]+ |--(quiet|keep-index|include-untracked) |(-m|--message) \S+ )*",
    "reset": r"(-q )?--hard (-q )?(HEAD )?(-q )?$",
    "checkout": r"(-q )?(HEAD )?",
    "restore": r"(-[qSW]+ |--(quiet|staged|worktree|source=HEAD) )*",
    "clean": r"(-[fdq]+ |--(force|quiet) )*",
    "rm": r"(-[frq]+ |--(force|quiet) )*",
}
_MOVES_ELSEWHERE = {"cd", "pushd", "export", "declare", "source", "."}


class _Reach(NamedTuple):
    paths: Words  # none: everything
    tracked: bool
    untracked: bool


def unguard_own(needs: tuple[Need, ...], command: str, context: Context) -> tuple[Need, ...]:
    """Blocking. What loses only the agent's own work is a command like any other."""
    if not any(need.guard == "discard" for need in needs):
        return needs
    line = parse.parse(command)
    if line.unclear or any(_MOVES_ELSEWHERE.intersection(part.words[:1]) for part in line.parts):
        return needs
    own = {
        " ".join(part.typed)
        for part in line.parts
        if part.literal and part.typed == part.words and _is_own(part.words, context)
    }
    return tuple(
        replace(need, guard="") if need.guard == "discard" and need.subject in own else need
        for need in needs
    )


def _reach(words: Words) -> _Reach | None:
    if len(words) < 2 or words[0] != "git" or words[1] not in _OPTIONS:
        return None
    verb, arguments = words[1], words[2:]
    text = "".join(re.sub(r"\s|^$", "_", word) + " " for word in arguments)
    if not (options := re.match(_OPTIONS[verb], text)):
        return None
    paths = arguments[options[0].count(" ") :]
    if paths[:1] == ("--",):
        paths = paths[1:]
    elif any(path.startswith("-") for path in paths) or (
        verb == "stash" and paths and arguments[0] != "push"
    ):
        return None
    untracked = verb == "clean" or bool(re.search(r"(^| )(-\w*u|--include-unt)", options[0]))
    return _Reach(paths, tracked=verb != "clean", untracked=untracked)


def _is_own(words: Words, context: Context) -> bool:
    if not (reach := _reach(words)):
        return False
    try:
        return _holds_only_own(reach, context)
    except (GitError, OSError):
        return False


def _holds_only_own(reach: _Reach, context: Context) -> bool:
    folder, store, paths = context.folder, Store(context.home), ("--", *reach.paths)
    index = seed.index_of(store, folder)
    head = {p: id for _, id, p in listing(Git(folder, GIT_DIR=layout.of(folder).own), "HEAD")}
    # A word that names no tracked file may be a branch or a commit.
    named = ("--error-unmatch",) if reach.tracked else ()
    entries = index.fields("ls-files", "-z", "--stage", *named, *paths)
    staged = {entry.partition("\t")[2]: entry.split()[1] for entry in entries if entry[:2] != "16"}
    suspects: set[str] = set()
    if reach.tracked:
        suspects.update(index.fields("diff-files", "-z", "--name-only", seed.NO_SUBMODULES, *paths))
        suspects.update(path for path in staged if staged[path] != head.get(path))
        suspects.update(() if reach.paths else head.keys() - staged.keys())
    if reach.untracked:
        with store.scratch() as scratch:
            (exclude := scratch / "exclude").write_bytes(
                os.fsencode(seed.exclude_of(folder, context.env))
            )
            others = ("ls-files", "-z", "--others", "--exclude-standard", *paths)
            suspects.update(index.fields("-c", f"core.excludesFile={exclude}", *others))
    room = min(store.room(), MAX_FILE_BYTES)
    for path in suspects:
        found = status_inside(folder, path)
        room -= found.st_size if found else 0
        if room < 0 or (now := _version(f"{folder}/{path}", found)) is None:
            return False
        made = context.made.get(as_text(path)) or [now]
        if made[-1] != now or not {head.get(path, ""), staged.get(path, "")} <= set(made):
            return False
    return True


def _version(path: str, found: os.stat_result | None) -> str | None:
    """Empty if nothing is there, and None if it is no file."""
    if not found:
        return ""
    if stat.S_ISLNK(found.st_mode):
        return blob_id(os.fsencode(os.readlink(path)))
    if not stat.S_ISREG(found.st_mode):
        return None
    with open(path, "rb") as file:
        return blob_id(file.read())
