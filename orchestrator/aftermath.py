"""What follows a committed event outside the log, such as `notify`."""

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL

import structlog

from events.kinds import Event, QuestionAsked, RequestStarted, ResultReturned
from orchestrator.engine import Engine
from orchestrator.errors import Refused
from projections.session import Request, Session
from projections.views import brief
from tools import history

NOTIFY_SECONDS = 30
MAX_NOTICE_CHARS = 1000
logger = structlog.get_logger()


def follow_up(engine: Engine, session: Session, events: list[Event]) -> None:
    for event in events:
        if isinstance(event, QuestionAsked):
            if request := session.agents[event.agent].request:
                facts = {"EVENT": "question", "QUESTION": f"{session.id}-{event.question}"}
                engine.spawn(_notify(engine, session, request, event.text, facts))
        elif isinstance(event, RequestStarted) and not session.requests[event.request].parent:
            # So that a fork finds the files as they were, even if no command ever runs.
            folder = session.agents[event.agent].profile.folder
            engine.spawn(history.mark(str(engine.home.folder), folder))
        elif isinstance(event, ResultReturned) and not session.requests[event.request].parent:
            engine.spawn(_ended(engine, session, session.requests[event.request], event))


async def _ended(
    engine: Engine, session: Session, request: Request, result: ResultReturned
) -> None:
    facts = {"EVENT": "result", "STATUS": result.status}
    if not request.line:
        engine.spawn(_notify(engine, session, request, result.text, facts))
        await asyncio.sleep(0)  # it reads the sender first
    await engine.senders.drop(request.terms.sender)


async def _notify(
    engine: Engine, session: Session, request: Request, text: str, facts: dict[str, str]
) -> None:
    """Text reaches the user's command only in variables, never in its line."""
    try:
        sender = await engine.senders.get(request.terms.sender)
        if not sender.settings.notify:
            return
        facts |= {"AGENT": request.agent, "SESSION": session.id, "PROJECT": session.project}
        facts["TEXT"] = brief(text, MAX_NOTICE_CHARS).replace("\0", "")
        process = await asyncio.create_subprocess_shell(
            sender.settings.notify,
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
            cwd=session.project,
            env=sender.env | {f"ORQ_NOTIFY_{name}": value for name, value in facts.items()},
            start_new_session=True,
        )
        try:
            if status := await asyncio.wait_for(process.wait(), NOTIFY_SECONDS):
                logger.warning("notify_failed", status=status)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    except (OSError, Refused) as error:
        logger.warning("notify_failed", error=str(error))
