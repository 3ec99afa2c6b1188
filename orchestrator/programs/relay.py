"""A program's call of a team tool. It takes the same path as a model's, and never blocks for long.

MCP clients give up on a call after about a minute. So a slow call answers that it is still open,
and the same call made again joins it.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from typing import Any

from msgspec import Raw

from events.codec import encode
from events.kinds import CallRelayed, QuestionAsked
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput, Refused, not_working
from orchestrator.programs.passes import Pass
from projections.state.session import Call, Session
from projections.wire.programs import Relay, Relayed
from tools.files.secrets import mask

MAX_OPEN_CALLS = 100
MAX_NAME_CHARS = 100


async def call_tool(engine: Engine, held: Pass, order: Relay) -> Relayed:
    session, agent = held.session, held.agent
    if not agent.request:
        raise not_working(agent.name)
    secrets = (*(await engine.senders.get(agent.request.terms.sender)).secrets, held.token)
    name = mask(order.name, secrets)[:MAX_NAME_CHARS]
    try:
        arguments = encode(_masked(order.arguments, secrets))
    except RecursionError:
        raise BadInput("The arguments are nested too deeply.") from None
    call = held.unfinished.pop((name, arguments), None) or _begin(engine, held, name, arguments)
    await within(order.seconds, engine, session, lambda: call.result or _is_news(held, call))
    if call.result:
        return Relayed(call.result.text, call.result.error)
    held.unfinished[name, arguments] = call
    question = session.questions.get(call.question)
    state = told_of(held, question) if question else "This call is still running."
    return Relayed(f"{state} Make exactly the same call again to wait for it. It runs only once.")


async def within(
    seconds: float, engine: Engine, session: Session, condition: Callable[[], object]
) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await engine.feed.until(session, condition)


def told_of(held: Pass, question: QuestionAsked) -> str:
    held.questions.add(question.question)
    if question.kind == "question":
        return "The user has your question, and has not answered yet."
    return (
        f"{question.text} Only the user may answer, in a terminal: "
        f"`orq answer {held.session.id}-{question.question} yes` or `no`."
    )


def _is_news(held: Pass, call: Call) -> bool:
    """A user who runs the program is looking at it, not at orq's questions."""
    asking = call.stage == "asking" and call.question not in held.questions
    return asking and held.agent.profile.attached


def _begin(engine: Engine, held: Pass, name: str, arguments: bytes) -> Call:
    agent, id = held.agent, f"mcp-{token_hex(6)}"
    if agent.open_calls >= MAX_OPEN_CALLS:
        raise Refused(f"{agent.name} already has {MAX_OPEN_CALLS} calls open. Wait for them.")
    relayed = CallRelayed(id, name, Raw(arguments), "program", agent=agent.name)
    last = engine.submit(held.session, relayed)[-1]
    if call := agent.calls.get(id):
        return call
    raise Refused(getattr(last, "text", ""))  # the rules answered at once: no such tool


def _masked(value: Any, secrets: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return {mask(key, secrets): _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    return mask(value, secrets) if isinstance(value, str) else value
