"""The one way to run git: a clean environment, a fixed identity, and no program that config names.

A sandboxed command may have written a repository's config or attributes, so files are only ever
read or written through orq's own store (`tools.history.store`), whose config is orq's.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import IO, ParamSpec, TypeVar

from events.home.listing import matching
from tools.tool import ToolError

OLDEST_GIT = (2, 29)  # for `fetch --no-write-fetch-head`
MAX_GIT_SECONDS = 600
MAX_THREADS = 64  # most of them only wait for git or for a folder's lock

_ENV = {
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",  # not even a partial clone's lazy fetch
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{who}_NAME": "orq" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "orq@localhost" for who in ("AUTHOR", "COMMITTER")},
}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "safe.directory=*",  # who owns a repository matters only if its programs run
)
_DISK_FULL = re.compile("No space left|Out of diskspace|quota exceeded")
_OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
# Its own, so that a long first snapshot holds up no file tool.
_threads = ThreadPoolExecutor(MAX_THREADS, "git")

P = ParamSpec("P")
T = TypeVar("T")


class GitError(ToolError):
    """Git is missing, or it failed."""

    def __init__(self, message: str, *, cause: str | None = None) -> None:
        super().__init__(message if cause is None else f"{message}: {cause}")
        self.cause = message if cause is None else cause  # without orq's own words, if any


class Git:
    """Git in one folder, with some variables set. A call blocks: make it inside `off_loop`."""

    def __init__(self, folder: str | Path, **env: str | Path | None) -> None:
        self.folder = Path(folder)
        self.env: Mapping[str, str | Path | None] = env  # None unsets one
        self.options: tuple[str, ...] = ()

    def having(self, **env: str | Path) -> "Git":
        git = Git(self.folder, **{**self.env, **env})
        git.options = self.options
        return git

    def given(self, *options: str) -> "Git":
        """The same, with options that come before each command."""
        git = self.having()
        git.options += options
        return git

    def __call__(
        self, *arguments: str | Path, stdin: bytes | IO[bytes] = b"", ok: tuple[int, ...] = (0,)
    ) -> bytes:
        path = _search_path()
        env = {"PATH": path, **_ENV, **self.env}
        try:
            done = subprocess.run(
                (program(path), *_OPTIONS, *self.options, *arguments),
                cwd=self.folder,
                env={name: value for name, value in env.items() if value is not None},
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                capture_output=True,
                timeout=MAX_GIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git could not run in {self.folder}", cause=str(error)) from error
        if done.returncode not in ok:
            cause = done.stderr.decode(errors="replace").strip()
            if _DISK_FULL.search(cause):
                self._remove_drafts()
            raise GitError(f"git failed in {self.folder}", cause=cause)
        return done.stdout

    def _remove_drafts(self) -> None:
        """Git leaves the object that it could not finish, and that has the last of the room."""
        named = self.env.get("GIT_OBJECT_DIRECTORY")
        objects = Path(named) if named else Path(self.env.get("GIT_DIR") or os.devnull, "objects")
        for draft in drafts_in(objects):
            draft.unlink(missing_ok=True)

    def line(self, *arguments: str | Path, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).split("\0")[:-1]

    def bodies(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each object's id and content, all read at once. None may be missing."""
        data, end = self("cat-file", "--batch", stdin=one_per_line(ids)), 0
        while end < len(data):
            start = data.index(b"\n", end) + 1
            id, _, size = data[end:start].split()
            end = start + int(size) + 1
            yield id.decode(), data[start : end - 1]

    def tree_of(self, commit: str) -> str:
        return self.line("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parent: str, message: str) -> str:
        """A commit that no ref gets. `parent` may be empty."""
        text = message.replace("\0", "").encode(errors="replace")
        return self.line("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=text)

    def stage(self, entries: Iterable[tuple[int, str, str]]) -> None:
        """Sets (mode, id, path) entries in the index. An empty id removes the path."""
        if lines := [f"{mode if id else 0:o} {id or '0' * 40}\t{p}" for mode, id, p in entries]:
            self("update-index", "--replace", "-z", "--index-info", stdin=joined(lines))


@cache
def program(search_path: str) -> str:
    """Blocking, until it has found a git that is new enough."""
    needed = f"git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later"
    if not (git := shutil.which("git", path=search_path)):
        raise GitError(f"git is not on PATH. Undo, forks and worktrees need {needed}.")
    said = subprocess.run([git, "version"], capture_output=True, text=True, env=_ENV).stdout
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        raise GitError(f"{git} says {said.strip()!r}. Undo, forks and worktrees need {needed}.")
    return git


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs blocking git and file work. Once begun it finishes, even if the caller is cancelled."""
    try:
        return await asyncio.wrap_future(_threads.submit(partial(work, *args, **kwargs)))
    except OSError as error:
        raise ToolError(str(error)) from error


def drafts_in(objects: Path) -> list[Path]:
    """The objects and packs that a git is writing, or could not finish."""
    return matching(objects, "*/tmp_*")


def joined(fields: Iterable[str]) -> bytes:
    """The input of a command that was given `-z`."""
    return os.fsencode("".join(f"{field}\0" for field in fields))


def one_per_line(names: Iterable[str]) -> bytes:
    """The input of a command that reads the names of objects."""
    return "".join(f"{name}\n" for name in names).encode()


def _search_path() -> str:
    # A relative entry would find a `git` in the project.
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
