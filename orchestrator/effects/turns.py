"""One attempt at a model turn. A failure is logged with its time to retry, so a wait is state."""

import asyncio
import random
import re
import time
from functools import partial

from msgspec import Raw

from events.kinds import ModelFailed, ModelTurn
from orchestrator.effects.workspaces import workspace
from orchestrator.engine.engine import Work
from orchestrator.models.outcome import Failure
from orchestrator.rules.request_body import request_body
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
    model, summary = session.model(request), request.compaction is not None
    reply = await engine.models.ask(
        sender.server_for(model),
        model,
        partial(request_body, session, agent, await engine.prompt(agent.profile.prompt.body)),
        settings=sender.settings.model,
        session=session.id,
        used_ids=agent.memory.call_ids,
        on_text=None if summary else partial(engine.feed.delta, session, agent.name),
    )
    if isinstance(reply, Failure):
        retry_at = _retry_at(reply, request.failures) if reply.kind == "passing" else 0.0
        message = sender.masked(reply.message)
        failed = ModelFailed(
            reply.kind, message, retry_at, reply.window, reply.usage, agent=agent.name
        )
        engine.submit(session, failed, sync=False)
        return
    answers = agent.subagent_of and reply.stop != "tool_use" and not summary
    turn = ModelTurn(
        Raw(reply.content),
        reply.stop,
        reply.usage,
        reply.seconds,
        agent.memory.checksum,
        reply.detail,
        summary,
        await _unread(work, text_of(reply.content)) if answers else (),
        agent=agent.name,
    )
    engine.submit(session, turn, sync=False)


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
