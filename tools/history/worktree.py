"""An isolated agent's worktree and branch, and how its work reaches another folder.

What orq knows about a worktree is in a record beside it, out of its agent's reach. Commits hold
the files byte for byte. The user's index, files and other branches are never touched.
"""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import msgspec

from events.home.files import replace_file
from events.home.paths import Home
from events.values import Change
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import Git, joined, off_loop
from tools.history import merge
from tools.history.scan import Scan
from tools.history.store import Store, differences, listing
from tools.tool import ToolError

_FILTER = re.compile(rb"^(?!\s*#).*\sfilter=", re.MULTILINE)


class Worktree(msgspec.Struct, frozen=True):
    folder: str
    branch: str


class Integration(msgspec.Struct, frozen=True):
    changes: tuple[Change, ...]
    diff: str  # not masked


class Delivery(msgspec.Struct):
    """An integration, written down before its first file so that a crash loses none of it."""

    commit: str
    changes: tuple[Change, ...] = ()
    job: str = ""
    previous: str = ""  # the commit delivered before; empty once this one is whole


class Record(msgspec.Struct):
    repository: str
    branch: str
    start: str  # the commit of the source's files
    bases: list[tuple[float, str]]  # since when each commit is what new work is measured from
    own: str = ""  # the worktree's own git folder, once all its files are there
    delivered: dict[str, Delivery] = {}  # by the folder that received it
    env: dict[str, str] | None = None  # where its latest sender's git settings are

    @property
    def git(self) -> Git:
        return _repository(self.repository)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"


async def create(home: str, source_folder: str, name: str, env: Mapping[str, str]) -> Worktree:
    """Starts from the source's files as they are. The same `name` gives the same worktree."""
    return await off_loop(_create, home, source_folder, name, env)


async def fork(
    home: str, source_folder: str, name: str, env: Mapping[str, str], tree: str, at: float
) -> Worktree:
    """Starts from `tree` of the store: the source's files at the time `at`.

    If the source is a worktree, what it had not delivered by then is this one's to deliver.
    """
    return await off_loop(_create, home, source_folder, name, env, tree, at)


def first_files(store: Store, folder: str) -> list[tuple[int, str, str]]:
    """The files that a worktree began with, copied to the store. It need not exist any more."""
    if not _is_worktree(str(store.home), folder):
        raise ToolError(f"The files of {folder} cannot be read, so nothing was changed.")
    record = _read(folder)
    files = [file for file in listing(record.git, record.start) if not is_secret_file(file[2])]
    _fetch(store, record, (id for _, id, _ in files))
    return files


async def save(folder: str, message: str, env: Mapping[str, str] | None = None) -> str:
    """Commits a worktree's files to its branch, if they changed. Returns the branch's commit.

    `env` is the sender's. With none, the ignore rules of the last one still apply.
    """

    def work() -> str:
        with _opened(folder) as (store, record):
            if env is not None and record.env != layout.user_variables(env):
                record.env = layout.user_variables(env)
                _write(folder, record)
            return _save(store, folder, record, message)

    return await off_loop(work)


async def plan_integration(colleague_folder: str, into_folder: str) -> Integration:
    """What `integrate` would do now. Raises `merge.Conflict` as it would."""

    def work() -> Integration:
        with _opened(colleague_folder) as (store, record):
            head = record.git.line("rev-parse", "--verify", record.ref)
            env = _sender_of(record)
            commit = _commit(store, colleague_folder, env, record.repository, head, "Preview")
            changes = merge.plan(store, into_folder, _news(store, record, into_folder, commit))
            return Integration(changes, merge.diff(store, changes))

    return await off_loop(work)


async def integrate(colleague_folder: str, into_folder: str, job: str = "") -> tuple[Change, ...]:
    """Brings what is new since the last time. A repeat with the same `job` returns the same."""
    return await off_loop(_integrate, colleague_folder, into_folder, job)


