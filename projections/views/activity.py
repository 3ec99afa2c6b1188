"""What one agent received, did and said, told for another agent to read.

Observations stay out: the reader may not have the permissions that they were made with.
"""

from collections.abc import Iterable, Iterator

from events import kinds as e
from projections.state.calls import subject_of
from projections.state.messages import blocks
from projections.views.display import brief


def activity(events: Iterable[e.Event]) -> str:
    """Its requests, the latest first. Every text is whole, since a wake may have cut it."""
    tasks: dict[int, str] = {}
    requests: list[list[str]] = [[]]
    for event in events:
        if isinstance(event, e.RequestReceived):
            tasks[event.request] = f"received from {event.sender or 'the user'}: {event.text}"
        elif isinstance(event, e.RequestStarted):
            requests.append([tasks.pop(event.request, "began a request")])
        elif isinstance(event, e.ResultReturned) and event.request in tasks:
            del tasks[event.request]  # cancelled while it was queued
        else:
            requests[-1] += _steps(event)
    requests.append([f"queued, {task}" for task in tasks.values()])
    return "\n\n".join("\n".join(steps) for steps in requests[::-1] if steps) or "It had no task."


def _steps(event: e.Event) -> Iterator[str]:
    match event:
        case e.ModelTurn() if not event.summary:
            for block in blocks(event.content):
                if block.type == "text":
                    yield f"said: {block.text}"
                elif block.type == "tool_use":
                    yield f"called {block.name} {brief(subject_of(block.name, bytes(block.input)))}"
        case e.ProgramReported(kind="said"):
            yield f"said: {event.text}"
        case e.CallRelayed():
            yield f"called {event.name} {brief(subject_of(event.name, bytes(event.input)))}"
        case e.ToolReturned() if event.exit is not None:
            yield f"  exit {event.exit}"
        case e.ToolReturned():
            yield "  failed" if event.error else "  ok"
        case e.ResultReturned():
            yield (
                "ended: done" if event.status == "done" else f"ended: {event.status}. {event.text}"
            )
