"""What a fork begins with: the original's events under new names, then the end of all open work.

None is marked as an input: the rules did not decide them in this session.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from events import kinds as e
from orchestrator.rules.loop import Events, settle
from projections.state.fold import evolve
from projections.state.session import Session
from projections.state.tries import with_verdict

ENDED = "Cancelled: the session was forked here."
CUT_SHORT = "Error: the session was forked before this call returned."
_NAMING = {
    e.DelegationSpawned: "parent",
    e.AgentDismissed: "by",
    e.RequestReceived: "sender",
    e.NoteAdded: "sender",
}


def copy_into(
    fork: Session, events: Iterable[e.Event], names: dict[str, str], seq: int, now: float
) -> list[e.Event]:
    """Stamps and folds them. `seq` is the last one used."""

    def all_events() -> Iterator[e.Event]:
        yield from (_copied(event, names) for event in events)
        yield from (replace(event, at=now) for event in _endings(fork))

    copied = []
    for number, event in enumerate(all_events(), seq + 1):
        copied.append(replace(event, seq=number, outside=False))
        evolve(fork, copied[-1])
    return copied


def _copied(event: e.Event, names: dict[str, str]) -> e.Event:
    new: dict[str, Any] = {"agent": _renamed(event.agent, names)}
    if field := _NAMING.get(type(event)):
        new[field] = _renamed(getattr(event, field), names)
    if isinstance(event, e.RequestReceived | e.NoteAdded):
        new["key"] = ""  # a repeated key must still find the original
    if usage := getattr(event, "usage", None):
        new["usage"] = replace(usage, dollars=0.0, unpriced_tokens=0)  # it was paid once
    if isinstance(event, e.ProgramReported) and event.kind == "prompted":
        new["text"] = ""  # the program's own conversation stays the original's
    return replace(event, **new)


def _renamed(name: str, names: dict[str, str]) -> str:
    owner, mark, number = name.partition("#")
    return names.get(owner, owner) + mark + number


def _endings(fork: Session) -> Events:
    """Newest first, so that a request ends after everything that it brought."""
    open_requests = [request for request in fork.requests.values() if not request.result]
    for request in open_requests:
        if not request.stop:
            yield e.RequestStopped(request.id, "cancelled", ENDED, agent=request.agent)
    for request in reversed(open_requests):
        agent = fork.agents[request.agent]
        for call in list(agent.calls.values()) if request is agent.request else []:
            if call.stage != "done":
                yield e.ToolReturned(call.id, CUT_SHORT, True, agent=agent.name)
        if request.tries and (chosen := with_verdict(request.tries, "chosen")):
            yield e.AttemptIntegrated(request.id, chosen.task.id, stale=True, agent=agent.name)
        yield from settle(fork, request)