def _integrate(folder: str, into: str, job: str) -> tuple[Change, ...]:
    with _opened(folder) as (store, record):
        last = record.delivered.get(into, Delivery(record.bases[0][1]))
        if job and job == last.job and not last.previous:
            return last.changes
        if last.previous:
            merge.recover(into, last.changes)
        commit = _save(store, folder, record, "Save the work to integrate")
        news = _news(store, record, into, commit)
        changes = merge.plan(store, into, news)
        # After a crash, the files that had landed are part of this integration too.
        landed = {c.path: c for c in last.changes if last.previous}
        for change in changes:
            first = landed.get(change.path, change)
            landed[change.path] = msgspec.structs.replace(
                change, before=first.before, mode_before=first.mode_before
            )
        whole = tuple(landed.values())
        record.delivered[into] = Delivery(commit, whole, job, last.previous or last.commit)
        _write(folder, record)
        try:
            merge.apply(store, into, changes)
        except merge.Conflict:
            record.delivered[into] = last
            raise
        else:
            record.delivered[into].previous = ""
            record.bases.append((time.time(), commit))
        finally:
            _write(folder, record)
        return whole


def _news(store: Store, record: Record, into: str, commit: str) -> list[Change]:
    """What `into` has not received up to `commit`, with its versions copied to the store."""
    last = record.delivered.get(into, Delivery(record.bases[0][1]))
    changes = [
        c for c in differences(record.git, last.commit, commit) if not is_secret_file(c.path)
    ]
    _fetch(store, record, (id for change in changes for id in (change.before, change.after)))
    return [*last.changes, *changes] if last.previous else changes


def _fetch(store: Store, record: Record, ids: Iterable[str]) -> None:
    if absent := store.missing(ids):
        _copy(record.git, store.git, "\n".join(absent), store)


def _create(
    home: str, source: str, name: str, env: Mapping[str, str], tree: str = "", at: float = 0.0
) -> Worktree:
    store = Store(home)
    label = re.sub(r"[^\w-]", "-", name)
    folder = Path(home, "worktrees", label).resolve()
    folder.parent.mkdir(0o700, exist_ok=True)
    with store.locked(folder, "worktree"):
        if not _record_file(folder).exists():
            repository, head = _repository_of(home, source)
            start = _commit(store, source, env, repository, head, f"Start {label}", tree)
            bases = _read(source).bases if tree and _is_worktree(home, source) else [(0.0, start)]
            base = max(base for base in bases if base[0] <= at)[1]
            branch, variables = _free_branch(repository, label), layout.user_variables(env)
            _write(folder, Record(repository, branch, start, [(0, base)], env=variables))
        record = _read(folder)
        if not record.own:
            _check_out(store, folder, record)
            _write(folder, record)
    return Worktree(str(folder), record.branch)


def sender_env(store: Store, folder: str) -> Mapping[str, str]:
    """Whose ignore rules apply in a folder: for a worktree, those of its latest sender."""
    return _sender_of(_read(folder)) if _is_worktree(str(store.home), folder) else os.environ


def _sender_of(record: Record) -> Mapping[str, str]:
    """A record that names none was made under the daemon's own rules, and keeps them."""
    return os.environ if record.env is None else record.env


def _repository(path: str) -> Git:
    return Git(path, GIT_DIR=path)


