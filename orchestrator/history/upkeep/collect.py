"""`orq gc`, and the store's limit: freeing room, and never what only a yes may take."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from events.home.files import bytes_under, remove_tree
from events.home.paths import Home
from events.kinds import FilesChanged
from events.log.reader import Reader
from orchestrator.history.past import Past
from orchestrator.history.upkeep.versions import Ledger, verdict
from projections.state.session import Agent
from projections.wire.history import KEPT_REQUESTS, Collect, Collected, Freeable
from tools.history import link, prune, worktree
from tools.history.keeper.wire import InUse
from tools.history.reach import Names
from tools.history.store import Store
from tools.upkeep import forget, leftovers

MAX_ORPHANED_BYTES = 64 << 20
# To get under the limit: how many requests of each project stay whole, and whether small files do.
STAGES = ((KEPT_REQUESTS, True), (KEPT_REQUESTS, False), (1, False))
Active = Callable[[str], bool]  # whether a session may be doing more than the log says yet


@dataclass
class Survey:
    ledger: Ledger = field(default_factory=Ledger)
    found: list[Freeable] = field(default_factory=list)
    sessions: dict[str, str] = field(default_factory=dict)  # whose each path is


def collect(home: Home, reader: Reader, order: Collect, is_active: Active) -> Collected:
    """Blocking."""
    store, before = Store(home.folder), bytes_under(home.folder)
    seq = reader.last_seq()
    if order.dry_run:
        survey = _survey(home, reader, order.seen or seq, is_active)
        return Collected([*survey.found, *_versions(store, survey, order)], before, before, seq)
    forget.finish(home, reader)
    with link.paused(home.folder) as in_use:
        survey = _survey(home, reader, order.seen or seq, is_active)
        versions = list(_versions(store, survey, order))
        taken = []
        for item in survey.found:
            # A request may have come since the survey.
            if (item.precious and not order.all) or is_active(survey.sessions.get(item.name, "")):
                continue
            taken.append(item)
            if item.kind == "worktree":
                worktree.remove(item.name)
            else:
                remove_tree(Path(item.name))
        if any(item.kind == "worktree" for item in taken):
            worktree.tidy_repositories(home.folder, expire="1.hour.ago")
        judged = verdict(store, survey.ledger, requests=order.keep, small=not order.all)
        keep = judged.keep
        if order.all:
            keep = {id: name for id, name in keep.items() if id not in judged.last_copies}
        _sweep(store, keep, in_use)
    store.full.unlink(missing_ok=True)
    taken += (item for item in versions if order.all or not item.precious)
    return Collected(taken, before, bytes_under(home.folder), seq)


def hold_to_limit(home: Home, reader: Reader, limit: int) -> int:
    """Blocking. Drops old versions until the store fits, and returns its size."""
    store = Store(home.folder)
    with link.paused(home.folder) as in_use:
        ledger = Ledger()
        for past in _pasts(home, reader):
            ledger.add(past, busy=past.session.busy)
        for requests, small in STAGES:
            keep = verdict(store, ledger, requests=requests, small=small).keep
            _sweep(store, keep, in_use)
            if (size := store.size()) <= limit:
                break
    return size


def _sweep(store: Store, keep: Names, in_use: InUse) -> None:
    prune.sweep(store, keep, in_use, give_back=prune.orphaned_bytes(store) > MAX_ORPHANED_BYTES)


def _pasts(home: Home, reader: Reader) -> Iterator[Past]:
    return (Past(reader, str(home.folder), id) for id in reader.sessions())


def _survey(home: Home, reader: Reader, seen: int, is_active: Active) -> Survey:
    """A session that went on after the event `seen` is left alone: the user was not told of it."""
    survey, running, temporary = Survey(), leftovers.running(home), leftovers.temporary(home)
    for past in _pasts(home, reader):
        session = past.session
        busy = session.busy or bool(session.damaged) or is_active(session.id)
        busy = busy or past.events[-1].seq > seen
        survey.ledger.add(past, busy=busy)
        if not busy and session.id not in running:
            own = [*_worktrees(past), *map(_temporary, temporary.get(session.id, []))]
            survey.found += own
            survey.sessions |= {item.name: session.id for item in own}
    shared = (*leftovers.unused_homes(home), *prune.litter(Store(home.folder)))
    survey.found += map(_temporary, shared)
    return survey


def _temporary(path: Path) -> Freeable:
    return Freeable("temporary", str(path), bytes_under(path))


def _worktrees(past: Past) -> Iterator[Freeable]:
    """Colleagues come before their parents, whose worktrees they integrate into."""
    needed: set[str] = set()
    undone = any(isinstance(e, FilesChanged) and e.why == "undo" for e in past.events)
    for agent in reversed(past.session.agents.values()):
        folder = agent.profile.folder
        if not _owns_worktree(agent) or not worktree.exists(folder):
            continue
        why = leftovers.work_in(folder)
        if not why and folder in needed:
            why = "a colleague's work is to be integrated into it"
        elif not why and undone:
            why = "an undo may have taken its work back out"
        if why:
            needed.update(other.profile.folder for other in agent.chain)
        size = bytes_under(Path(folder)) if os.path.isdir(folder) else 0
        yield Freeable("worktree", folder, size, precious=why, agent=agent.name)


def _owns_worktree(agent: Agent) -> bool:
    return bool(agent.profile.branch) and not agent.subagent_of


def _versions(store: Store, survey: Survey, order: Collect) -> Iterator[Freeable]:
    judged = verdict(store, survey.ledger, requests=order.keep, small=not order.all)
    own = {id for ids in prune.own_objects(store).values() for id in ids}
    sizes = store.disk_sizes(own)
    if old := own - judged.keep.keys():
        yield Freeable("versions", "", sum(sizes.get(id, 0) for id in old), count=len(old))
    by_path: dict[str, list[int]] = {}
    for id in own & judged.last_copies.keys():
        by_path.setdefault(judged.last_copies[id], []).append(sizes.get(id, 0))
    for path, copies in sorted(by_path.items()):
        why = "the last copy of what an agent deleted or overwrote"
        yield Freeable("versions", path, sum(copies), count=len(copies), precious=why)
