"""What one agent received, did and said, told for another agent to read."""

from collections.abc import Iterable, Iterator

from events import kinds as e
from projections.messages import blocks
from projections.views import brief

MAX_STEP_CHARS = 1500


def activity(events: Iterable[e.Event]) -> str:
    """Its last result whole, then the steps, oldest first."""
    steps, last = [], ""
    for event in events:
        steps += _steps(event)
        if isinstance(event, e.ResultReturned):
            last = f"Its last result ({event.status}):\n{event.text}\n\n"
    return (
        last + "\n".join(["What it received and did:", *steps]) if steps else "It has had no task."
    )


def _steps(event: e.Event) -> Iterator[str]:
    match event:
        case e.RequestReceived():
            yield f"received from {event.sender or 'the user'}: {brief(event.text, MAX_STEP_CHARS)}"
        case e.ModelTurn() if not event.summary:
            for block in blocks(event.content):
                if block.type == "text":
                    yield f"said: {brief(block.text, MAX_STEP_CHARS)}"
                elif block.type == "tool_use":
                    yield f"called {block.name} {brief(bytes(block.input).decode())}"
        case e.ProgramReported(kind="said"):
            yield f"said: {brief(event.text, MAX_STEP_CHARS)}"
        case e.CallRelayed():
            yield f"called {event.name} {brief(bytes(event.input).decode())}"
        case e.ToolReturned():
            yield f"  got: {brief(event.text)}"
        case e.ResultReturned():
            yield f"ended: {event.status}"
