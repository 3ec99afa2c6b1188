"""An agent's events as the rows of a document. It is pure, and its text holds no control character.

A row belongs to a request, and takes the place of an earlier row with the same id.
"""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from canvas.server.views.markdown import Nodes, clean, highlight, render
from events import kinds as k
from events.losses import losses
from events.values import Status, Usage
from projections.state.messages import blocks
from projections.views.call import Calls, CallView, State
from projections.views.display import first_line
from projections.views.trace import early_end, note_of, warning_of


def ends_draft(event: k.Event) -> bool:
    """Whether what was streamed is now either in the log or void."""
    if isinstance(event, k.ProgramReported):
        return event.kind in ("prompted", "said")
    return isinstance(event, k.ModelTurn | k.ModelFailed | k.ResultReturned)


class _Row(Struct, kw_only=True, tag=str.lower):
    id: str
    request: int  # 0: the one that began before the first event that was read


class Attached(Struct):
    name: str
    is_image: bool


class Asked(_Row):
    text: str
    sender: str | None
    queued: bool
    attached: list[Attached] = []  # the row's id is the `seq` of the event that holds them


class Said(_Row):
    nodes: Nodes


class Thought(_Row):
    text: str


class Call(_Row):
    call: str
    name: str
    subject: str
    state: State
    outcome: str
    events: list[int]  # the `seq` of its start and of its result, which hold the rest


class Wake(_Row):
    results: int
    text: str


class Note(_Row):
    kind: Literal["note", "warning", "question"]
    text: str
    attached: list[Attached] = []


class Ending(_Row):
    status: Status
    text: str  # why, unless it is done
    usage: Usage
    has_changes: bool


Row = Asked | Said | Thought | Call | Wake | Note | Ending


class CallDetail(Struct):
    diff: Nodes
    arguments: dict[str, str]
    output: str


def call_row(call: CallView, request: int, events: list[int]) -> Call:
    return Call(
        call.id,
        first_line(call.verb),
        first_line(call.subject),
        "failed" if call.command_failed else call.state,
        first_line(call.outcome),
        events,
        id=f"{events[0]}/{call.id}",
        request=request,
    )


def _attached(event: k.RequestReceived | k.NoteAdded) -> list[Attached]:
    return [Attached(first_line(each.name), bool(each.image)) for each in event.attachments]


def detail_of(call_id: str, events: list[k.Event]) -> CallDetail:
    calls, call = Calls(), CallView(call_id)
    for event in events:
        call = next((each for each in calls.feed(event) if each.id == call_id), call)
    given = msgspec.json.decode(call.input)
    arguments = {
        clean(name): clean(value if isinstance(value, str) else msgspec.json.encode(value).decode())
        for name, value in (given if isinstance(given, dict) else {"": given}).items()
    }
    diff = highlight(clean(call.diff), "diff") if call.diff else []
    return CallDetail(diff, arguments, clean(call.output))


class Transcript:
    """Feed it one agent's events, in order, from any point. One that it has seen gives nothing."""

    def __init__(self) -> None:
        self.seq = 0
        self.request = 0  # the running one, else the last that ended
        self.last_ended = 0
        self.queued: dict[int, Asked] = {}
        self.changing: set[int] = set()  # requests with something to review
        self.calls = Calls()
        self.begun: dict[str, int] = {}  # open call: the `seq` that began it

    def feed(self, event: k.Event) -> list[Row]:
        if event.seq <= self.seq:
            return []
        self.seq = event.seq
        return list(self._rows(event))

    def ends_in_queue(self, event: k.Event) -> bool:
        return isinstance(event, k.ResultReturned) and event.request in self.queued

    def _rows(self, event: k.Event) -> Iterator[Row]:
        here: dict[str, Any] = {"id": str(event.seq), "request": self.request}
        match event:
            case k.RequestReceived(request=request):
                sender = event.line.asker.agent if event.line else event.sender
                text, id = clean(event.text), str(event.seq)
                asked = Asked(text, sender or None, queued=True, id=id, request=request)
                asked.attached = _attached(event)
                self.queued[request] = asked
                yield asked
            case k.RequestStarted():
                self.request = event.request
                yield from self._leave_queue(event.request)
            case k.ResultReturned():
                yield from self._ending(event)
            case k.ModelTurn():
                if not event.summary:
                    yield from self._turn(event)
            case k.ProgramReported(kind="said"):
                yield Said(render(event.text), **here)
            case k.ParentWoken():
                self.changing.add(self.request)  # its colleagues may have changed files
                yield Wake(len(event.requests), clean(event.text), **here)
            case k.QuestionAsked():
                yield Note("question", clean(event.text), **here)
            case k.NoteAdded() if event.attachments:
                yield Note("note", clean(note_of(event)), _attached(event), **here)
            case _:
                rows = [(self._call(call), call.is_news) for call in self.calls.feed(event)]
                yield from (row for row, is_news in rows if is_news)
                if isinstance(event, k.ToolReturned | k.FilesChanged) and event.changes:
                    self.changing.add(self.request)
                    if lost := "\n".join(losses(event.changes)):
                        yield Note("warning", clean(lost), id=f"{event.seq}!", request=self.request)
                if text := warning_of(event):
                    yield Note("warning", clean(text), **here)
                elif text := note_of(event):
                    yield Note("note", clean(text), **here)

    def _leave_queue(self, request: int) -> Iterator[Row]:
        if asked := self.queued.pop(request, None):
            yield msgspec.structs.replace(asked, queued=False)

    def _ending(self, event: k.ResultReturned) -> Iterator[Row]:
        self.last_ended = max(self.last_ended, event.request)
        if not self.ends_in_queue(event):
            self.request = self.last_ended
        yield from self._leave_queue(event.request)
        why = "" if event.status == "done" else clean(event.text)
        id, has_changes = str(event.seq), event.request in self.changing
        yield Ending(event.status, why, event.usage, has_changes, id=id, request=event.request)

    def _turn(self, turn: k.ModelTurn) -> Iterator[Row]:
        for number, block in enumerate(blocks(turn.content)):
            id = f"{turn.seq}.{number}"
            if block.type == "tool_use":
                yield self._call(self.calls.asked(turn.agent, block))
            elif block.type == "text" and block.text.strip():
                yield Said(render(block.text), id=id, request=self.request)
            elif block.type == "thinking" and block.thinking:
                yield Thought(clean(str(block.thinking)), id=id, request=self.request)
        if why := early_end(turn):
            yield Note("warning", clean(why), id=str(turn.seq), request=self.request)

    def _call(self, call: CallView) -> Call:
        if call.state == "open":
            self.begun[call.id] = self.seq
            return call_row(call, self.request, [self.seq])
        return call_row(call, self.request, [self.begun.pop(call.id, self.seq), self.seq])
