"""Which stored versions may go. It reads every session, and changes nothing.

Three kinds stay: those of recent requests, small ones of the last month, and each last copy of
something that an agent destroyed.
"""

import time
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

from events.values import Change
from orchestrator.history.past import Past
from tools.history import reach, worktree
from tools.history.reach import Names
from tools.history.store import Store
from tools.upkeep.logged import changes_of

SMALL_BYTES = 1 << 20
YOUNG_SECONDS = 30 * 86_400


@dataclass
class Logged:
    seq: int
    at: float
    project: str
    request: tuple[str, int]  # the session, and the user's request that brought it
    change: Change
    undo: bool


@dataclass
class Ledger:
    """What the log says of the store."""

    changes: list[Logged] = field(default_factory=list)
    folders: dict[str, str] = field(default_factory=dict)  # the project of each
    in_use: Names = field(default_factory=dict)  # by work that is under way
    starts: dict[tuple[str, int], tuple[int, float]] = field(default_factory=dict)
    open: set[tuple[str, int]] = field(default_factory=set)
    projects: dict[str, str] = field(default_factory=dict)  # by session

    def add(self, past: Past, *, busy: bool) -> None:
        session = past.session
        self.projects[session.id] = session.project
        self.folders |= {a.profile.folder: session.project for a in session.agents.values()}
        for request in session.requests.values():
            self.starts[session.id, request.id] = request.seq, request.started_at
            if not request.result:
                self.open.add((session.id, request.id))
        for entry in past.entries:
            origin = session.id, entry.request.origin.id
            self.changes.append(
                Logged(entry.seq, entry.at, session.project, origin, entry.change, entry.undo)
            )
        if busy:
            self.in_use |= reach.in_changes(c for e in past.events for c in changes_of(e))


@dataclass
class Verdict:
    keep: Names
    last_copies: Names  # those of `keep` that stay only for being one


def verdict(store: Store, ledger: Ledger, *, requests: int, small: bool) -> Verdict:
    """`requests`: how many of each project stay whole. `small`: so do young, small versions."""
    recent = _recent(ledger, requests)
    whole = (logged.change for logged in ledger.changes if logged.request in recent)
    roots = ledger.in_use | reach.in_changes(whole)
    roots |= dict.fromkeys(worktree.delivered_versions(store.home), "")
    since = _snapshots_since(store, ledger, recent)
    for place in reach.places(store):
        seq, at = since.get(place, (1 << 62, inf))
        roots |= reach.in_snapshots(place, seq=seq, at=at)
    keep = reach.reached(store, roots)
    if small:
        young = reach.reached(store, _young(store, ledger))
        sizes = store.sizes(young)
        keep = {id: name for id, name in young.items() if sizes.get(id, 0) <= SMALL_BYTES} | keep
    destroyed = reach.reached(store, _destroyed(store, ledger))
    last_copies = {id: name for id, name in destroyed.items() if id not in keep}
    return Verdict(keep | last_copies, last_copies)


def _recent(ledger: Ledger, count: int) -> set[tuple[str, int]]:
    by_project: dict[str, dict[tuple[str, int], None]] = {}
    for logged in sorted(ledger.changes, key=lambda logged: -logged.seq):
        by_project.setdefault(logged.project, {})[logged.request] = None
    return ledger.open.union(*([*requests][:count] for requests in by_project.values()))


def _snapshots_since(
    store: Store, ledger: Ledger, recent: set[tuple[str, int]]
) -> dict[Path, tuple[int, float]]:
    """For each folder, where its project's first recent request began."""
    firsts: dict[str, tuple[int, float]] = {}
    for request in sorted(recent, key=ledger.starts.__getitem__):
        firsts.setdefault(ledger.projects[request[0]], ledger.starts[request])
    folders = ledger.folders.items()
    return {store.about(f, "scan"): firsts[project] for f, project in folders if project in firsts}


def _young(store: Store, ledger: Ledger) -> Names:
    since = time.time() - YOUNG_SECONDS
    seq = min((seq for seq, at in ledger.starts.values() if at >= since), default=1 << 62)
    roots = reach.in_changes(logged.change for logged in ledger.changes if logged.at >= since)
    for place in reach.places(store):
        roots |= reach.in_snapshots(place, seq=seq, at=since)
    return roots


def _destroyed(store: Store, ledger: Ledger) -> Names:
    """What was deleted or mostly emptied, and what was overwritten unless an agent had made it."""
    ordered = sorted(ledger.changes, key=lambda logged: logged.seq)
    files = (logged.change for logged in ordered if logged.change.kind == "file")
    sizes = store.sizes(id for change in files for id in (change.before, change.after))
    made: set[tuple[str, str]] = set()
    found = reach.unstaged(store, (logged.change for logged in ordered))
    for logged in ordered:
        change = logged.change
        emptied = sizes.get(change.after, 0) < sizes.get(change.before, 0) / 2
        if emptied or not change.after or (change.path, change.before) not in made:
            found |= reach.in_changes([Change(change.path, change.before)])
        if change.kind == "file" and change.before != change.after and not logged.undo:
            made.add((change.path, change.after))
    return found