def _repository_of(home: str, folder: str) -> tuple[str, str]:
    """Where the folder's commits go, and its present commit if it has one."""
    if _is_worktree(home, folder):
        record = _read(folder)
        head = record.git.line("rev-parse", "--quiet", "--verify", record.ref, ok=(0, 1))
        return record.repository, head or record.start  # the user may have deleted the branch
    found = layout.of(folder)
    if not found.exists or _has_filters(folder, found):
        private = Home(home).of_project(folder) / "repository.git"
        with Store(home).locked(private, "repository"):
            Git(folder)("init", "--quiet", "--bare", "--template=", private)
        return str(private), ""
    git = _repository(str(found.own))
    if git.line("rev-parse", "--show-object-format") != "sha1":
        raise ToolError(f"{folder} is a SHA-256 repository, where orq cannot make a worktree.")
    return str(found.common), git.line("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1))


def _has_filters(folder: str, found: layout.Layout) -> bool:
    """No filter runs here, so a branch of that repository would hold what git-crypt hides."""
    users = Git(folder, GIT_DIR=found.own, GIT_WORK_TREE=folder)
    names = users.fields("ls-files", "-z", "--", ":(glob)**/.gitattributes", ok=(0, 128))
    files = [found.attributes, *(Path(folder, n) for n in {".gitattributes", *names})]
    return any(_FILTER.search(file.read_bytes()) for file in files if file.is_file())


def _free_branch(repository: str, label: str) -> str:
    refs = (
        _repository(repository).line("for-each-ref", "--format=%(refname)/", "refs/heads").lower()
    )
    # Git cannot keep `orq/Ana` beside a branch `orq`, or `orq/Ana/x`.
    stem = f"orq-{label}" if "refs/heads/orq/" in refs.split() else f"orq/{label}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if f"refs/heads/{name.lower()}/" not in refs)


def _commit(
    store: Store,
    folder: str,
    env: Mapping[str, str],
    repository: str,
    parent: str,
    message: str,
    tree: str = "",
) -> str:
    """A commit of the folder's files, or of the store's `tree`; `parent` itself if it has them."""
    git = _repository(repository)
    objects = Path(repository, "objects")
    with store.locked(folder, "commit") as place, store.scratch() as scratch:
        if tree:
            _copy(store.git, git, tree, store, "--revs")
        else:
            tree = Scan(store, folder, place, env, objects).run().tree
        # Merging the branch by hand must not delete the secret files that the repository tracks.
        if secret := [entry for entry in listing(git, parent) if is_secret_file(entry[2])]:
            index = store.git.having(GIT_OBJECT_DIRECTORY=objects, GIT_INDEX_FILE=scratch / "index")
            index("read-tree", tree)
            index.stage(secret)
            tree = index.line("write-tree")
    if parent and tree == git.line("rev-parse", f"{parent}^{{tree}}"):
        return parent
    text = message.replace("\0", "").encode(errors="replace")
    return git.line("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=text)


def _copy(source: Git, target: Git, names: str, store: Store, *options: str) -> None:
    with store.scratch() as scratch:
        asked = f"{names}\n".encode()
        pack = source.line("pack-objects", "-q", "--window=0", *options, scratch / "p", stdin=asked)
        with open(scratch / f"p-{pack}.pack", "rb") as stream:
            target("index-pack", "--stdin", stdin=stream)


def _check_out(store: Store, folder: Path, record: Record) -> None:
    """Makes the worktree from nothing, whatever a crash left of it."""
    git = record.git
    shutil.rmtree(folder, ignore_errors=True)
    with store.locked(record.repository, "repository"):  # git trips over a half-made worktree
        if git.line("rev-parse", "-q", "--verify", record.ref, ok=(0, 1)) != record.start:
            git("update-ref", record.ref, record.start, "")
        add = ("worktree", "add", "--quiet", "--force", "--force", "--no-checkout")
        git(*add, folder, record.branch)
    record.own = str(layout.of(folder).own)
    index = _reset_index(store, str(folder), record, record.start)
    # By name: before git 2.36, `--all` would write the secret files that the index skips.
    wanted = (path for path in index.fields("ls-files", "-z") if not is_secret_file(path))
    index("checkout-index", "--index", "-z", "--stdin", stdin=joined(wanted))


def _reset_index(store: Store, folder: str, record: Record, commit: str) -> Git:
    """Sets the worktree's own index to `commit`, so that `git status` in it tells the truth."""
    index = Git(
        folder,
        GIT_DIR=store.path,
        GIT_WORK_TREE=folder,
        GIT_INDEX_FILE=Path(record.own, "index"),
        GIT_OBJECT_DIRECTORY=Path(record.repository, "objects"),
    )
    Path(record.own, "index.lock").unlink(missing_ok=True)  # only a crash leaves one
    index("read-tree", "--reset", commit)
    if secret := list(filter(is_secret_file, index.fields("ls-files", "-z"))):
        index("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(secret))
    return index


def _save(store: Store, folder: str, record: Record, message: str) -> str:
    head = record.git.line("rev-parse", "--verify", record.ref)
    commit = _commit(store, folder, _sender_of(record), record.repository, head, message)
    if commit != head:
        _reset_index(store, folder, record, commit)
        record.git("update-ref", record.ref, commit, head)
    return commit


@contextmanager
def _opened(folder: str) -> Iterator[tuple[Store, Record]]:
    if not _record_file(folder).exists() or not os.path.isdir(folder):
        raise ToolError(f"{folder} is not one of orq's worktrees, or it was removed.")
    store = Store(Path(folder).parents[1])
    with store.locked(folder, "worktree"):
        yield store, _read(folder)


def _is_worktree(home: str, folder: str) -> bool:
    return (
        Path(folder).parent == Path(home, "worktrees").resolve() and _record_file(folder).exists()
    )


def _record_file(folder: str | Path) -> Path:
    return Path(f"{folder}.json")


def _read(folder: str | Path) -> Record:
    return msgspec.json.decode(_record_file(folder).read_bytes(), type=Record)


def _write(folder: str | Path, record: Record) -> None:
    replace_file(_record_file(folder), msgspec.json.encode(record), sync=True)
