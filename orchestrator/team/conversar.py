"""`conversar`: one message over a line, and its reply. The rules decide whether it may go.

The peer's request is keyed by this call, so after a crash the message is found, not sent again.
"""

import asyncio

from msgspec.structs import replace
from pydantic import Field

from events.kinds import RequestReceived, RequestStopped
from events.values import Line, Peer, Plan
from orchestrator.errors import Refused
from orchestrator.intake import profiles, prompts
from orchestrator.intake import send as intake
from orchestrator.rules.limits import task_problem
from orchestrator.team.context import TeamContext, team_need
from projections.state.lines import line_key
from projections.state.session import Request, Session
from projections.state.waits import would_circle
from tools.tool import Arguments, Outcome, Tool

MAX_TOPIC_CHARS = 200
MAX_MESSAGE_CHARS = 30_000  # all of it must fit in the question that the user is shown


class Conversar(Arguments):
    agente: str
    proyecto: str
    tema: str = Field(pattern=r"\S", max_length=MAX_TOPIC_CHARS)
    mensaje: str = Field(max_length=MAX_MESSAGE_CHARS)
    falta: str | None = Field(None, description="to ask for more balance: what is still missing")


async def inspect(call: Conversar, caller: TeamContext) -> Plan:
    if problem := task_problem(call.mensaje):
        raise Refused(problem)
    project = await caller.engine.roster.named(call.proyecto)
    if project.path == caller.session.project:
        raise Refused("A line joins two projects. In your own, use mirar or decir.")
    peer = project.find(call.agente)
    me = Peer(caller.session.id, caller.agent.name, caller.session.project)
    line = Line(me, Peer(peer.session, peer.name, peer.path), call.tema.strip())
    _check_no_circle(caller, line)
    return Plan((team_need(caller),), call.mensaje, line=line, missing=call.falta or "")


async def run(call: Conversar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    if not plan.line:
        raise Refused("There is no line.")
    engine, key = caller.engine, f"line-{caller.context.job}"
    theirs = await engine.session(plan.line.peer.session)
    if theirs.damaged:  # it will never answer
        raise Refused(f"{plan.line.peer.agent}'s session is damaged, so it cannot reply.")
    request = theirs.requests.get(theirs.keys.get(key, 0))
    if not request:
        if stop.is_set():
            raise Refused("The request ended before the message went out.")
        request = await _deliver(caller, theirs, plan.line, call.mensaje, key)
    cancelling = engine.spawn(_cancel_on(stop, caller, theirs, request))
    try:
        await engine.feed.until(theirs, lambda: request.result)
    finally:
        cancelling.cancel()
    result = request.result
    if result and result.status == "done":
        return Outcome(result.text, usage=request.spent)
    why = result.text if result else ""
    return Outcome(f"Error (function): there is no reply. {why}", error=True, usage=request.spent)


async def _deliver(
    caller: TeamContext, theirs: Session, wanted: Line, message: str, key: str
) -> Request:
    """The asker pays and lends its model. What may be read is for the peer's project to say."""
    engine, origin = caller.engine, caller.agent.queue[0].origin
    there = await intake.sender_in(engine, theirs.project, caller.sender.env, {})
    settings = caller.sender.settings
    lent = {"model": settings.model, "subagent": settings.subagent, "notify": settings.notify}
    there.setup.settings = there.settings.model_copy(update=lent)
    terms, ours = await profiles.terms(engine, there, needs_model=False), origin.terms
    terms = replace(
        terms,
        budget=ours.budget - origin.spent.dollars,
        max_tokens=ours.max_tokens and max(ours.max_tokens - origin.spent.tokens, 1),
        deny=(*terms.deny, *ours.deny),
        check="",
        setup="",
    )
    line, here = caller.session.lines[line_key(wanted)], caller.session.project_name
    text = prompts.line_message(caller.agent.name, here, line.topic, message)
    async with intake.dropping_if_refused(engine, terms):
        _check_no_circle(caller, line)
        received = RequestReceived(text, terms=terms, key=key, line=line, agent=line.peer.agent)
        engine.submit(theirs, received)
    return theirs.requests[theirs.keys[key]]


async def _cancel_on(
    stop: asyncio.Event, caller: TeamContext, theirs: Session, request: Request
) -> None:
    await stop.wait()
    why = "Cancelled: the asker's request has ended."
    caller.engine.submit(theirs, RequestStopped(request.id, "cancelled", why, agent=request.agent))


def _check_no_circle(caller: TeamContext, line: Line) -> None:
    if would_circle(caller.engine.loaded, line.asker, line.peer):
        raise Refused(
            f"{line.peer.agent} is itself waiting on you, so this would wait in a circle. "
            "Finish your task first."
        )


TOOL = Tool(
    "conversar",
    "team",
    "Message an agent of another project and get its reply, if the user allows that pair and tema. "
    "Facts only: scope, priority and what to build stay with the user.",
    Conversar,
    inspect,
    run,
)
