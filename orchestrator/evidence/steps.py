"""The call behind a logged change, and what its agent had said by then."""

from typing import NamedTuple

from events import kinds as e
from orchestrator.history.past import Past
from projections.state.messages import blocks, text_in, thinking_in
from projections.state.session import Ran, Request
from projections.views.call import Calls, CallView
from projections.views.changes import Entry, brought_by
from projections.wire.evidence import Run


class Cause(NamedTuple):
    call: CallView  # has no tool if no call made the change
    reason: str
    asked_at: int  # the event that asked for the call


def cause_of(past: Past, entry: Entry) -> Cause:
    calls, reason, asked_at = Calls(), "", entry.began
    asked: dict[str, int] = {}
    for event in past.events:
        if event.agent != entry.agent or event.seq > entry.seq:
            continue
        views = calls.feed(event)
        if isinstance(event, e.RequestStarted):
            reason = ""
        elif isinstance(event, e.ProgramReported) and event.kind == "said":
            reason = event.text
        elif isinstance(event, e.ModelTurn) and not event.summary:
            content = blocks(event.content)
            reason = text_in(content).strip() or thinking_in(content).strip() or reason
        if event.seq == entry.seq and views:
            return Cause(views[0], reason, asked.get(views[0].id, asked_at))
        asked |= {view.id: event.seq for view in views}
    return Cause(CallView(""), reason, asked_at)


def step_before_hook(past: Past, entry: Entry) -> Entry | None:
    """For a hook's change, the change to that file by the call that the hook ran after."""
    own = [event for event in past.events if event.agent == entry.agent and event.seq <= entry.seq]
    calls = {event.seq: event.call for event in own if isinstance(event, e.ToolReturned)}
    relayed = (event for event in reversed(own) if isinstance(event, e.CallRelayed))
    about = next((event.about for event in relayed if event.call == calls.get(entry.seq)), None)
    steps = (x for x in reversed(past.entries) if x.change.path == entry.change.path)
    return next((x for x in steps if about and calls.get(x.seq) == about), None)


def commands_of(past: Past, request: Request) -> list[tuple[Request, Ran]]:
    """Those of the request and of all that it brought, in order."""
    inner = (other for other in past.session.requests.values() if brought_by(request, other))
    ran = [(other, command) for other in inner for command in other.commands]
    return sorted(ran, key=lambda pair: pair[1].seq)


def run_of(request: Request, ran: Ran) -> Run:
    """A failure that a pipe hid counts as one."""
    status = ran.facts.piped_exit if ran.exit == 0 and ran.facts.piped_exit else ran.exit
    is_check = ran is request.last_check
    return Run(ran.command, status, ran.facts.last_line, is_check=is_check, agent=request.agent)
