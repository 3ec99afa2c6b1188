"""`orq undo`: taking changes back, file by file, and bringing them back again.

It works on the agent's own folder. Work that is still in a colleague's worktree stays there.
The event that an undo will log is on disk before its first file, so a crash loses none of it.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from events.home.files import replace_file
from events.kinds import FilesChanged
from events.losses import losses
from events.values import Change
from orchestrator.errors import BadInput, Refused
from orchestrator.history.past import Past
from orchestrator.history.scope import Scope, names
from projections.views.changes import file_views, net, net_others
from projections.wire.history import Left, Undo, Undone, UndoPlan
from tools.history import merge, worktree
from tools.history.store import Store
from tools.history.undo import folders, repositories


@dataclass
class Steps:
    wanted: list[Change]  # what can be applied, in order
    result: tuple[Change, ...]  # what that does to the files as they are
    left: dict[str, str]  # why each other path stays
    redo: bool
    notes: list[str] = field(default_factory=list)

    @property
    def observed(self) -> set[str]:
        changing = {change.path for change in self.result}
        return {c.path for c in self.wanted if c.observed and c.path in changing}


def preview(scope: Scope, order: Undo) -> UndoPlan:
    steps = _steps(scope, order)
    observed = steps.observed
    return UndoPlan(
        scope.past.session.id,
        scope.agent.name,
        scope.request.id,
        file_views(replace(change, observed=change.path in observed) for change in steps.result),
        redo=steps.redo,
        left=_left(steps),
        unrecorded=0 if steps.redo else scope.unrecorded(),
        earlier=scope.earlier and not scope.paths,
        notes=steps.notes,
    )


def undo(scope: Scope, order: Undo) -> tuple[FilesChanged, Undone]:
    """Changes the files, and returns the event to log, which may have no change."""
    steps = _steps(scope, order)
    _check_consent(steps, order)
    past = scope.past

    def event_of(result: tuple[Change, ...]) -> FilesChanged:
        unchanged = {change.path for change in steps.wanted} - {change.path for change in result}
        return FilesChanged(
            "undo",
            result,
            scope.request.id,
            earlier=tuple(request.id for request in scope.requests[:-1]),
            unchanged=tuple(sorted(unchanged)),
            redo=steps.redo,
            agent=scope.agent.name,
        )

    def write_down(result: tuple[Change, ...]) -> None:
        intent = msgspec.json.encode(event_of(result))
        replace_file(intent_file(past, scope.request.id), intent, sync=True)

    result = merge.apply(past.store, scope.folder, steps.wanted, write_down)
    event, views = event_of(result), file_views(result)
    who = past.session.id, event.agent, event.request
    return event, Undone(*who, views, steps.redo, _left(steps), steps.notes)


def intent_file(past: Past, request: int) -> Path:
    """Its name counts the request's undos, so it is known to be done once one more is logged."""
    earlier = len({e.seq for e in past.entries if e.undo and e.request.id == request})
    return past.store.path / "tmp" / f"undo-{past.session.id}-{request}-{earlier}"


def intents(home: Path, session: str = "*") -> list[Path]:
    return sorted(Store(home).path.glob(f"tmp/undo-{session}-*"))


def session_of(intent: Path) -> str:
    return intent.name.split("-")[1]


def finish(past: Past, intent: Path) -> tuple[FilesChanged, list[str]] | None:
    """The event of an undo that was cut short, and the paths that it can no longer restore."""
    number = int(intent.name.split("-")[2])
    if intent != intent_file(past, number):
        return None
    planned = msgspec.json.decode(intent.read_bytes(), type=FilesChanged | tuple[Change, ...])
    if isinstance(planned, tuple):  # as the first release wrote it
        planned = FilesChanged("undo", planned, number, agent=past.session.requests[number].agent)
    folder = past.session.agents[planned.agent].profile.folder
    _check_folder(folder)
    merge.recover(folder, planned.changes)
    left = merge.obstacles(past.store, folder, planned.changes)
    changes = tuple(change for change in planned.changes if change.path not in left)
    merge.apply(past.store, folder, changes)
    return replace(planned, changes=changes), sorted(left)


def note(past: Past, event: FilesChanged) -> str:
    did = "restored" if event.redo else "undid"
    text = past.session.requests[event.request].text
    which = "all your requests" if event.earlier else f"the request {text[:100]!r}"
    return (
        f"[orq] The user {did} the changes made for {which}, in: "
        f"{names([change.path for change in event.changes])}. Read a file again before you edit it."
    )


