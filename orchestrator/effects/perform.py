"""Performs one effect. One that breaks fails its own request, and nothing else."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import assert_never

from msgspec.structs import replace

from events import kinds as e
from events.blobs import blob_id
from events.errors import Expected
from orchestrator.crashes import report_crash
from orchestrator.effects import calls, tries, turns
from orchestrator.effects.workspaces import renew, with_outlook, workspace
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Work
from orchestrator.errors import Refused
from orchestrator.intake import profiles, prompts, situation
from orchestrator.rules.due import (
    Ask,
    Begin,
    CheckAttempt,
    Effect,
    Expire,
    Inspect,
    IntegrateAttempt,
    OpenAttempts,
    Run,
    Save,
)
from projections.state.requests import seconds_queued
from projections.state.session import Request
from projections.views.display import brief
from tools.pipeline import fit

MAX_REASON_BYTES = 2000
QUEUED_LOOK_SECONDS = 0.1


async def perform(work: Work, effect: Effect) -> None:
    request = work.agent.request
    try:
        match effect:
            case Ask() if work.agent.native:
                await turns.ask(work)
            case Ask():
                await _ask_program(work)
            case Inspect():
                await calls.inspect(work, work.agent.calls[effect.call])
            case Run():
                await calls.run(work, work.agent.calls[effect.call])
            case Begin():
                await _begin(work, effect)
            case Save():
                await _save(work)
            case CheckAttempt():
                await tries.check(work, effect)
            case OpenAttempts():
                await tries.open_attempts(work)
            case IntegrateAttempt():
                await tries.integrate(work, effect)
            case Expire():
                await _expire(work, effect)
            case _:
                assert_never(effect)
    except Exception as error:
        _fail(work, effect, request, _reason(error))


def _fail(work: Work, effect: Effect, request: Request | None, why: str) -> None:
    engine, session, agent = work.engine, work.session, work.agent
    if isinstance(effect, Save):
        engine.submit(session, e.WorkSaved("", why, agent=agent.name))
        return
    if isinstance(effect, IntegrateAttempt):
        ended = e.AttemptIntegrated(effect.request, effect.attempt, problem=why, agent=agent.name)
        engine.submit(session, ended)
        return
    if request:
        engine.submit(session, e.RequestStopped(request.id, "failed", why, agent=agent.name))
    call = agent.calls.get(effect.call) if isinstance(effect, Run) else None
    if call and not call.result:
        engine.submit(session, e.ToolReturned(call.id, why, True, agent=agent.name))


def _reason(error: Exception) -> str:
    if isinstance(error, Expected | OSError):
        return fit(str(error), (), MAX_REASON_BYTES)
    return report_crash("effect_crashed", error)


async def _ask_program(work: Work) -> None:
    """The protocol's library is slow to import, and only those who use it should pay."""
    try:
        ask = await asyncio.to_thread(_import_ask, work.agent.profile.attached)
    except ImportError as error:
        raise Refused(f"Outside programs need orq's `acp` extra ({error}).") from error
    await ask(work)


def _import_ask(attached: bool) -> Callable[[Work], Awaitable[None]]:
    if attached:
        from orchestrator.programs.attached import ask
    else:
        from orchestrator.programs.acp.turn import ask
    return ask


async def _begin(work: Work, effect: Begin) -> None:
    engine, agent = work.engine, work.agent
    sender = await engine.senders.get(agent.queue[0].terms.sender)
    if agent.profile.folder != work.session.project:
        await renew(work, sender.env)
    await backgrounds(engine).end_looser(work.session, agent, sender)
    started = e.RequestStarted(effect.request, agent=agent.name)
    just_read = agent.is_new and agent.profile.folder in sender.guides  # for its prompt
    if agent.native and not just_read:  # an outside program reads its own
        text = await profiles.instructions(engine, sender, agent.profile.folder)
        if (hash := blob_id(text.encode())) != agent.instructions:
            update = prompts.project_file_changed(text)
            started = e.RequestStarted(effect.request, hash, update, agent=agent.name)
    if not agent.profile.attached:
        started = replace(started, situation=await situation.news(work.session, agent, sender))
    engine.submit(work.session, started, sync=False)


async def _save(work: Work) -> None:
    agent = work.agent
    task = agent.request if agent.request and agent.request.started_at else agent.latest
    commit = await workspace(work).save(f"{agent.name}: {brief(task.text if task else '', 60)}")
    saved = await with_outlook(work, e.WorkSaved(commit, agent=agent.name))
    work.engine.submit(work.session, saved)


async def _expire(work: Work, effect: Expire) -> None:
    request = work.session.requests[effect.request]
    while (left := effect.at + seconds_queued(request, time.time()) - time.time()) > 0:
        await asyncio.sleep(max(left, QUEUED_LOOK_SECONDS) if request.queued else left)
    why = f"Stopped at the time limit of {work.agent.queue[0].terms.timeout:g} s (--timeout)."
    stopped = e.RequestStopped(effect.request, "limit", why, agent=work.agent.name)
    work.engine.submit(work.session, stopped)
