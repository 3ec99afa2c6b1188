"""An agent's events as its terminal shows them: words whole, calls and observations in brief.

It is pure, and its text holds no control character.
"""

from collections.abc import Iterator

from msgspec import Struct

from events import kinds as k
from events.values import Status
from projections.views.call import CallView
from projections.views.display import cost, first_line, visible
from projections.views.trace import Kind, Trace

MAX_TEXT_CHARS = 50_000
COMMAND_ROWS = 4
MAX_ROW_CHARS = 160
# After these, what was streamed is either in the log or void.
ENDS_DRAFT = (k.ModelTurn, k.ModelFailed, k.ProgramReported, k.ResultReturned)


class Entry(Struct, array_like=True):
    kind: Kind | Status
    text: str


class Use(Struct):
    """A tool call, in brief."""

    id: str
    name: str
    subject: str


def shown(text: str) -> str:
    text = text.strip()
    return visible(text if len(text) <= MAX_TEXT_CHARS else f"{text[:MAX_TEXT_CHARS]}…")


def use_of(call: CallView) -> Use:
    return Use(call.id, first_line(call.name), first_line(call.subject))


def _call_entries(kind: Kind, call: CallView) -> Iterator[Entry]:
    if call.state == "open":
        use = use_of(call)
        yield Entry(kind, f"← {use.name} {use.subject}")
    elif call.exit is None:
        yield Entry(kind, f"→ {first_line(call.output)}")
    else:  # how a command went is at the end of its output
        rows, more = call.tail(COMMAND_ROWS)
        mark = "→ …" if more else "→ "
        for row in rows:
            yield Entry(kind, mark + visible(row[:MAX_ROW_CHARS]))
            mark = "  "


class Transcript:
    """Feed it one agent's events, in order. One that it has seen gives nothing."""

    def __init__(self, agent: str) -> None:
        self.trace = Trace(agent, full=True)
        self.seq = 0

    def feed(self, event: k.Event) -> list[Entry]:
        if event.seq <= self.seq:
            return []
        self.seq = event.seq
        return list(self._entries(event))

    def _entries(self, event: k.Event) -> Iterator[Entry]:
        for line in self.trace.feed(event):
            match line.kind, event:
                case _ if line.call:
                    yield from _call_entries(line.kind, line.call)
                case "turn", _:
                    pass
                case _, k.DelegationSpawned() | k.NoteAdded(sender="", steer=False):
                    pass  # the header says who opened it, and orq's notes are for the model
                case "request", k.RequestReceived(sender=sender, line=carrier):
                    sender = carrier.asker.agent if carrier else sender
                    yield Entry("request", shown(f"{sender} › {event.text}"))
                case "done", k.ResultReturned():
                    yield Entry("done", cost(event.usage))
                case "stopped", k.ResultReturned():
                    yield Entry(event.status, shown(event.text))
                case "text", _:
                    yield Entry("text", shown(line.body))
                case "note", _:
                    yield Entry(line.kind, first_line(line.text))
                case _:
                    yield Entry(line.kind, shown(line.text))
