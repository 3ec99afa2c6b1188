"""The agent behind `orq mcp`: a program that the user runs. One request lasts while it is there.

Its turn ends only when it asks for a round that is complete, so it may call a tool at any time.
When it leaves, its colleagues finish, and their results wait for the next client of that name.
"""

import asyncio
import time

from msgspec import Raw
from msgspec.structs import replace

from events import kinds as e
from events.codec import encode
from orchestrator.engine.engine import Engine, Work
from orchestrator.errors import BadInput, Refused, not_working
from orchestrator.intake import lookup, profiles
from orchestrator.intake import send as intake
from orchestrator.programs.passes import Pass, Passes
from orchestrator.programs.relay import told_of, within
from orchestrator.rules import words
from projections.state import names
from projections.state.messages import ASSISTANT, user_text
from projections.state.session import Agent, Request, Session
from projections.views.agents import holding_up
from projections.wire.programs import Attach, Relayed

RETURN_SECONDS = 10  # for a client to show up, after it attaches or the daemon starts
RETURN_POLL_SECONDS = 0.1
LEFT = "The user's program left before it read its colleagues' results."
WAIT_TOOL = {
    "name": "esperar",
    "description": "Wait for all the colleagues that have a task, and get their results together. "
    "If it returns before they finish, call it again.",
    "input_schema": {"type": "object", "properties": {}},
}


async def attach(engine: Engine, order: Attach) -> Pass:
    """Gives the client a pass and an open request, unless it has them."""
    passes = engine.service(Passes)
    held = passes.by_token.get(order.token)
    if held and not held.agent.profile.attached:
        raise Refused("This token is not for `orq mcp`'s own agent.")
    if held and (request := held.agent.request) and not request.stop:
        return held
    project, name = await lookup.locate(engine, order.folder, order.agent)
    found = (held.session, held.agent) if held else None
    if not found and names.key(name) in project.agents:
        found = await lookup.agent_at(engine, order.folder, order.agent)
    if found:
        await _check_free(engine, *found, held, returning=bool(order.token))
    if not (found and found[1].request):
        sender = await intake.sender_in(engine, project.path, order.env, order.settings)
        terms = replace(await profiles.terms(engine, sender, needs_model=False), check="")
        async with intake.dropping_if_refused(engine, terms):
            if not found:
                profile = profiles.attached(engine, sender)
                session = await intake.open_session(engine, project, name, profile)
                found = session, session.first
            _check_alone(passes, found[1], held)
            received = e.RequestReceived(
                words.ATTACHED, terms=terms, attaches=True, agent=found[1].name
            )
            engine.submit(found[0], received)
    if not held:
        _check_alone(passes, found[1], held)
        held = passes.issue(*found)
        asyncio.get_running_loop().call_later(RETURN_SECONDS, _expire, passes, held)
    agent = held.agent
    await engine.feed.until(held.session, lambda: not agent.queue or agent.queue[0].started_at)
    return held


async def ask(work: Work) -> None:
    """Stands for the turn: it ends the request once the client has left and the work is in."""
    engine, session, agent, request = work.engine, work.session, work.agent, work.agent.queue[0]
    passes = engine.service(Passes)
    deadline = time.monotonic() + RETURN_SECONDS
    while work.resumed and time.monotonic() < deadline and not passes.held_for(agent):
        await asyncio.sleep(RETURN_POLL_SECONDS)
    while (held := passes.held_for(agent)) or not _is_quiet(agent, request):
        if held:
            await held.revoked.wait()
        await engine.feed.until(session, lambda: _is_quiet(agent, request))
    if request.round:
        engine.submit(session, e.RequestStopped(request.id, "cancelled", LEFT, agent=agent.name))
    else:
        _end_turn(engine, session, agent, "The user's program left.")


async def wait(engine: Engine, held: Pass, seconds: float) -> Relayed:
    """`esperar`. Nothing is lost when its answer is: with nothing new, it repeats the last one."""
    session, agent = held.session, held.agent
    if not (request := agent.request):
        raise not_working(agent.name)

    def has_turn() -> bool:
        complete = bool(request.round) and not request.outstanding
        return (agent.steered or complete) and not agent.open_calls and not request.stop

    def has_news() -> bool:
        asked = {question.question for question in holding_up(session, request)}
        idle = not (request.round or agent.open_calls)  # an open call may yet give tasks
        return bool(request.result or idle or has_turn() or asked - held.questions)

    await within(seconds, engine, session, has_news)
    if has_turn():
        _end_turn(engine, session, agent, "Waiting for my colleagues.")
    if request.stop:
        results = (note.text for note in agent.notes)
        return Relayed("\n\n".join([request.stop.why, *results]), error=True)
    told = _told(agent.memory.messages[agent.prompted :], request.text)
    if told:
        engine.submit(session, e.ProgramReported("prompted", "", agent=agent.name))
    if request.round or agent.open_calls:
        working = ", ".join(task.agent for task in request.round if not task.result)
        told += (told_of(held, question) for question in holding_up(session, request))
        told.append(f"Still working: {working or 'your own calls'}. Call esperar again.")
    elif not told:
        last = _told(agent.memory.messages, request.text)[-1:]
        idle = "No colleague has a task."
        told = [f"{idle} The last that you were told:", *last] if last else [idle]
    return Relayed("\n\n".join(told))


def _told(messages: list[bytes], opening: str) -> list[str]:
    """All but `opening`, the text of the request that attached it, which is no news."""
    texts = (user_text(message) for message in messages if not message.startswith(ASSISTANT))
    return [text for whole in texts if (text := whole.removesuffix(opening).strip())]


def _end_turn(engine: Engine, session: Session, agent: Agent, text: str) -> None:
    content = Raw(encode([{"type": "text", "text": text}]))
    engine.submit(session, e.ModelTurn(content, "end_turn", agent=agent.name))


def _is_quiet(agent: Agent, request: Request) -> bool:
    return not request.outstanding and all(c.stage == "asking" for c in agent.calls.values())


async def _check_free(
    engine: Engine, session: Session, agent: Agent, held: Pass | None, returning: bool
) -> None:
    if not agent.profile.attached:
        raise BadInput(f"{agent.name} is another agent of this project. Choose another name.")
    _check_alone(engine.service(Passes), agent, held)
    await engine.feed.until(session, lambda: not (agent.request and agent.request.stop))
    result = agent.latest.result if agent.latest else None
    if returning and result and result.status == "limit":  # or no limit would hold
        results = "".join(f"\n\n{note.text}" for note in agent.notes)
        raise Refused(f"{result.text} The user can go on by restarting `orq mcp`.{results}")


def _check_alone(passes: Passes, agent: Agent, held: Pass | None) -> None:
    if passes.held_for(agent) not in (None, held):
        raise BadInput(f"Another `orq mcp` is {agent.name} now. Choose another name.")


def _expire(passes: Passes, held: Pass) -> None:
    if not held.present:
        passes.revoke(held)