def _steps(scope: Scope, order: Undo) -> Steps:
    """What is still to take back or, when nothing is, what was taken back."""
    scope.past.refuse_if_damaged()
    _check_folder(scope.folder)
    _check_one_branch(scope)
    if not order.redo:
        steps = _taking_back(scope)
        if steps.result or steps.left or not scope.undos():
            return steps
    return _checked(scope, merge.inverse(_undone(scope)), redo=True)


def _taking_back(scope: Scope) -> Steps:
    standing = scope.standing()
    changes = net(standing) + net_others(standing)
    unnamed = {c.path for c in changes if c.background and not scope.names(c.path)}
    only_copies = {c.path for c in changes if c.last_copy}
    on_worker = {c.path for c in changes if c.on_worker}
    spared = unnamed | only_copies | on_worker
    steps = _checked(scope, merge.inverse([c for c in changes if c.path not in spared]), redo=False)
    steps.left |= dict.fromkeys(only_copies - unnamed, "This is the only copy that is left of")
    steps.left |= dict.fromkeys(on_worker, "Undo does not reach a worker's own files")
    if unnamed:
        steps.notes.append(
            "Left as they are, since they changed while only a background command ran, and may be "
            f"your own edits: {names(sorted(unnamed))}. Name a file to undo it."
        )
    steps.notes += losses(change for change in changes if change.path not in unnamed)
    return steps


def _undone(scope: Scope) -> list[Change]:
    ids = {request.id for request in scope.requests}
    paths: dict[int, set[str]] = {}
    events: dict[int, FilesChanged] = {}
    for (_, path), event in scope.undos().items():
        if not ids >= {event.request, *event.earlier}:
            raise BadInput(
                f"Request {scope.request.id} was undone together with others, so only "
                f"`orq undo {scope.agent.name} --all --redo` brings it back."
            )
        events[event.seq] = event
        paths.setdefault(event.seq, set()).add(path)
    return [c for seq in sorted(events) for c in events[seq].changes if c.path in paths[seq]]


def _checked(scope: Scope, changes: list[Change], *, redo: bool) -> Steps:
    store = scope.past.store
    of_git = repositories.plan(store, scope.folder, changes, redo=redo)
    of_folders, blocked = folders.plan(scope.folder, changes)
    changes = [change for change in changes if change.kind == "file"]
    scope.past.gather(changes)
    changes += (*of_git.changes, *of_folders)
    left: dict[str, str] = {}
    try:
        result = merge.checked_plan(store, scope.folder, changes)
    except merge.Conflict:
        left = merge.obstacles(store, scope.folder, changes)
        changes = [change for change in changes if change.path not in left]
        result = merge.plan(store, scope.folder, changes)
    return Steps(changes, result, left | of_git.left | blocked, redo, of_git.notes)


def _check_consent(steps: Steps, order: Undo) -> None:
    if order.yes:
        return
    if blocked := sorted(steps.left.keys() - order.confirmed):
        causes = dict.fromkeys(steps.left[path] for path in blocked)
        facts = (f"{why}: {names([p for p in blocked if steps.left[p] == why])}" for why in causes)
        rest = " To undo the other files, pass --yes." if steps.result else ""
        raise Refused(f"{'. '.join(facts)}. Nothing was changed.{rest}")
    if unsure := steps.observed.difference(order.confirmed):
        raise Refused(
            "These changes were seen during a command, and may be someone else's: "
            f"{names(sorted(unsure))}. Nothing was changed. To undo them too, pass --yes."
        )


def _check_one_branch(scope: Scope) -> None:
    """Taking back part of a switch would leave one branch with another's files."""
    if not scope.paths:
        return
    whole = Scope(scope.past, scope.agent, scope.requests, paths=[])
    changed = [change.path for change in scope.changes()]
    for head in net_others(whole.work().get(scope.folder, [])):
        checkout, _, name = head.path.rpartition(".git/")
        switched = head.kind == "git" and name == "HEAD" and head.before and head.after
        is_touched = any(path.startswith(checkout) for path in changed)
        if switched and is_touched and not scope.covers(head.path):
            raise Refused(
                "That request switched branches, so undoing only some of its files would mix the "
                "two. Nothing was changed. Undo it whole, with no PATH."
            )


def _check_folder(folder: str) -> None:
    if worktree.was_removed(folder):
        raise Refused("That worktree was removed. Undo the request that integrated its work.")
    if not os.path.isdir(folder):
        raise Refused(
            f"{folder} no longer exists, so nothing was changed. If the project was moved, run "
            "`orq relocate` in its new folder."
        )


def _left(steps: Steps) -> list[Left]:
    return [Left(path, why) for path, why in sorted(steps.left.items())]
