"""The repositories in a folder, read from their files."""

import os
import re
from collections.abc import Iterable

from tools.files.birth import born_ns
from tools.history.keeper.journal import Repository
from tools.history.names import as_path

LINKED = "linked"  # the identity of a repository that lies outside the folder
STASH = "refs/stash"  # each entry is `refs/stash/ID`, and its value is the id and its message

_HEAD = re.compile(r"((?:.*/)?\.git(?:/modules/(?:(?!/(?:logs|refs|worktrees)/).)+)?)/HEAD")
_REFS = re.compile(r"HEAD|packed-refs|refs/.*|logs/refs/stash")


def in_git(path: str) -> bool:
    """Whether it lies inside a git folder. A `.git` that is a file is an ordinary one."""
    return ".git/" in path and (path.startswith(".git/") or "/.git/" in path)


def affected(known: Iterable[str], paths: list[str]) -> set[str]:
    """The git folders whose refs may have changed with these paths."""
    found = {head[1] for path in paths if (head := _HEAD.fullmatch(path))}
    for folder in known:
        inside = (path[len(folder) + 1 :] for path in paths if path.startswith(f"{folder}/"))
        if any(name.startswith("objects/pack/") or _REFS.fullmatch(name) for name in inside):
            found.add(folder)
    return found


def identity(path: str) -> str | None:
    """None if there is no repository."""
    own, common = folders_of(path)
    if not (os.path.isdir(f"{common}/objects") and os.path.isfile(f"{own}/HEAD")):
        return None
    if own != path:
        return LINKED
    return f"{os.stat(f'{common}/objects').st_ino} {born_ns(f'{common}/objects')}"


def folders_of(path: str) -> tuple[str, str]:
    """Where HEAD and the index of the repository at `path` are, and where the rest is.

    In a linked worktree `.git` is a file, which names a record that names it in turn.
    """
    pointer = _text(path).removeprefix("gitdir: ").replace("\0", "")
    own = os.path.realpath(os.path.join(os.path.dirname(path), pointer))
    if pointer and os.path.realpath(os.path.join(own, _text(f"{own}/gitdir"))) == path:
        return own, os.path.dirname(os.path.dirname(own))
    return path, path


def read(path: str) -> Repository | None:
    if not (known_as := identity(path)):
        return None
    own, folder = folders_of(path)
    refs = {"HEAD": _text(f"{own}/HEAD")}
    for line in _text(f"{folder}/packed-refs").splitlines():
        id, _, name = line.partition(" ")
        if name.startswith("refs/"):
            refs[name] = id
    for parent, _, names in os.walk(f"{folder}/refs"):
        for file in (f"{parent}/{name}" for name in names if not name.endswith(".lock")):
            refs[file[len(folder) + 1 :].encode(errors="replace").decode()] = _text(file)
    refs.pop(STASH, None)
    for line in _text(f"{folder}/logs/{STASH}").splitlines():
        if len(words := line.split(" ", 2)) == 3:
            message = line.partition("\t")[2]
            refs[f"{STASH}/{words[1]}"] = f"{words[1]} {message}"
    return Repository(known_as, {name: value for name, value in refs.items() if value})


def _text(path: str) -> str:
    path = as_path(path)
    if not os.path.isfile(path) or os.path.islink(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read().strip()
