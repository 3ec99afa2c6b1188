"""One attempt at a model turn. A failure is logged with its time to retry, so a wait is state."""

import asyncio
import random
import re
import time
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from events.kinds import ModelFailed, ModelTurn
from events.values import Part
from orchestrator.effects.reading import understood
from orchestrator.effects.workspaces import workspace
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput
from orchestrator.models.choice import require_price
from orchestrator.models.claude import is_claude
from orchestrator.models.outcome import Failure, Reply
from orchestrator.models.protocols.table import PROTOCOLS
from orchestrator.models.server import origin_of
from orchestrator.rules.request_body import turn_of
from projections.state.images import image_places
from projections.state.messages import text_of

FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 60
MAX_NAMED_FILES = 200
PATH = re.compile(r"[\w.@+/-]{3,300}")


async def ask(work: Work) -> None:
    engine, session, agent = work.engine, work.session, work.agent
    request = agent.queue[0]
    if request.failure:
        await asyncio.sleep(request.failure.retry_at - time.time())
    sender = await engine.senders.get(request.terms.sender)
    summary = request.compaction is not None
    try:
        reply = await _attempt(work, sender)
    finally:
        engine.meters.end(agent)
    if isinstance(reply, Failure):
        engine.submit(session, _failed(work, sender, reply), sync=False)
        return
    content, stop = reply.content, reply.stop
    if not summary:
        prompt = agent.profile.prompt
        content, stop = understood(content, stop, prompt.tools, after_words=bool(prompt.cue))
    answers = agent.subagent_of and stop != "tool_use" and not summary
    turn = ModelTurn(
        Raw(content),
        stop,
        reply.usage,
        reply.seconds,
        agent.memory.checksum,
        reply.detail,
        summary,
        await _unread(work, text_of(reply.content)) if answers else (),
        origin=reply.origin,
        agent=agent.name,
    )
    engine.submit(session, turn, sync=False)


async def _attempt(work: Work, sender: Sender) -> Reply | Failure:
    engine, session, agent = work.engine, work.session, work.agent
    turn = turn_of(session, agent, await engine.prompt(agent.profile.prompt.body))
    request = agent.queue[0]
    try:  # the agent may be older than these settings, or a line's peer
        server = sender.server_for(turn.model)
        if request.terms.budget_set and (request.on_fallback or not request.turns):
            await engine.models.loaded()
            require_price(sender.setup, turn.model, server)
    except BadInput as error:
        return Failure("final", str(error))
    if "bearer" in turn.refused:
        server = replace(server, bearer=False)
    summary = request.compaction is not None
    return await engine.models.ask(
        server,
        turn.model,
        partial(PROTOCOLS[server.api].body, turn, server, origin_of(server, turn.model.name)),
        settings=sender.settings.model,
        session=session.id,
        used_ids=agent.memory.call_ids,
        prompt_tokens=agent.memory.tokens(agent.profile.prompt.size),
        long_cache=turn.long_cache and is_claude(turn.model.name),
        on_delta=None if summary else partial(engine.feed.delta, session, agent.name),
        on_start=partial(engine.meters.start, session, agent),
    )


def _failed(work: Work, sender: Sender, failure: Failure) -> ModelFailed:
    request = work.agent.queue[0]
    part = next((part for part in failure.parts if _was_sent(work, part)), None)
    kind = "final" if failure.kind == "unsupported" and not part else failure.kind
    return ModelFailed(
        kind,
        sender.masked(failure.message),
        retry_at=_retry_at(failure, request.failures) if kind == "passing" else 0.0,
        window=failure.window,
        usage=failure.usage,
        part=part,
        limit=failure.limit if part == "max_tokens" else 0,
        places=failure.places if part == "image" else (),
        agent=work.agent.name,
    )


def _was_sent(work: Work, part: Part) -> bool:
    """An error's words may fit several parts. Only one that the request had can be meant."""
    model, memory = work.session.model(work.agent.queue[0]), work.agent.memory
    if part in work.session.refused(model):
        return part == "max_tokens"
    if part in ("image", "images"):
        return bool(image_places(memory.messages))
    if part in ("reasoning", "no_reasoning", "unsigned_call"):
        return bool(memory.turn_starts())
    return part != "effort" or bool(model.effort)


def _retry_at(failure: Failure, failures: int) -> float:
    backoff = min(FIRST_RETRY_SECONDS * 2.0 ** min(failures, 10), MAX_RETRY_SECONDS)
    return time.time() + max(failure.wait_seconds, backoff * random.uniform(0.5, 1))


async def _unread(work: Work, answer: str) -> tuple[str, ...]:
    """The project files that a subagent's answer names, and that it never opened."""
    inside = work.agent.profile.folder + "/"
    words = (w.rstrip(".").removeprefix(inside).removeprefix("./") for w in PATH.findall(answer))
    named = [
        word
        for word in dict.fromkeys(words)
        if ("." in word or "/" in word or word.istitle())
        and not word.startswith(("/", "../"))
        and word not in work.agent.seen
    ]
    return tuple(await workspace(work).existing(named[:MAX_NAMED_FILES])) if named else ()
