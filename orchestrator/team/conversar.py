"""`conversar`: one message over a line, and its reply. The rules decide whether it may go.

The peer's request is keyed by this call, so after a crash the message is found, not sent again.
"""

import asyncio

from pydantic import Field

from events.values import Line, Peer, Plan
from orchestrator.errors import Refused
from orchestrator.intake import profiles, prompts
from orchestrator.intake import send as intake
from orchestrator.rules import lines
from orchestrator.rules.limits import task_problem
from orchestrator.team.context import TeamContext, team_tool
from projections.state.lines import line_key
from projections.state.session import Request, Session
from tools.tool import Arguments, Outcome

MAX_MESSAGE_CHARS = 30_000  # all of it must fit in the question that the user is shown


class Conversar(Arguments):
    agente: str
    proyecto: str
    tema: str = Field(pattern=r"\S", max_length=lines.MAX_TOPIC_CHARS)
    mensaje: str = Field(max_length=MAX_MESSAGE_CHARS)
    falta: str | None = Field(None, description="why you need more messages")


async def inspect(call: Conversar, caller: TeamContext) -> Plan:
    if problem := task_problem(call.mensaje):
        raise Refused(problem)
    project = await caller.engine.roster.named(call.proyecto)
    lines.check_other_project(caller.session, project.path)
    peer = project.find(call.agente)
    me = lines.end_of(caller.session, caller.agent)
    line = Line(me, Peer(peer.session, peer.name, peer.path), call.tema.strip())
    lines.check_no_circle(caller.engine.loaded, line)
    return Plan(preview=call.mensaje, line=line, missing=call.falta or "")


async def run(call: Conversar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    if not plan.line:
        raise Refused("There is no line.")
    engine, key = caller.engine, f"line-{caller.context.job}"
    theirs = await engine.session(plan.line.peer.session)
    request = lines.delivered(theirs, plan.line, key)
    if not request:
        request = await _deliver(caller, theirs, plan.line, call.mensaje, key)
    cancelling = engine.spawn(_cancel_on(stop, caller, theirs, request))
    try:
        await engine.feed.until(theirs, lambda: request.result)
    finally:
        cancelling.cancel()
    text, failed = lines.reply(request)
    return Outcome(text, error=failed, usage=request.spent)


async def _deliver(
    caller: TeamContext, theirs: Session, wanted: Line, message: str, key: str
) -> Request:
    """The asker pays and lends its model. What may be read is for the peer's project to say."""
    engine = caller.engine
    there = await intake.sender_in(engine, theirs.project, caller.sender.env, {})
    settings = caller.sender.settings
    lent = {"model": settings.model, "subagent": settings.subagent, "notify": settings.notify}
    there.setup.settings = there.settings.model_copy(update=lent)
    terms = await profiles.terms(engine, there, needs_model=False)
    topic = caller.session.lines[line_key(wanted)].topic
    text = prompts.line_message(caller.agent.name, caller.session.project_name, topic, message)
    async with intake.dropping_if_refused(engine, terms):
        received = lines.message(engine.loaded, wanted, text, peer_terms=terms, key=key)
        engine.submit(theirs, received)
    return theirs.requests[theirs.keys[key]]


async def _cancel_on(
    stop: asyncio.Event, caller: TeamContext, theirs: Session, request: Request
) -> None:
    await stop.wait()
    caller.engine.submit(theirs, lines.withdrawal(request))


TOOL = team_tool(
    "conversar",
    "Ask another project's agent, if the user allows that pair and tema. "
    "Facts only: the user decides scope and priority.",
    Conversar,
    inspect,
    run,
)
