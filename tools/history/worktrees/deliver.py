"""Integration: a worktree's new work, merged into another folder's files."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from events.values import Change
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.git.run import GitError, off_loop
from tools.history import merge
from tools.history.names import as_text
from tools.history.store import Store, differences, reading
from tools.history.worktrees import branch, conflicts, repository, snapshot
from tools.history.worktrees.record import (
    Delivery,
    Record,
    When,
    git_in,
    opened,
    read,
    resolve,
    store_of,
    write,
)

CACHES = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".cache"),
    *(".coverage", ".eslintcache", ".turbo", ".DS_Store"),
)
Undone = Mapping[str, tuple[float, int]]  # path: the time and `seq` of its last undo


class Integration(msgspec.Struct, frozen=True):
    changes: tuple[Change, ...]
    diff: str = ""  # of a plan; not masked
    by_hand: tuple[str, ...] = ()  # files whose conflicting lines the folder had already
    marked: tuple[str, ...] = ()  # with conflict markers
    skipped: tuple[str, ...] = ()  # in a conflict that no markers can show
    behind: tuple[str, ...] = ()  # ignored and secret files, which stay in the worktree
    not_deleted: tuple[str, ...] = ()  # files that only became such, or moved to where those are
    off_branch: tuple[str, ...] = ()  # changed files that its branch lacks


class Outlook(NamedTuple):
    conflicts: list[str]
    behind: list[str]
    off_branch: list[str]


async def plan_integration(
    folder: str, into: str, *, markers: bool = False, undone: Undone | None = None
) -> Integration:
    """What `integrate` would do now. Raises `merge.Conflict` as it would."""

    def work() -> Integration:
        with opened(folder) as (store, record):
            commit = snapshot.present(store, folder, record)
            news = _news(store, folder, record, into, commit, undone or {})
            settled = conflicts.settle(store, into, news, markers=markers)
            planned = _outcome(folder, record, settled)
            return replace(planned, diff=merge.diff(store, settled.changes))

    return await off_loop(work)


async def integrate(
    folder: str,
    into: str,
    job: str = "",
    *,
    seq: int = 0,
    markers: bool = False,
    undone: Undone | None = None,
) -> Integration:
    """Brings what is new since the last time. A repeat with the same `job` returns the same.

    `seq` is the log's last event.
    """
    return await off_loop(_integrate, folder, into, job, seq, markers, undone or {})


def outlook(folder: str, into: str, undone: Undone) -> Outlook:
    """Blocking. For the work as it was last saved."""
    with opened(folder) as (store, record):
        news = _news(store, folder, record, into, snapshot.tip(record), undone)
        conflicting = []
        try:
            conflicts.settle(store, into, news, markers=False)
        except merge.Conflict as conflict:
            conflicting = conflict.paths
        return Outlook(conflicting, list(left_behind(folder)), record.off_branch)


def was_taken_back(folder: str, undone: Undone) -> bool:
    """Blocking. Whether an undo left some of its integrated work nowhere but here."""
    with opened(folder) as (store, record):
        receivers = filter(os.path.isdir, record.delivered)
        return any(_taken_back(store, record, into, undone) for into in receivers)


def is_delivered(folder: str, into: str) -> bool | None:
    """Blocking. Whether `into` has received all of its work. None if it never received any."""
    with opened(folder) as (store, record):
        if not (last := record.delivered.get(into)):
            return None
        present = snapshot.present(store, folder, record)
        return not (last.previous or differences(record.git, last.commit, present))


def has_begun(folder: str, into: str, job: str) -> bool:
    """Blocking. Whether that integration may have written a file."""
    with opened(folder) as (_, record):
        return into in record.delivered and record.delivered[into].job == job


def left_behind(folder: str) -> tuple[str, ...]:
    """Blocking. What the agent made that no integration brings, caches aside."""
    paths = {path: path for path in snapshot.uncommitted(folder)}
    paths |= {path: f"{path} (on its worker)" for path in read(folder).on_worker}
    return tuple(paths[p] for p in paths if os.path.basename(p.rstrip("/")) not in CACHES)


def _outcome(folder: str, record: Record, settled: conflicts.Settled) -> Integration:
    behind = left_behind(folder)
    kept = snapshot.scanned(store_of(folder), folder, record)[1] if behind else []
    return Integration(
        settled.changes,
        by_hand=tuple(settled.by_hand),
        marked=tuple(settled.marked),
        skipped=tuple(settled.skipped),
        behind=tuple(map(as_text, behind)),
        not_deleted=tuple(sorted({as_text(path) for _, _, path in kept})),
        off_branch=tuple(record.off_branch),
    )


def _integrate(
    folder: str, into: str, job: str, seq: int, markers: bool, undone: Undone
) -> Integration:
    with opened(folder) as (store, record):
        last = record.delivered.get(into, Delivery(record.bases[0][1]))
        if job and job == last.job and not last.previous:
            done = conflicts.Settled(last.changes, [], [*last.marked], [*last.skipped])
            return _outcome(folder, record, done)
        if last.previous:
            merge.recover(into, last.changes)
        message = "Save the work to integrate"
        commit = snapshot.present(store, folder, record, message)
        with suppress(GitError):  # the files matter here, whatever state its branch is in
            snapshot.commit(store, folder, record, commit, message)
        news = _news(store, folder, record, into, commit, undone)
        settled = conflicts.settle(store, into, news, markers=markers)
        delivery = _delivery(last, settled, commit, job)
        record.delivered[into] = delivery
        write(folder, record)
        try:
            merge.apply(store, into, settled.changes)
        except merge.Conflict:
            record.delivered[into] = last
            raise
        else:
            delivery.previous = ""
            record.seqs[len(record.bases)] = seq
            record.bases.append((time.time(), commit))
        finally:
            write(folder, record)
        outcome = _outcome(folder, record, settled)
        return replace(
            outcome, changes=delivery.changes, marked=delivery.marked, skipped=delivery.skipped
        )


def _delivery(last: Delivery, settled: conflicts.Settled, commit: str, job: str) -> Delivery:
    """After a crash, the files that had landed are part of this integration too."""
    cut_short = last if last.previous else Delivery("")
    landed = {change.path: change for change in cut_short.changes}
    for change in settled.changes:
        first = landed.get(change.path, change)
        landed[change.path] = replace(change, before=first.before, mode_before=first.mode_before)
    return Delivery(
        commit,
        tuple(landed.values()),
        job,
        previous=last.previous or last.commit,
        marked=(*cut_short.marked, *settled.marked),
        skipped=(*cut_short.skipped, *settled.skipped),
    )


def _news(
    store: Store, folder: str, record: Record, into: str, commit: str, undone: Undone
) -> list[Change]:
    """What `into` has not received up to `commit`, with its versions copied to the store."""
    last = record.delivered.get(into, Delivery(record.bases[0][1]))
    news = {change.path: change for change in differences(record.git, last.commit, commit)}
    for step in _taken_back(store, record, into, undone):
        later = news.get(step.path, step)
        news[step.path] = replace(later, before=step.before, mode_before=step.mode_before)
    for users in _left_aside(folder, record, last.commit):
        if users.path in news:
            news[users.path] = replace(
                news[users.path], before=users.before, mode_before=users.mode_before
            )
    for taken_in in _from_upstream(folder, record, into):
        change = news.get(taken_in.path)
        if change and change.before == taken_in.before:
            news[change.path] = replace(
                change, before=taken_in.after, mode_before=taken_in.mode_after
            )
    changes = [change for change in news.values() if not is_secret_file(change.path)]
    snapshot.fetch(store, record, (id for c in changes for id in (c.before, c.after)))
    return [*last.changes, *changes] if last.previous else changes


def _taken_back(store: Store, record: Record, into: str, undone: Undone) -> list[Change]:
    """The steps of earlier integrations that an undo took out of `into`, the latest first."""
    latest = len(record.bases) - 1
    paths = {path for path, when in undone.items() if record.had_base(latest, When(*when))}
    steps: list[Change] = []
    for (_, before), (_, after) in reversed([*pairwise(record.bases)] if paths else []):
        own = [step for step in differences(record.git, before, after) if step.path in paths]
        snapshot.fetch(store, record, (id for step in own for id in (step.before, step.after)))
        absent = _not_there(store, into, own)
        steps += (step for step in own if step.path in absent)
        paths -= {step.path for step in own} - absent
    return steps


def _not_there(store: Store, into: str, steps: list[Change]) -> set[str]:
    """The paths whose step would change the folder, or conflict with it."""
    conflicting: set[str] = set()
    while steps := [step for step in steps if step.path not in conflicting]:
        try:
            return conflicting | {change.path for change in merge.plan(store, into, steps)}
        except merge.Conflict as conflict:
            conflicting.update(conflict.paths)
    return conflicting


def _left_aside(folder: str, record: Record, delivered: str) -> list[Change]:
    """The uncommitted work that it started with, if the agent has left that commit behind.

    After `git switch -c fix main` the files lack that work, which is no wish to delete it.
    """
    if not (record.base and record.carried):
        return []
    with suppress(GitError):
        search = ("rev-list", "-1", "--fixed-strings", f"--grep={branch.CARRIED}")
        if repository.agents(folder, record)(*search, "HEAD", f"^{record.base}", "--"):
            return []
    since = {change.path for change in differences(record.git, record.bases[0][1], delivered)}
    return [c for c in differences(record.git, record.base, record.carried) if c.path not in since]


def _from_upstream(folder: str, record: Record, into: str) -> list[Change]:
    """What the agent took in, by a rebase or merge, from commits that `into` has as well."""
    found = layout.of(into)
    if not (record.base and found.exists and str(found.common) == record.origin):
        return []
    with suppress(GitError):
        ours = resolve(git_in(found.own), "HEAD")
        theirs = resolve(repository.agents(folder, record), "HEAD")
        git = reading(record.git, layout.of(folder).own / "objects")
        shared = git.line("merge-base", ours, theirs)
        git("merge-base", "--is-ancestor", record.base, shared)
        return differences(git, record.base, shared)
    return []
