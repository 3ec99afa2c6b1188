"""A session as lanes, one for each agent: what it did and when, turn by turn."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from events import kinds as k
from events.values import Change, Usage
from projections.views.trace import Trace, TraceLine

SpanKind = Literal["model", "tool", "error", "question"]


class Step(Struct):
    """A model turn with all that followed from it, or a request's start or end."""

    seq: int
    at: float
    lines: list[TraceLine] = []
    changes: list[Change] = []
    usage: Usage | None = None  # a turn's


class Span(Struct):
    kind: SpanKind
    start: float
    end: float
    label: str
    step: int


class Lane(Struct):
    agent: str
    parent: str = ""
    status: str = "idle"
    usage: Usage = Usage()
    steps: list[Step] = []
    spans: list[Span] = []
    busy: list[list[float]] = []  # the start and end of each request
    begun: dict[tuple[SpanKind, str], tuple[float, str]] = {}  # by kind and call: when, and what


def lanes_of(events: Iterable[k.Event]) -> list[Lane]:
    """Each lane comes after its parent's. Whatever is still open lasts until the last event."""
    trace, lanes, now = Trace(full=True), dict[str, Lane](), 0.0
    for event in events:
        now = event.at
        _add(lanes.setdefault(event.agent, Lane(event.agent)), event, trace.feed(event))
    children: dict[str, list[Lane]] = {}
    for lane in lanes.values():
        lane.parent = parent if (parent := trace.parent(lane.agent)) in lanes else ""
        children.setdefault(lane.parent, []).append(lane)
        if lane.status == "open":
            lane.busy[-1][1] = now
        for kind, call in list(lane.begun):
            _close(lane, kind, call, now)

    def under(parent: str) -> list[Lane]:
        return [x for lane in children.get(parent, ()) for x in (lane, *under(lane.agent))]

    return under("")


def _add(lane: Lane, event: k.Event, lines: list[TraceLine]) -> None:
    if not lane.steps or isinstance(event, k.ModelTurn | k.RequestReceived | k.ResultReturned):
        lane.steps.append(Step(event.seq, event.at))
    step = lane.steps[-1]
    step.lines += lines
    step.changes += (change for change in getattr(event, "changes", ()) if change.kind == "file")
    match event:
        case k.ModelTurn():
            step.usage = event.usage
            lane.usage += event.usage
            start = event.at - event.seconds
            lane.spans.append(Span("model", start, event.at, lines[0].text, step.seq))
        case k.ModelFailed() | k.RequestStopped() | k.ProgramReported() if event.usage:
            lane.usage += event.usage
        case k.ToolCalled():
            lane.begun["tool", event.call] = event.at, event.name
        case k.ToolReturned():
            _close(lane, "tool", event.call, event.at, failed=event.error)
        case k.QuestionAsked():
            lane.begun["question", event.call] = event.at, event.text
        case k.RequestStarted():
            lane.status = "open"
            lane.busy.append([event.at, event.at])
        case k.ResultReturned() if lane.busy:
            lane.status, lane.busy[-1][1] = event.status, event.at
    if isinstance(event, k.PermissionDecided | k.ToolReturned):
        _close(lane, "question", event.call, event.at)


def _close(lane: Lane, kind: SpanKind, call: str, at: float, failed: bool = False) -> None:
    if begun := lane.begun.pop((kind, call), None):
        kind = "error" if failed else kind
        lane.spans.append(Span(kind, begun[0], at, begun[1], lane.steps[-1].seq))
