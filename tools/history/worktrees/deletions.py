"""A file can leave a folder's snapshots though nobody wished to delete it. Everything blocks."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from events.blobs import blob_id
from events.values import Change
from tools.files.birth import born_ns
from tools.files.status import status, status_inside
from tools.git import layout
from tools.git.run import Git, GitError, one_per_line
from tools.history.keeper import remade
from tools.history.names import as_path
from tools.history.worktrees import index


def only_hidden(folder: str, changes: Iterable[Change]) -> list[Change]:
    """The deletions of files that git began to ignore, or that a sparse checkout leaves out."""
    deletions = [change for change in changes if not change.after]
    skipped = _skipped(folder) if deletions else set()

    def is_hidden(path: str) -> bool:
        found = status_inside(folder, path)
        return not stat.S_ISDIR(found.st_mode) if found else path in skipped

    return [change for change in deletions if is_hidden(as_path(change.path))]


def only_moved(git: Git, folder: str, changes: list[Change], unlisted: list[str]) -> list[Change]:
    """The deletions of files that are now at an ignored or secret path, which goes nowhere.

    `git` has the deleted versions. In `unlisted`, a folder ends in a slash.
    """
    present = {change.after for change in changes}
    deletions = [c for c in changes if not c.after and c.before not in present]
    if not (deletions and unlisted):
        return []
    ids = one_per_line(change.before for change in deletions)
    sizes = set(git.line("cat-file", "--batch-check=%(objectsize)", stdin=ids).split()) - {"0"}
    names, contents = set(), set()
    for path in unlisted:
        for file, was_moved in _files_in(folder, path):
            if was_moved:  # it may have been edited too
                names.add(os.path.basename(file))
            found = status(f"{folder}/{file}")
            if found and stat.S_ISREG(found.st_mode) and str(found.st_size) in sizes:
                with suppress(OSError):
                    contents.add(blob_id(Path(folder, file).read_bytes()))
    return [c for c in deletions if c.before in contents or Path(as_path(c.path)).name in names]


def _files_in(folder: str, path: str) -> Iterator[tuple[str, bool]]:
    """Those that no tool made, and whether each is older than the folder and so was moved in."""
    if not path.endswith("/"):
        yield path, False
        return
    top = path.removesuffix("/")
    made_ns, is_build = born_ns(f"{folder}/{top}"), False
    for parent, folders, files in os.walk(f"{folder}/{top}"):
        inner, names = parent[len(folder) + 1 :], {*folders, *files}
        if inner == top:
            is_build = os.path.basename(top) in remade.NAMES or not names.isdisjoint(remade.MARKERS)
        if inner.endswith("/.git") or remade.area_of(inner, names, f"{inner}/-")[1] != "build":
            folders.clear()  # dependencies or a cache
            continue
        for name in files:
            born = born_ns(f"{parent}/{name}")
            was_moved = bool(born and made_ns and born < made_ns)
            if was_moved or not is_build:  # a build has copies of the source
                yield f"{inner}/{name}", was_moved


def _skipped(folder: str) -> set[str]:
    """With no sparse checkout, git only skips files whose filter orq cannot run."""
    repository = layout.of(folder)
    if (repository.own / "info/sparse-checkout").exists():
        with suppress(GitError):  # the files matter here, whatever state its repository is in
            return index.listing(Git(folder, GIT_DIR=repository.own, GIT_WORK_TREE=folder)).skipped
    return set()
