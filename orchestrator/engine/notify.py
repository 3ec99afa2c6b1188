"""The user's `notify` command.

A request's sender stays on disk until its result is announced, so a crash skips none.
"""

import asyncio
import logging
from contextlib import suppress

from events.kinds import QuestionAsked, ResultReturned
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from orchestrator.mcp import edited
from projections.state.session import Session
from projections.views.display import brief
from tools.jobs.process import end_group, start_group
from tools.shell.project_code import Reach

NOTIFY_SECONDS = 30
MAX_NOTICE_CHARS = 1000
logger = logging.getLogger(__name__)


async def asked(engine: Engine, session: Session, event: QuestionAsked) -> None:
    with suppress(Refused):
        if event.question in session.questions:
            sender = await engine.senders.get(session.agents[event.agent].queue[0].terms.sender)
            question = f"{session.id}-{event.question}"
            await _notify(engine, sender, session, event, EVENT="question", QUESTION=question)


async def ended(engine: Engine, session: Session, end: ResultReturned) -> None:
    request = session.requests[end.request]
    with suppress(Refused):
        sender = await engine.senders.get(request.terms.sender)
        if not request.line:
            await _notify(engine, sender, session, end, EVENT="result", STATUS=end.status)
    engine.senders.drop(request.terms.sender)


async def resume(engine: Engine, busy: list[Session]) -> None:
    """Announces what the last daemon may not have, and removes the senders that it left."""
    for session in busy:
        for question in session.questions.values():
            engine.spawn(asked(engine, session, question))
    agents = (agent for session in busy for agent in session.agents.values())
    in_use = {request.terms.sender for agent in agents for request in agent.queue}
    for name in await asyncio.to_thread(engine.senders.stored) - in_use:
        if missed := await _unannounced(engine, name):
            engine.spawn(ended(engine, *missed))
        else:
            with suppress(OSError):
                engine.senders.drop(name)


async def _unannounced(engine: Engine, name: str) -> tuple[Session, ResultReturned] | None:
    with suppress(Refused):
        notifies = (await engine.senders.get(name)).settings.notify
        if notifies and (id := await asyncio.to_thread(engine.reader.sent_by, name)):
            session = await engine.session(id)
            for request in session.requests.values():
                if request.terms.sender == name and request.result and not request.parent:
                    return session, request.result
    return None


def _would_run_agents_code(engine: Engine, sender: Sender) -> bool:
    project, settings = sender.project, sender.settings
    reach = Reach(settings.notify, project, sender.env)
    return bool(edited.withholds(engine.home, project, "`notify`", reach, settings.allow))


async def _notify(
    engine: Engine,
    sender: Sender,
    session: Session,
    event: QuestionAsked | ResultReturned,
    **facts: str,
) -> None:
    """Returns once the user's command has started. Text reaches it only in variables."""
    if not sender.settings.notify:
        return
    if await asyncio.to_thread(_would_run_agents_code, engine, sender):
        logger.warning("notify_withheld project=%s", session.project)
        return
    facts |= {"AGENT": event.agent, "SESSION": session.id, "PROJECT": session.project}
    facts["TEXT"] = brief(event.text, MAX_NOTICE_CHARS).replace("\0", "")
    env = sender.env | {f"ORQ_NOTIFY_{name}": value for name, value in facts.items()}
    try:
        process = await start_group(["/bin/sh", "-c", sender.settings.notify], session.project, env)
    except OSError as error:
        logger.warning("notify_failed error=%s", error)
    else:
        engine.spawn(_wait_for(process))


async def _wait_for(process: asyncio.subprocess.Process) -> None:
    try:
        if status := await asyncio.wait_for(process.wait(), NOTIFY_SECONDS):
            logger.warning("notify_failed status=%s", status)
    except TimeoutError:
        await end_group(process)
