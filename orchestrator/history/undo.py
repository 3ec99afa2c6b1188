"""`orq diff` and `orq undo`: what a request changed, and taking it back.

Undo works on the agent's own folder. Work that is still in a colleague's worktree stays there.
Secret files stay as they are: no version of one is ever kept.
"""

from pathlib import Path

import msgspec

from events.home.files import replace_file
from events.kinds import RequestStarted, ToolReturned
from events.values import Change
from orchestrator.errors import BadInput, Refused
from orchestrator.history.past import Past
from projections.state.session import Agent, Request
from projections.views.call import facts_of
from projections.views.changes import Entry, brought_by, file_views, net
from projections.wire.history import Diff, Undo
from tools.files.secrets import is_secret_file
from tools.history import merge

MAX_PATCH_CHARS = 8_000_000
MAX_NAMES_TOLD = 50


def request_of(agent: Agent, requests: dict[int, Request], number: int) -> Request:
    request = requests.get(number) if number else agent.latest
    if request and request.agent == agent.name:
        return request
    own = ", ".join(str(r.id) for r in requests.values() if r.agent == agent.name)
    if not own:
        raise BadInput(f"{agent.name} has had no request.")
    raise BadInput(f"{agent.name} has no request {number}. Its requests are: {own}.")


def diff(past: Past, name: str, number: int) -> Diff:
    request = past.session.requests[number]
    folder = past.session.agents[name].profile.folder
    work = _work(past, request)
    own = net(work.pop(folder, []))
    files, patch = file_views(own), _patch(past, own)
    present = {change.path for change in own}
    for entries in work.values():
        chain = past.session.agents[entries[0].agent].chain
        owner = next(agent.name for agent in reversed(chain) if agent.profile.branch)
        if apart := [change for change in net(entries) if change.path not in present]:
            files += file_views(apart, owner)
            patch += f"# In the worktree of {owner}, not integrated\n{_patch(past, apart)}"
    if len(patch) > MAX_PATCH_CHARS:
        patch = patch[: patch.rfind("\n", 0, MAX_PATCH_CHARS) + 1] + "# Cut: the rest is too long\n"
    undone = len({entry.seq for entry in _undos(past, request)}) % 2 == 1
    return Diff(past.session.id, name, number, files, patch, undone, _unrecorded(past, request))


def undo(past: Past, name: str, number: int, order: Undo) -> tuple[tuple[Change, ...], bool]:
    """Returns what it did to the files, and whether that took back an earlier undo."""
    past.refuse_if_damaged()
    request = past.session.requests[number]
    folder = past.session.agents[name].profile.folder
    undos = _undos(past, request)
    redo = len({entry.seq for entry in undos}) % 2 == 1
    if redo:
        changes = [entry.change for entry in undos if entry.seq == undos[-1].seq]
    else:
        changes = [
            c for c in net(_work(past, request).get(folder, [])) if not is_secret_file(c.path)
        ]
    unsure = {change.path for change in changes if change.observed}.difference(order.confirmed)
    if unsure and not order.yes:
        raise Refused(
            "These changes were seen during a command, and may be someone else's: "
            f"{_names(sorted(unsure))}. Nothing was changed. To undo them too, pass --yes."
        )
    past.gather(changes)
    intent = intent_file(past, number)
    if intent.exists():
        planned = msgspec.json.decode(intent.read_bytes(), type=tuple[Change, ...])
        merge.apply(past.store, folder, planned)
        return planned, redo

    def write_down(planned: tuple[Change, ...]) -> None:
        replace_file(intent, msgspec.json.encode(planned), sync=True)

    return merge.apply(past.store, folder, merge.inverse(changes), write_down), redo


def intent_file(past: Past, number: int) -> Path:
    """Stands from an undo's first write until its event is logged, so a repeat finishes it."""
    earlier = len(_undos(past, past.session.requests[number]))
    return past.store.path / "tmp" / f"undo-{past.session.id}-{number}-{earlier}"


def note(request: Request, changes: tuple[Change, ...], redo: bool) -> str:
    did = "restored" if redo else "undid"
    return (
        f"[orq] The user {did} the changes made for the request {request.text[:100]!r}, in: "
        f"{_names([change.path for change in changes])}. Read a file again before you edit it."
    )


def _work(past: Past, request: Request) -> dict[str, list[Entry]]:
    """By folder. A colleague's own undo counts, and the request's own does not."""
    work: dict[str, list[Entry]] = {}
    for entry in past.entries:
        if brought_by(request, entry.request) and not (entry.undo and entry.request is request):
            work.setdefault(past.folder_of(entry), []).append(entry)
    return work


def _unrecorded(past: Past, request: Request) -> int:
    serving, count = {}, 0
    for event in past.events:
        if isinstance(event, RequestStarted):
            serving[event.agent] = past.session.requests.get(event.request)
        elif isinstance(event, ToolReturned) and facts_of(event).unrecorded:
            count += brought_by(request, serving.get(event.agent))
    return count


def _undos(past: Past, request: Request) -> list[Entry]:
    return [entry for entry in past.entries if entry.undo and entry.request is request]


def _patch(past: Past, changes: list[Change]) -> str:
    """A file that someone else edited in between appears once for each stretch."""
    past.gather(changes)
    patch = ""
    while changes:
        first = {change.path: change for change in reversed(changes)}
        patch += merge.diff(past.store, list(first.values()))
        changes = [change for change in changes if first[change.path] is not change]
    return patch


def _names(paths: list[str]) -> str:
    more = len(paths) - MAX_NAMES_TOLD
    return ", ".join(paths[:MAX_NAMES_TOLD]) + (f" and {more} more" if more > 0 else "")
