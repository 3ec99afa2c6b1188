"""The agent's index: what it lists, and staging files in it as git would, with no program run."""

import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tools.files.status import status_inside
from tools.git.run import Git, joined
from tools.history.names import git_mode
from tools.history.worktrees import lfs, repository
from tools.history.worktrees.record import Record

SUBMODULE = "160000"


class Listing(NamedTuple):
    files: dict[str, str]  # those that are checked out, with their ids
    submodules: list[str]
    skipped: set[str]  # outside a sparse checkout, or left alone for their filter


def listing(git: Git) -> Listing:
    found = Listing({}, [], set())
    for line in git.fields("ls-files", "-z", "-t", "--stage"):
        if line[0] == "S":
            found.skipped.add(line[52:])
        elif line[2:8] == SUBMODULE:
            found.submodules.append(line[52:])
        else:
            found.files[line[52:]] = line[9:49]
    return found


def filters(git: Git, record: Record, paths: Iterable[str]) -> dict[str, str]:
    """Of the paths that have one which the user has set up, its name."""
    if not record.filters:
        return {}
    fields = git.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name in record.filters}


def stage(folder: str, record: Record, paths: dict[str, bool]) -> list[str]:
    """Adds each path, or removes it if it maps to False. Returns those that no commit can hold."""
    if not paths:
        return []
    git = repository.converting(folder, record)
    listed, filtered = listing(git), filters(git, record, paths)
    nested = tuple(f"{path}/" for path in listed.submodules)
    added, entries, refused = [], [], []
    for path, wanted in sorted(paths.items()):
        found = status_inside(folder, path) if wanted else None
        if path.startswith(nested) or (found and path in listed.skipped):
            refused.append(path)
        elif not found or stat.S_ISDIR(found.st_mode):
            if path in listed.files or path in filtered:
                entries.append((0, "", path))
        elif path not in filtered or stat.S_ISLNK(found.st_mode):
            added.append(path)
        elif filtered[path] == "lfs":
            pointer = lfs.clean(Path(folder, path), [f"{folder}/.git"])
            id = git.line("hash-object", "-w", "--stdin", stdin=pointer)
            entries.append((git_mode(found.st_mode), id, path))
        else:
            refused.append(path)
    git.stage(entries)
    git("update-index", "--add", "--replace", "-z", "--stdin", stdin=joined(added))
    return refused
