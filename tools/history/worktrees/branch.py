"""A worktree's branch in the user's repository: the agent's commits, and nothing of the user's.

A worktree that starts with uncommitted work holds it in a commit of its own. On their way to the
user's repository, all commits have that work taken out again.
"""

import os
import re
from functools import partial
from itertools import count
from pathlib import Path

from events.blobs import blob_id
from events.values import Change
from tools.files.secrets import is_secret_file
from tools.git.run import Git, GitError
from tools.history import copies
from tools.history.names import LINK, as_path
from tools.history.store import Store, differences, keep_files, reading
from tools.history.text_merges import Sides, TextMerges
from tools.history.worktrees import index, lfs, repository
from tools.history.worktrees.record import Record, git_in, resolve, write

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
CARRIED = "Uncommitted work that this worktree started with, which the user's branch leaves out"
PINS = "refs/orq"  # keep what a worktree borrows from the user's `git gc`
UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_KEPT_HEADERS = re.compile(rb"^(?:author|committer|encoding) .*\n", re.MULTILINE)


def free_name(origin: str, label: str) -> str:
    if not origin:
        return f"orq/{label}"
    refs = git_in(origin).line("for-each-ref", "--format=%(refname)/", "refs/heads").lower()
    # Git cannot keep `orq/Ana` beside a branch `orq`, or `orq/Ana/x`.
    stem = f"orq-{label}" if "refs/heads/orq/" in refs.split() else f"orq/{label}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if f"refs/heads/{name.lower()}/" not in refs)


def commit(folder: str, record: Record, paths: dict[str, bool], message: str) -> list[str]:
    """Commits these paths in the agent's repository. Returns those that no commit can hold."""
    git = repository.agents(folder, record)
    if any(Path(folder, ".git", name).exists() for name in UNFINISHED):
        raise GitError("A rebase or merge is unfinished in the worktree, so its branch is behind.")
    refused = index.stage(folder, record, paths)
    head, tree = resolve(git, "HEAD"), repository.converting(folder, record).line("write-tree")
    if not head or tree != git.tree_of(head):
        git("update-ref", "HEAD", git.commit(tree, head, message), head)
    return refused


def publish(store: Store, folder: str, record: Record, refused: list[str]) -> str:
    """Moves the user's branch to where the agent is. Returns its commit."""
    head = resolve(repository.agents(folder, record), "HEAD")
    if not record.published:  # there is no such branch
        return head
    agents_objects = Path(folder, ".git/objects")
    users, git = git_in(record.origin), reading(record.git, agents_objects)
    wider = store.seeing(Path(record.repository, "objects"), agents_objects)
    merges = TextMerges(wider, partial(keep_files, git))
    theirs = {record.base, *repository.users_refs(record).values()}
    known = "".join(f"^{id}\n" for id in theirs if id)
    tip, upstream, held_back = _without_users_work(store, git, merges, record, head, known)
    if upstream not in (record.base, EMPTY_TREE):
        pin(folder, record, "upstream", upstream)
    record.off_branch = sorted({*refused, *held_back})
    present = resolve(users, record.ref)
    if present != tip:
        _check_is_ours(users, record, present)
        record.published = [present or tip, tip]
    write(folder, record)
    if present != tip:
        with store.scratch() as scratch:
            wanted = f"{tip}\n{known}".encode()
            name = git.line("pack-objects", "-q", "--revs", scratch / "new", stdin=wanted)
            with open(scratch / f"new-{name}.pack", "rb") as pack:
                users("unpack-objects", "-q", stdin=pack)  # which believes no object's name
        lfs.send(f"{folder}/.git", record.origin)
        users("update-ref", record.ref, tip, present)
    return tip


def pin(folder: str, record: Record, name: str, commit: str) -> None:
    git_in(record.origin)("update-ref", f"{PINS}/{os.path.basename(folder)}/{name}", commit)


def unpin(folder: str, record: Record) -> None:
    users, pins = git_in(record.origin), f"{PINS}/{os.path.basename(folder)}"
    users("update-ref", "--stdin", stdin=users("for-each-ref", "--format=delete %(refname)", pins))


def is_merged(record: Record, commit: str) -> bool:
    """Whether a branch of the user's own has that commit."""
    git = record.git if record.linked else git_in(record.origin)
    others = (f"--exclude={record.branch}", "--exclude=orq/*", "--exclude=orq-*", "--branches")
    return not git.line("rev-list", "-1", commit, "--not", *others)


def _check_is_ours(users: Git, record: Record, present: str) -> None:
    if present and present not in record.published:
        raise GitError(f"{record.branch} has commits that orq did not make, so it was not moved.")
    if f"branch {record.ref}" in users.line("worktree", "list", "--porcelain").split("\n"):
        raise GitError(f"{record.branch} is checked out by the user, so it was not moved.")


