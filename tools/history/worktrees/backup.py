"""A worktree in a backup: its snapshots as trees of a store, and a worktree again from those."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import GitError
from tools.history.store import Store, copy_objects, listing
from tools.history.worktrees import branch, checkout, make, snapshot
from tools.history.worktrees.record import Record, git_in, moved_deliveries, read, store_of, write
from tools.history.worktrees.snapshot import File


class Packed(msgspec.Struct):
    """A worktree in a backup, where trees stand for its commits."""

    record: Record
    files: str


def pack(folder: str, into: Store, withheld: Callable[[Store, list[File]], set[str]]) -> bytes:
    """Copies all that `unpack` needs to another store, but for the paths that are `withheld`."""
    with store_of(folder).locked(folder, "worktree"):
        record = read(folder)
        if record.removed:
            return msgspec.json.encode(Packed(record, ""))
        return _pack(record, snapshot.present(store_of(folder), folder, record), into, withheld)


def pack_branch(repositories: list[str], branch: str, label: str, into: Store) -> bytes:
    """The same for a worktree of which only the branch is known. It may be gone too."""
    for repository in repositories:
        git, ref = git_in(repository), f"refs/heads/{branch}"
        with suppress(GitError):
            first = git.line("log", "-1", "--format=%H", f"--grep=^Start {label}$", ref, "--")
            start = first or git.line("merge-base", "HEAD", ref)  # a clean folder needed no commit
            record = Record(repository, branch, start, [(0.0, start)])
            return _pack(record, snapshot.tip(record), into, lambda *_: set())
    return msgspec.json.encode(Packed(Record("", branch, "", [], removed=True), ""))


def unpack(home: str | Path, old_folder: str, data: bytes) -> bool:
    """Makes the worktree under `home`, from that store. False if it had no files to bring.

    It has no branch in the user's repository, so the original may go on using that.
    """
    store, packed = Store(home), msgspec.json.decode(data, type=Packed)
    folder = str(Path(home, "worktrees", Path(old_folder).name).resolve())
    Path(folder).parent.mkdir(0o700, exist_ok=True)
    old = packed.record
    record = Record(folder + layout.SNAPSHOTS, old.branch, old.start, old.bases, linked=False)
    record.env, record.removed, record.seqs = old.env, old.removed, old.seqs
    record.delivered = moved_deliveries(old, os.path.dirname(old_folder), os.path.dirname(folder))
    if not record.removed:
        make.begin(store, folder, record)
        commits: dict[str, str] = {}
        tip = ""
        for tree in (*dict.fromkeys(_commits(record)), packed.files):
            copy_objects(store.git, record.git, tree, "--revs")
            tip = snapshot.of_tree(record, tree, tip, "Restore")
            commits.setdefault(tree, tip)
        record = _renamed(record, commits)
        record.git("update-ref", record.ref, tip)
        laid = checkout.snapshot(store, folder, record, store.tree([]), tip)
        branch.commit(folder, record, laid, "Restore")
        record.own = f"{folder}/.git"
    write(folder, record)
    return not record.removed


def _pack(
    record: Record, tip: str, into: Store, withheld: Callable[[Store, list[File]], set[str]]
) -> bytes:
    listings = {commit: listing(record.git, commit) for commit in {*_commits(record), tip}}
    files = [file for listed in listings.values() for file in listed if not is_secret_file(file[2])]
    left_out = withheld(into.seeing(Path(record.repository, "objects")), files)
    kept = {file for file in files if file[2] not in left_out}
    snapshot.fetch(into, record, (id for _, id, _ in kept))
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
