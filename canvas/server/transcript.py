"""An agent's events as its terminal shows them: words whole, calls and observations in brief.

It is pure, and its text holds no control character.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, Struct

from events import kinds as k
from events.values import Status
from projections.state.calls import subject_of
from projections.state.messages import blocks
from projections.views.display import dollars, first_line, visible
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


def uses_of(turn: k.ModelTurn) -> Iterator[Use]:
    for block in blocks(turn.content):
        if block.type == "tool_use":
            name = str(block.name)
            yield Use(str(block.id), first_line(name), _about(name, block.input))


def _about(name: str, input: Raw) -> str:
    with suppress(ValueError, RecursionError):  # arguments may be of any shape
        return first_line(subject_of(name, bytes(input)))
    return ""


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
        uses = uses_of(event) if isinstance(event, k.ModelTurn) else iter(())
        for line in self.trace.feed(event):
            match line.kind, event:
                case "turn", _:
                    pass
                case _, k.DelegationSpawned() | k.NoteAdded(sender="", steer=False):
                    pass  # the header says who opened it, and orq's notes are for the model
                case "request", k.RequestReceived(sender=sender, line=carrier):
                    sender = carrier.asker.agent if carrier else sender
                    yield Entry("request", shown(f"{sender} › {event.text}"))
                case "done", k.ResultReturned():
                    yield Entry("done", dollars(event.usage.dollars))
                case "stopped", k.ResultReturned():
                    yield Entry(event.status, shown(event.text))
                case "text", _:
                    yield Entry("text", shown(line.text.removeprefix("← text ")))
                case "call", k.ModelTurn():
                    use = next(uses)
                    yield Entry("call", f"← {use.name} {use.subject}")
                case "call", k.CallRelayed():
                    name = event.by if event.by in ("check", "setup") else first_line(event.name)
                    yield Entry("call", f"← {name} {_about(event.name, event.input)}")
                case _, k.ToolReturned(exit=None):
                    yield Entry(line.kind, f"→ {first_line(event.text)}")
                case _, k.ToolReturned():  # how a command went is at the end of its output
                    rows = [row for row in event.text.split("\n") if row.strip(" \r-=")]
                    mark = "→ …" if len(rows) > COMMAND_ROWS else "→ "
                    for row in rows[-COMMAND_ROWS:]:
                        yield Entry(line.kind, mark + visible(row.rstrip()[:MAX_ROW_CHARS]))
                        mark = "  "
                case "note", _:
                    yield Entry(line.kind, first_line(line.text))
                case _:
                    yield Entry(line.kind, shown(line.text))
