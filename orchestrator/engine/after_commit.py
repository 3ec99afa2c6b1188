"""What follows a committed event outside the log, such as `notify`."""

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL

import structlog

from events.kinds import Event, QuestionAsked, RequestStarted, ResultReturned
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from projections.state.session import Request, Session
from projections.views.display import brief
from tools.history import snapshots

NOTIFY_SECONDS = 30
MAX_NOTICE_CHARS = 1000
BURST_SECONDS = 0.5
logger = structlog.get_logger()
_wanted: dict[str, bool] = {}  # for each folder being marked: whether a mark is yet to begin


def follow_up(engine: Engine, session: Session, events: list[Event]) -> None:
    for event in events:
        if isinstance(event, QuestionAsked) and event.question in session.questions:
            engine.spawn(_asked(engine, session, session.agents[event.agent].queue[0], event))
        elif isinstance(event, RequestStarted) and not session.requests[event.request].parent:
            folder = session.agents[event.agent].profile.folder
            if folder not in _wanted:
                engine.spawn(_mark(engine, folder))
            _wanted[folder] = True
        elif isinstance(event, ResultReturned) and not session.requests[event.request].parent:
            engine.spawn(_ended(engine, session, session.requests[event.request], event))


async def _mark(engine: Engine, folder: str) -> None:
    """So that a fork finds the files as they were. Requests that come in a burst share a scan."""
    try:
        while _wanted[folder]:
            _wanted[folder] = False
            await snapshots.mark(str(engine.home.folder), folder)
            await asyncio.sleep(BURST_SECONDS * _wanted[folder])
    finally:
        del _wanted[folder]


async def _asked(engine: Engine, session: Session, request: Request, asked: QuestionAsked) -> None:
    with suppress(Refused):
        sender = await engine.senders.get(request.terms.sender)
        question = f"{session.id}-{asked.question}"
        await _notify(sender, session, asked, EVENT="question", QUESTION=question)


async def _ended(engine: Engine, session: Session, request: Request, end: ResultReturned) -> None:
    with suppress(Refused):
        sender = await engine.senders.get(request.terms.sender)
        await engine.senders.drop(request.terms.sender)
        if not request.line:
            await _notify(sender, session, end, EVENT="result", STATUS=end.status)


async def _notify(
    sender: Sender, session: Session, event: QuestionAsked | ResultReturned, **facts: str
) -> None:
    """Text reaches the user's command only in variables, never in its line."""
    if not sender.settings.notify:
        return
    facts |= {"AGENT": event.agent, "SESSION": session.id, "PROJECT": session.project}
    facts["TEXT"] = brief(event.text, MAX_NOTICE_CHARS).replace("\0", "")
    try:
        process = await asyncio.create_subprocess_shell(
            sender.settings.notify,
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=DEVNULL,
            cwd=session.project,
            env=sender.env | {f"ORQ_NOTIFY_{name}": value for name, value in facts.items()},
            start_new_session=True,
        )
    except OSError as error:
        logger.warning("notify_failed", error=str(error))
        return
    try:
        if status := await asyncio.wait_for(process.wait(), NOTIFY_SECONDS):
            logger.warning("notify_failed", status=status)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
