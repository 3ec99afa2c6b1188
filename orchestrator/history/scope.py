"""Which changes `orq diff` and `orq undo` are about: whose, of which requests, in which files."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from events.kinds import FilesChanged, RequestStarted, ToolReturned
from events.values import Change
from events.words import some
from orchestrator.errors import BadInput, Unknown
from orchestrator.history.past import Past
from projections.state.session import Agent, Request
from projections.views.call import facts_of
from projections.views.changes import Entry, brought_by, net, net_others
from projections.wire.history import Select

MAX_NAMES_TOLD = 50


@dataclass
class Scope:
    past: Past
    agent: Agent
    requests: list[Request]  # oldest first
    paths: list[str]  # from the agent's folder; none: every file
    earlier: bool = False  # chosen because the latest request changed nothing

    @property
    def folder(self) -> str:
        return self.agent.profile.folder

    @property
    def request(self) -> Request:
        return self.requests[-1]

    def covers(self, path: str) -> bool:
        return not self.paths or any(_is_under(path, wanted) for wanted in self.paths)

    def names(self, path: str) -> bool:
        return any(_is_under(path, wanted) for wanted in self.paths if wanted != ".")

    def owner(self, inner: Request | None) -> Request | None:
        """The one of these requests that brought `inner`."""
        return next((request for request in self.requests if brought_by(request, inner)), None)

    def work(self) -> dict[str, list[Entry]]:
        """By folder. A colleague's own undo counts, and these requests' own does not."""
        work: dict[str, list[Entry]] = {}
        for entry in self.past.entries:
            owner = self.owner(entry.request)
            own_undo = entry.undo and entry.request.agent == self.agent.name
            if owner and self.covers(entry.change.path) and not own_undo:
                work.setdefault(self.past.folder_of(entry), []).append(entry)
        return work

    def changes(self) -> list[Change]:
        """In every folder."""
        work = self.work().values()
        return [change for entries in work for change in (*net(entries), *net_others(entries))]

    def unrecorded(self) -> int:
        serving, lacking = {}, []
        for event in self.past.events:
            if isinstance(event, RequestStarted):
                serving[event.agent] = self.past.session.requests.get(event.request)
            elif isinstance(event, ToolReturned) and facts_of(event).unrecorded:
                lacking.append(serving.get(event.agent))
        return len([request for request in lacking if self.owner(request)])

    def undos(self) -> dict[tuple[int, str], FilesChanged]:
        """For each of these requests and files that stands undone, the event that undid it."""
        found: dict[tuple[int, str], FilesChanged] = {}
        for event in self.past.events:
            if not (isinstance(event, FilesChanged) and event.why == "undo"):
                continue
            paths = [*(change.path for change in event.changes), *event.unchanged]
            covered = [(id, path) for id in (*event.earlier, event.request) for path in paths]
            redo = event.redo
            if redo is None:  # the first release took whole requests back and forth
                covered_before = [key for key in found if key[0] == event.request]
                redo, covered = bool(covered_before), covered_before or covered
            for key in covered:
                if redo:
                    found.pop(key, None)
                else:
                    found.setdefault(key, event)
        ids = {request.id for request in self.requests}
        return {key: event for key, event in found.items() if key[0] in ids and self.covers(key[1])}

    def standing(self) -> list[Entry]:
        """The changes in the agent's own folder that were not undone."""
        undos = self.undos()
        return [
            entry
            for entry in self.work().get(self.folder, [])
            if not ((owner := self.owner(entry.request)) and (owner.id, entry.change.path) in undos)
        ]


def scope_of(past: Past, name: str, select: Select) -> Scope:
    agent = past.session.agents[name]
    own = [request for request in past.session.requests.values() if request.agent == name]
    if not own:
        raise BadInput(f"{name} has had no request.")
    if select.all and select.request:
        raise BadInput("Give --all or --request, not both.")
    roots = (agent.profile.folder, past.session.project)
    paths = [_from_root(path, select.folder, roots) for path in select.paths]
    if select.all:
        scope = Scope(past, agent, own, paths)
    elif select.request:
        scope = Scope(past, agent, [_numbered(name, own, select.request)], paths)
    else:
        scope = _last_with_changes(past, agent, own, paths)
    _check_paths(scope, select)
    return scope


def names(paths: list[str]) -> str:
    return some(paths, MAX_NAMES_TOLD)


def _numbered(name: str, own: list[Request], number: int) -> Request:
    for request in own:
        if request.id == number:
            return request
    ids = ", ".join(str(request.id) for request in own)
    raise Unknown(f"{name} has no request {number}. Its requests are: {ids}.")


def _last_with_changes(past: Past, agent: Agent, own: list[Request], paths: list[str]) -> Scope:
    latest = agent.latest or own[-1]
    for request in reversed(own[: own.index(latest) + 1]):
        scope = Scope(past, agent, [request], paths, earlier=request is not latest)
        # What changed beside a background command may be the user's: no reason to go back.
        changes = [c for c in scope.changes() if paths or not (scope.earlier and c.background)]
        if changes or (not paths and scope.unrecorded()):
            return scope
    return Scope(past, agent, [latest], paths)


def _check_paths(scope: Scope, select: Select) -> None:
    changed = [change.path for change in scope.changes()] if scope.paths else []
    unmatched = [
        given
        for given, wanted in zip(select.paths, scope.paths, strict=True)
        if wanted != "." and not any(_is_under(path, wanted) for path in changed)
    ]
    if not unmatched:
        return
    name = scope.agent.name
    if select.all or not (select.request or changed):
        raise BadInput(f"{name} has not changed {names(unmatched)}.")
    raise BadInput(
        f"Request {scope.request.id} of {name} did not change {names(unmatched)}. "
        "--all takes every request."
    )


def _from_root(path: str, here: str, roots: tuple[str, ...]) -> str:
    """A caller in another project can only mean a path from the agent's folder."""
    if not path or "\0" in path:
        raise BadInput(f"{path!r} is not a path.")
    here = os.path.realpath(here)
    if not any(PurePosixPath(here).is_relative_to(root) for root in roots):
        here = roots[0]
    typed = os.path.normpath(os.path.join(here, path))
    linked = os.path.join(os.path.realpath(os.path.dirname(typed)), os.path.basename(typed))
    for full in map(PurePosixPath, (typed, linked)):
        for root in roots:
            if full.is_relative_to(root):
                return str(full.relative_to(root))
    raise BadInput(f"{path} is outside {roots[0]}.")


def _is_under(path: str, wanted: str) -> bool:
    return wanted in (".", path) or path.startswith(f"{wanted}/")
