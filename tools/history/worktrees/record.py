"""What orq knows about a worktree. It lies beside the folder, out of its agent's reach."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from events.home.files import replace_file
from events.values import Change
from tools.git.run import Git
from tools.history.store import Store
from tools.tool import ToolError

TRIAL = "trial"  # ends the name of a worktree that lasts for one check


class When(NamedTuple):
    """An event of the log."""

    at: float
    seq: int


class Delivery(msgspec.Struct):
    """An integration, written down before its first file so that a crash loses none of it."""

    commit: str
    changes: tuple[Change, ...] = ()
    job: str = ""
    previous: str = ""  # the commit delivered before; empty once this one is whole
    marked: tuple[str, ...] = ()  # files that got conflict markers
    skipped: tuple[str, ...] = ()  # files whose conflict no markers can show


class Record(msgspec.Struct):
    repository: str  # holds its snapshots: commits of the files byte for byte
    branch: str
    start: str  # the first snapshot
    bases: list[tuple[float, str]]  # since when each snapshot is what new work is measured from
    own: str = ""  # the worktree's own git folder, once all its files are there
    delivered: dict[str, Delivery] = {}  # by the folder that received it
    env: dict[str, str] | None = None  # where its latest sender's git settings are
    removed: bool = False  # by `orq gc`; its agent's next request makes it anew
    linked: bool = True  # made by version 0.1.0: a `git worktree`, whose branch is its snapshots
    origin: str = ""  # the user's repository, if there is one
    base: str = ""  # the commit there that it started from
    carried: str = ""  # a commit on `base`, of the uncommitted work that it started with
    withheld: list[str] = []  # paths of that work which no commit could hold
    filters: list[str] = []  # those that the user has set up, and orq cannot run
    copied: list[str] | None = None  # the dependencies; None until they have been looked for
    published: list[str] = []  # the last two commits that orq gave the user's branch
    off_branch: list[str] = []  # changed files that the branch lacks
    on_worker: list[str] = []  # ignored and secret files that its agent made in a clone
    seqs: dict[int, int] = {}  # by place in `bases`: the log's last event before it became one

    def had_base(self, place: int, then: When) -> bool:
        """Clocks can be set back, so they decide only for the bases of version 0.1.0."""
        if place in self.seqs:
            return self.seqs[place] < then.seq
        return self.bases[place][0] <= then.at

    @property
    def git(self) -> Git:
        return git_in(self.repository)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def sender(self) -> Mapping[str, str]:
        """A record that names none was made under the daemon's own rules, and keeps them."""
        return os.environ if self.env is None else self.env


def git_in(repository: str | Path) -> Git:
    return Git(repository, GIT_DIR=repository)


def resolve(git: Git, name: str) -> str:
    """Empty if there is no such commit."""
    return git.line("rev-parse", "-q", "--verify", f"{name}^{{commit}}", ok=(0, 1))


def exists(folder: str) -> bool:
    """Whether orq keeps this worktree, be it only its branch."""
    return file_of(folder).exists() and not read(folder).removed


def was_removed(folder: str) -> bool:
    return not os.path.isdir(folder) and file_of(folder).exists() and read(folder).removed


def folders(home: str | Path) -> list[str]:
    files = Path(home, "worktrees").resolve().glob("*.json")
    return [str(file.with_suffix("")) for file in files if not file.stem.endswith(f"-{TRIAL}")]


def is_worktree(home: str | Path, folder: str) -> bool:
    return Path(folder).parent == Path(home, "worktrees").resolve() and file_of(folder).exists()


def sender_env(store: Store, folder: str) -> Mapping[str, str]:
    """Whose ignore rules apply in a folder: for a worktree, those of its latest sender."""
    return read(folder).sender if is_worktree(store.home, folder) else os.environ


def store_of(folder: str) -> Store:
    return Store(Path(folder).parents[1])


@contextmanager
def opened(folder: str) -> Iterator[tuple[Store, Record]]:
    if was_removed(folder):
        raise ToolError(f"The worktree {folder} was removed, and has nothing more to integrate.")
    if not file_of(folder).exists() or not os.path.isdir(folder):
        raise ToolError(f"{folder} is not one of orq's worktrees, or it was removed.")
    store = store_of(folder)
    with store.locked(folder, "worktree"):
        yield store, read(folder)


def moved_deliveries(record: Record, old: str, new: str) -> dict[str, Delivery]:
    return {
        new + into.removeprefix(old) if old in (into, os.path.dirname(into)) else into: delivery
        for into, delivery in record.delivered.items()
    }


def file_of(folder: str | Path) -> Path:
    return Path(f"{folder}.json")


def read(folder: str | Path) -> Record:
    return msgspec.json.decode(file_of(folder).read_bytes(), type=Record)


def write(folder: str | Path, record: Record) -> None:
    replace_file(file_of(folder), msgspec.json.encode(record), sync=True)
