"""A file can leave a folder's snapshots though nobody wished to delete it. Everything blocks."""

import stat
from collections.abc import Iterable
from contextlib import suppress

from events.values import Change
from tools.files import atomic
from tools.files.paths import Place
from tools.files.secrets import is_secret_file
from tools.files.status import status_inside
from tools.git import layout
from tools.git.run import Git, GitError
from tools.history.names import as_path
from tools.history.worktrees import index
from tools.tool import ToolError


def only_hidden(folder: str, changes: Iterable[Change]) -> list[Change]:
    """The deletions of files that git began to ignore, or that a sparse checkout leaves out."""
    deletions = [change for change in changes if not change.after]
    skipped = _skipped(folder) if deletions else set()

    def is_hidden(path: str) -> bool:
        found = status_inside(folder, path)
        return not stat.S_ISDIR(found.st_mode) if found else path in skipped

    return [change for change in deletions if is_hidden(as_path(change.path))]


def made_secret(folder: str, deletions: list[Change], unlisted: list[str]) -> list[Change]:
    """Those of files that were renamed to a secret one, which stays in the worktree."""
    ids = set()
    for path in filter(is_secret_file, unlisted):
        with suppress(OSError, ToolError):
            if (version := atomic.read(Place(folder, path))).data:
                ids.add(version.id)
    return [change for change in deletions if change.before in ids]


def _skipped(folder: str) -> set[str]:
    """With no sparse checkout, git only skips files whose filter orq cannot run."""
    repository = layout.of(folder)
    if (repository.own / "info/sparse-checkout").exists():
        with suppress(GitError):  # the files matter here, whatever state its repository is in
            return index.listing(Git(folder, GIT_DIR=repository.own, GIT_WORK_TREE=folder)).skipped
    return set()
