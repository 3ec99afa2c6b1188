"""An isolated agent's worktree and branch, and how its work reaches another folder.

What orq knows about a worktree is in a record beside it, out of its agent's reach. Commits hold
the files byte for byte. The user's index, files and other branches are never touched.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec

from events.home.files import remove_tree, replace_file
from events.home.paths import Home
from events.values import Change
from tools.files.secrets import is_secret_file
from tools.files.status import status
from tools.git import layout
from tools.git.run import Git, GitError, joined, off_loop
from tools.history import merge
from tools.history.scan import Scan
from tools.history.store import Store, copy_objects, differences, listing
from tools.tool import ToolError

AMPLE_BYTES = 20 << 30  # free on the disk, above which no folder is measured first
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
    removed: bool = False  # by `orq gc`; its agent's next request makes it anew

    @property
    def git(self) -> Git:
        return _repository(self.repository)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"


class Packed(msgspec.Struct):
    """A worktree in a backup, where trees stand for its commits."""

    record: Record
    files: str


File = tuple[int, str, str]  # mode, id and path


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


def has_news(folder: str) -> bool:
    """Whether it, or its branch, holds a file that was neither integrated nor merged by hand."""
    with Store(Path(folder).parents[1]).locked(folder, "worktree"):
        record = _read(folder)
        tips = {_branch_tip(record), _present(folder, record)}
    last = record.bases[-1][1]
    unfinished = any(delivery.previous for delivery in record.delivered.values())
    return unfinished or any(
        differences(record.git, last, tip) and not _is_merged(record, tip) for tip in tips
    )


def uncommitted(folder: str) -> list[str]:
    """The ignored and secret files, which no integration brings. A folder ends in a slash."""
    record = _read(folder)
    if not os.path.isdir(folder):
        return []
    index = _index(Store(Path(folder).parents[1]), folder, record)
    return index.fields("ls-files", "-z", "--others", "--directory", "--no-empty-directory")


def exists(folder: str) -> bool:
    """Whether orq keeps this worktree, be it only its branch."""
    return _record_file(folder).exists() and not _read(folder).removed


def was_removed(folder: str) -> bool:
    return not os.path.isdir(folder) and _record_file(folder).exists() and _read(folder).removed


def remove(folder: str, *, for_good: bool = False) -> None:
    """Removes the files and the branch. A repeat finishes what a crash left."""
    store = Store(Path(folder).parents[1])
    if not _record_file(folder).exists():
        return
    with store.locked(folder, "worktree"):
        record = _read(folder)
        if not record.removed:
            _write(folder, msgspec.structs.replace(record, removed=True))
            with suppress(GitError):  # its repository is gone, or the user has the branch out
                shutil.rmtree(record.own, ignore_errors=True)
                record.git("branch", "--quiet", "-D", record.branch)
        remove_tree(Path(folder))
    remove_tree(store.about(folder, "commit"))
    if for_good:
        _record_file(folder).unlink()


def tidy_repositories(home: str | Path, *, expire: str) -> None:
    """Drops from the private repositories what only removed branches held."""
    for private in Path(home).glob("projects/*/repository.git"):
        _repository(str(private))("gc", "--quiet", f"--prune={expire}")


def delivered_versions(home: str | Path) -> set[str]:
    """What an integration that was cut short may still need from the store."""
    records = (_read(folder) for folder in folders(home))
    unfinished = (d for record in records for d in record.delivered.values() if d.previous)
    return {id for d in unfinished for change in d.changes for id in (change.before, change.after)}


def follow_project(home: str | Path, old: str, new: str) -> None:
    """Points the worktrees of a project that was moved to where it is now."""
    for folder in folders(home):
        record = _read(folder)
        moved = msgspec.structs.replace(record, delivered=_moved_keys(record, old, new))
        if record.repository.startswith(f"{old}/") and not record.removed:
            own = new + record.own.removeprefix(old)
            if os.path.isdir(own) and os.path.isdir(folder):
                replace_file(Path(folder, ".git"), os.fsencode(f"gitdir: {own}\n"))
            if os.path.isdir(own):
                moved.own, moved.repository = own, new + record.repository.removeprefix(old)
        if moved != record:
            _write(folder, moved)


def pack(folder: str, into: Store, withheld: Callable[[Store, list[File]], set[str]]) -> bytes:
    """Copies all that `unpack` needs to another store, but for the paths that are `withheld`."""
    with Store(Path(folder).parents[1]).locked(folder, "worktree"):
        record = _read(folder)
        if record.removed:
            return msgspec.json.encode(Packed(record, ""))
        return _pack(record, _present(folder, record), into, withheld)


def pack_branch(repositories: list[str], branch: str, label: str, into: Store) -> bytes:
    """The same for a worktree of which only the branch is known. It may be gone too."""
    for repository in repositories:
        git, ref = _repository(repository), f"refs/heads/{branch}"
        with suppress(GitError):
            first = git.line("log", "-1", "--format=%H", f"--grep=^Start {label}$", ref, "--")
            start = first or git.line("merge-base", "HEAD", ref)  # a clean folder needed no commit
            record = Record(repository, branch, start, [(0.0, start)])
            return _pack(record, _branch_tip(record), into, lambda *_: set())
    return msgspec.json.encode(Packed(Record("", branch, "", [], removed=True), ""))


def unpack(home: str | Path, old_folder: str, data: bytes) -> bool:
    """Makes the worktree under `home`, from that store. False if it had no files to bring.

    Its repository is a private one, so the original may go on using the user's.
    """
    store, packed = Store(home), msgspec.json.decode(data, type=Packed)
    folder = Path(home, "worktrees", Path(old_folder).name).resolve()
    folder.parent.mkdir(0o700, exist_ok=True)
    record = packed.record
    record.repository, record.own = _private(str(home), "restored"), ""
    record.delivered = _moved_keys(record, os.path.dirname(old_folder), str(folder.parent))
    if not record.removed:
        commits: dict[str, str] = {}
        for tree in (*dict.fromkeys(_commits(record)), packed.files):
            copy_objects(store.git, record.git, tree, "--revs")
            parent = ("-p", [*commits.values()][-1]) if commits else ()
            commits[tree] = record.git.line("commit-tree", tree, *parent, stdin=b"Restore")
        record = _renamed(record, commits)
        tip = commits[packed.files]
        record.git("update-ref", record.ref, tip)
        _check_out(store, folder, record, tip)
    _write(folder, record)
    return not record.removed


def _pack(
    record: Record, tip: str, into: Store, withheld: Callable[[Store, list[File]], set[str]]
) -> bytes:
    listings = {commit: listing(record.git, commit) for commit in {*_commits(record), tip}}
    files = [file for listed in listings.values() for file in listed if not is_secret_file(file[2])]
    left_out = withheld(into.seeing(Path(record.repository, "objects")), files)
    kept = {file for file in files if file[2] not in left_out}
    _fetch(into, record, (id for _, id, _ in kept))
    trees = {commit: into.tree(kept.intersection(listed)) for commit, listed in listings.items()}
    return msgspec.json.encode(Packed(_renamed(record, trees), trees[tip]))


def _commits(record: Record) -> list[str]:
    deliveries = (id for d in record.delivered.values() for id in (d.previous, d.commit) if id)
    return [record.start, *(id for _, id in record.bases), *deliveries]


def _renamed(record: Record, ids: dict[str, str]) -> Record:
    replace = msgspec.structs.replace
    delivered = {
        into: replace(d, commit=ids[d.commit], previous=ids.get(d.previous, ""))
        for into, d in record.delivered.items()
    }
    bases = [(at, ids[id]) for at, id in record.bases]
    return replace(record, start=ids[record.start], bases=bases, delivered=delivered)


def _moved_keys(record: Record, old: str, new: str) -> dict[str, Delivery]:
    return {
        new + into.removeprefix(old) if old in (into, os.path.dirname(into)) else into: delivery
        for into, delivery in record.delivered.items()
    }


def _branch_tip(record: Record) -> str:
    """The user may have deleted the branch."""
    return record.git.line("rev-parse", "-q", "--verify", record.ref, ok=(0, 1)) or record.start


def _present(folder: str, record: Record) -> str:
    """A commit of the files as they are, which no branch gets."""
    tip = _branch_tip(record)
    if not os.path.isdir(folder):
        return tip
    store = Store(Path(folder).parents[1])
    return _commit(store, folder, _sender_of(record), record.repository, tip, "Preview")


def _is_merged(record: Record, commit: str) -> bool:
    others = (f"--exclude={record.branch}", "--exclude=orq/*", "--exclude=orq-*", "--branches")
    return not record.git.line("rev-list", "-1", commit, "--not", *others)


def folders(home: str | Path) -> list[str]:
    return [str(file.with_suffix("")) for file in Path(home, "worktrees").resolve().glob("*.json")]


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
        copy_objects(record.git, store.git, "\n".join(absent))


def _create(
    home: str, source: str, name: str, env: Mapping[str, str], tree: str = "", at: float = 0.0
) -> Worktree:
    store = Store(home)
    label = re.sub(r"[^\w-]", "-", name)
    folder = Path(home, "worktrees", label).resolve()
    folder.parent.mkdir(0o700, exist_ok=True)
    with store.locked(folder, "worktree"):
        if not exists(str(folder)):
            remove_tree(folder)
            _check_room(store, source, tree)
            repository, head = _repository_of(home, source)
            start = _commit(store, source, env, repository, head, f"Start {label}", tree)
            bases = _read(source).bases if tree and _is_worktree(home, source) else [(0.0, start)]
            base = max(base for base in bases if base[0] <= at)[1]
            branch, variables = _free_branch(repository, label), layout.user_variables(env)
            _write(folder, Record(repository, branch, start, [(0, base)], env=variables))
        record = _read(folder)
        if not record.own:
            _check_out(store, folder, record, record.start)
            _write(folder, record)
    return Worktree(str(folder), record.branch)


def _check_room(store: Store, source: str, tree: str) -> None:
    """The files go into a commit, and then into the new folder."""
    free = min(shutil.disk_usage(path).free for path in (store.home, source) if os.path.isdir(path))
    if free > AMPLE_BYTES:
        return
    if tree:
        needed = sum(store.sizes(id for _, id, _ in listing(store.git, tree)).values())
    else:
        git = Git(source, GIT_DIR=store.path, GIT_WORK_TREE=source)
        paths = git.fields("ls-files", "-z", "--others", "--exclude-standard")
        needed = sum(found.st_size for path in paths if (found := status(Path(source, path))))
    if 3 * needed > free:
        raise ToolError(
            f"The disk has no room for a worktree of {needed / 1e6:,.0f} MB: {free / 1e6:,.0f} MB "
            "are free. `orq gc` may make some."
        )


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
        return record.repository, _branch_tip(record)
    found = layout.of(folder)
    if not found.exists or _has_filters(folder, found):
        return _private(home, folder), ""
    git = _repository(str(found.own))
    if git.line("rev-parse", "--show-object-format") != "sha1":
        raise ToolError(f"{folder} is a SHA-256 repository, where orq cannot make a worktree.")
    return str(found.common), git.line("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1))


def _private(home: str, project: str) -> str:
    private = Home(home).of_project(project) / "repository.git"
    with Store(home).locked(private, "repository"):
        Git(home)("init", "--quiet", "--bare", "--template=", private)
    return str(private)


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
            copy_objects(store.git, git, tree, "--revs")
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


def _check_out(store: Store, folder: Path, record: Record, commit: str) -> None:
    """Makes the worktree from nothing, whatever a crash left of it."""
    git = record.git
    shutil.rmtree(folder, ignore_errors=True)
    with store.locked(record.repository, "repository"):  # git trips over a half-made worktree
        if git.line("rev-parse", "-q", "--verify", record.ref, ok=(0, 1)) != commit:
            git("update-ref", record.ref, commit, "")
        add = ("worktree", "add", "--quiet", "--force", "--force", "--no-checkout")
        git(*add, folder, record.branch)
    record.own = str(layout.of(folder).own)
    index = _reset_index(store, str(folder), record, commit)
    # By name: before git 2.36, `--all` would write the secret files that the index skips.
    wanted = (path for path in index.fields("ls-files", "-z") if not is_secret_file(path))
    index("checkout-index", "--index", "-z", "--stdin", stdin=joined(wanted))


def _index(store: Store, folder: str, record: Record) -> Git:
    return Git(
        folder,
        GIT_DIR=store.path,
        GIT_WORK_TREE=folder,
        GIT_INDEX_FILE=Path(record.own, "index"),
        GIT_OBJECT_DIRECTORY=Path(record.repository, "objects"),
    )


def _reset_index(store: Store, folder: str, record: Record, commit: str) -> Git:
    """Sets the worktree's own index to `commit`, so that `git status` in it tells the truth."""
    index = _index(store, folder, record)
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
    if was_removed(folder):
        raise ToolError(f"The worktree {folder} was removed, and has nothing more to integrate.")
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