def _without_users_work(
    store: Store, git: Git, merges: TextMerges, record: Record, head: str, known: str
) -> tuple[str, str, list[str]]:
    """The same history less the carried work, the user's latest commit in it, and the files
    whose changes went with that work.

    A commit that holds none of that keeps its id, and a repeat gives the same ids.
    """
    base = record.base or EMPTY_TREE
    carried = differences(git, base, record.carried) if record.carried else []
    order = ("rev-list", "--reverse", "--topo-order", "--parents", "--stdin")
    rewritten: dict[str, str] = {}
    upstream: dict[str, str] = {}  # of each commit, the user's latest one in its history
    held_back: list[str] = []
    for line in git.line(*order, stdin=f"{head}\n{known}".encode()).splitlines():
        id, *parents = line.split()
        upstream[id] = _latest(git, [upstream.get(p, p) for p in parents] or [base])
        entries, held_back = _taken_out(git, merges, record, carried, upstream[id], id)
        moved = [*dict.fromkeys(rewritten.get(parent, parent) for parent in parents)]
        is_untouched = moved == parents and not entries
        rewritten[id] = id if is_untouched else _rewrite(store, git, id, moved, entries)
    return rewritten.get(head, head), upstream.get(head, head), held_back


def _latest(git: Git, commits: list[str]) -> str:
    commits = [commit for commit in commits if commit != EMPTY_TREE] or commits
    if len(set(commits)) == 1:
        return commits[0]
    return git.line("merge-base", "--independent", *commits).split()[0]


def _taken_out(
    git: Git, merges: TextMerges, record: Record, carried: list[Change], upstream: str, commit: str
) -> tuple[list[tuple[int, str, str]], list[str]]:
    """The entries that leave only the agent's work in a commit, and the files that lose some."""
    users = {change.path: change for change in carried}
    private = {change.after: change.path for change in carried if change.after != blob_id(b"")}
    entries, held_back = [], []

    changes = differences(git, upstream, commit)
    texts = copies.read(git, [*carried, *changes]) if carried else {}
    sources = [copies.gained(change, texts) for change in carried]
    comparer = copies.Comparer(git, upstream)

    def is_private(change: Change) -> bool:
        """A secret file, or an uncommitted one of the user's under any name, even edited."""
        if as_path(change.path) in record.withheld or is_secret_file(change.path):
            return True
        if change.after not in private:
            added = copies.gained(change, texts)
            return any(comparer.came_from(added, one) for one in sources)
        source = f"{upstream}:{as_path(private[change.after])}"
        return git.line("rev-parse", "-q", "--verify", source, ok=(0, 1)) != change.after

    shared = (_sides(users[c.path], c) for c in changes if c.path in users)
    merges.prepare(sides for sides in shared if all(sides) and len(set(sides)) == len(sides))
    for change in changes:
        path, began = as_path(change.path), users.get(change.path)
        as_upstream = (change.mode_before, change.before, path)
        if began and (change.after, change.mode_after) == (began.after, began.mode_after):
            entries.append(as_upstream)
        elif began and change.after and (own := _own_part(merges, began, change)):
            entries.append((*own, path))
        elif change.after and (began or is_private(change)):
            entries.append(as_upstream)
            held_back.append(path)
    return entries, held_back


def _sides(began: Change, change: Change) -> Sides:
    """Their merge takes the user's uncommitted lines out of the agent's version."""
    return Sides(ours=change.after, base=began.after, theirs=change.before)


def _own_part(merges: TextMerges, began: Change, change: Change) -> tuple[int, str] | None:
    """The mode and id of the committed file with only the agent's edits, if they stand alone."""
    if not (began.after and change.before):
        return None
    if LINK in (began.mode_after, change.mode_before, change.mode_after):
        return None
    mode = change.mode_before if change.mode_after == began.mode_after else change.mode_after
    if began.after == change.before:  # the user has committed it since
        return mode, change.after
    merged = merges.of(_sides(began, change))
    return (mode, merged) if merged else None


def _rewrite(
    store: Store, git: Git, commit: str, parents: list[str], entries: list[tuple[int, str, str]]
) -> str:
    with store.scratch() as scratch:
        staging = git.having(GIT_INDEX_FILE=scratch / "index")
        staging("read-tree", commit)
        staging.stage(entries)
        tree = staging.line("write-tree", "--missing-ok")
    if len(parents) == 1 and tree == git.tree_of(parents[0]):
        return parents[0]
    headers, _, message = git("cat-file", "commit", commit).partition(b"\n\n")
    links = "".join([f"tree {tree}\n", *(f"parent {parent}\n" for parent in parents)])
    text = b"".join([os.fsencode(links), *_KEPT_HEADERS.findall(headers + b"\n"), b"\n", message])
    return git.line("hash-object", "-w", "-t", "commit", "--stdin", stdin=text)
