"""What a request changed in files, with all that it brought."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from events.kinds import Event, FilesChanged, ToolReturned
from events.values import Change
from projections.state.calls import is_command
from projections.state.fold import fold
from projections.state.session import Agent, Request, Session
from projections.wire.history import FileView


class Entry(Struct):
    """A logged change. It happened somewhere between the events `began` and `seq`."""

    change: Change
    agent: str
    request: Request
    began: int
    seq: int
    at: float
    undo: bool = False


def entries(session: Session, events: Iterable[Event]) -> list[Entry]:
    """Folds `events` into `session`, and lists their changes."""
    found: list[Entry] = []
    for event in events:
        agent = session.agents.get(event.agent)
        if isinstance(event, ToolReturned) and agent and agent.request:
            began = call.seq if (call := agent.calls.get(event.call)) else event.seq
            when = began, event.seq, event.at
            changes = event.changes
            if call and is_command(call):
                changes = _seen_by(agent, session, changes)
            found += (Entry(c, agent.name, agent.request, *when) for c in changes)
        elif isinstance(event, FilesChanged) and (request := session.requests.get(event.request)):
            when, undo = (event.seq, event.seq, event.at), event.why == "undo"
            changes = event.changes
            if agent and event.why == "program" and agent.profile.folder != session.project:
                changes = _seen_by(agent, session, changes)
            found += (Entry(c, event.agent, request, *when, undo) for c in changes)
        fold(session, [event])
    # A large file is copied only when it is about to go. Until then, a stand-in named it.
    copied = {
        entry.change.stand_in: entry.change.before for entry in found if entry.change.stand_in
    }
    if not copied:
        return found
    for entry in found:
        before, after = (copied.get(id, id) for id in (entry.change.before, entry.change.after))
        entry.change = replace(entry.change, before=before, after=after)
    return found


def _seen_by(agent: Agent, session: Session, changes: tuple[Change, ...]) -> tuple[Change, ...]:
    """A worktree is a shared folder too, once a second agent works in it."""
    if changes and sum(other.profile.folder == agent.profile.folder for other in session.team) > 1:
        return tuple(replace(change, observed=True) for change in changes)
    return changes


def brought_by(request: Request, inner: Request | None) -> bool:
    while inner and inner is not request:
        inner = inner.parent
    return inner is request


def net(logged: Iterable[Entry]) -> list[Change]:
    """One change for each file, or one for each stretch between edits by someone else."""
    return _net(entry for entry in logged if entry.change.kind == "file")


def net_others(logged: Iterable[Entry]) -> list[Change]:
    """The same for refs, repositories, and folders that are not kept."""
    repositories: dict[str, Change] = {}
    others = []
    for entry in logged:
        change = entry.change
        if change.kind == "repository":  # only the one that was there at first can be lost
            first = repositories.get(change.path, change)
            repositories[change.path] = replace(first, after=change.after)
        elif change.kind != "file" and not change.path.startswith(_inside(repositories)):
            others.append(entry)
    return [c for c in repositories.values() if c.before or c.after] + _net(others)


def _inside(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{folder}/" for folder in folders)


def _net(logged: Iterable[Entry]) -> list[Change]:
    stretches: dict[str, list[_Stretch]] = {}
    for entry in logged:
        change = entry.change
        known = stretches.setdefault(change.path, [])
        if not (known and known[-1].takes(entry)):
            known.append(_Stretch(change, entry.began, entry.seq, {change.before, change.after}))
    changes = (stretch.change for path in sorted(stretches) for stretch in stretches[path])
    return [c for c in changes if (c.before, c.mode_before) != (c.after, c.mode_after)]


def file_views(changes: Iterable[Change], worktree: str = "") -> list[FileView]:
    created: dict[str, bool] = {}
    views: dict[str, FileView] = {}
    for change in changes:
        new = created.setdefault(change.path, not change.before)
        kind = "deleted" if not change.after else "created" if new else "changed"
        observed = change.observed or (change.path in views and views[change.path].observed)
        views[change.path] = FileView(change.path, kind, observed, worktree)
    return list(views.values())


class _Stretch(Struct):
    change: Change
    began: int
    ended: int
    versions: set[str]

    def takes(self, entry: Entry) -> bool:
        """Calls that ran at once each report what they saw, so one edit may be logged twice."""
        ours, new = self.change, entry.change
        follows, overlaps = new.before == ours.after, entry.began < self.ended
        if not (follows or overlaps) or new.background != ours.background:
            return False
        earlier = entry.began < self.began or new.after == ours.before
        if overlaps and earlier and new.before not in self.versions:
            ours = replace(ours, before=new.before, mode_before=new.mode_before, lost=new.lost)
        if follows or new.after not in self.versions:
            ours = replace(ours, after=new.after, mode_after=new.mode_after)
        if ours != self.change:
            observed, secret = ours.observed or new.observed, ours.secret or new.secret
            self.change = replace(ours, observed=observed, secret=secret)
        self.began, self.ended = min(self.began, entry.began), entry.seq
        self.versions |= {new.before, new.after}
        return True
