"""The repositories in a folder, read from their files."""

import os
import re
from collections.abc import Iterable

from tools.history.keeper.birth import born_ns
from tools.history.keeper.journal import Repository
from tools.history.names import as_path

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


def identity(folder: str) -> str | None:
    """None if the folder is no repository."""
    objects = f"{folder}/objects"
    if not (os.path.isdir(objects) and os.path.isfile(f"{folder}/HEAD")):
        return None
    return f"{os.stat(objects).st_ino} {born_ns(objects)}"


def read(folder: str) -> Repository | None:
    if not (known_as := identity(folder)):
        return None
    refs = {"HEAD": _text(f"{folder}/HEAD")}
    for line in _text(f"{folder}/packed-refs").splitlines():
        id, _, name = line.partition(" ")
        if name.startswith("refs/"):
            refs[name] = id
    for parent, _, names in os.walk(f"{folder}/refs"):
        for path in (f"{parent}/{name}" for name in names if not name.endswith(".lock")):
            refs[path[len(folder) + 1 :].encode(errors="replace").decode()] = _text(path)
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
