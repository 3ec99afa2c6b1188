"""What one agent received, did and said, told for another agent to read.

Observations stay out: the reader may not have the permissions that they were made with.
"""

from collections.abc import Iterable, Iterator, Mapping

from events import kinds as e
from projections.state.messages import blocks
from projections.views.call import Calls, CallView
from projections.views.display import brief


def activity(events: Iterable[e.Event], subjects: Mapping[str, str] | None = None) -> str:
    """Its requests, the latest first. Every text is whole, since a wake may have cut it."""
    tasks: dict[int, str] = {}
    requests: list[list[str]] = [[]]
    calls = Calls(subjects)
    for event in events:
        if isinstance(event, e.RequestReceived):
            tasks[event.request] = f"received from {event.sender or 'the user'}: {event.text}"
        elif isinstance(event, e.RequestStarted):
            requests.append([tasks.pop(event.request, "began a request")])
        elif isinstance(event, e.ResultReturned) and event.request in tasks:
            del tasks[event.request]  # cancelled while it was queued
        else:
            requests[-1] += _steps(event, calls)
    requests.append([f"queued, {task}" for task in tasks.values()])
    return "\n\n".join("\n".join(steps) for steps in requests[::-1] if steps) or "It had no task."


def _steps(event: e.Event, calls: Calls) -> Iterator[str]:
    match event:
        case e.ModelTurn() if not event.summary:
            for block in blocks(event.content):
                if block.type == "text":
                    yield f"said: {block.text}"
                elif block.type == "tool_use":
                    yield _step(calls.asked(event.agent, block))
        case e.ProgramReported(kind="said"):
            yield f"said: {event.text}"
        case e.ResultReturned():
            yield (
                "ended: done" if event.status == "done" else f"ended: {event.status}. {event.text}"
            )
        case _:
            yield from map(_step, calls.feed(event))


def _step(call: CallView) -> str:
    if call.state == "open":
        return f"called {call.tool} {brief(call.subject)}"
    if call.exit is not None:
        return f"  {call.status}"
    return "  failed" if call.state == "failed" else "  ok"
