"""What follows a committed event outside the log, such as `notify`."""

import asyncio
from contextlib import suppress

import structlog

from events.kinds import Event, QuestionAsked, RequestStarted, ResultReturned
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from projections.state.session import Request, Session
from projections.views.display import brief
from tools.history import snapshots
from tools.jobs.process import end_group, start_group

NOTIFY_SECONDS = 30
MAX_NOTICE_CHARS = 1000
BURST_SECONDS = 0.5
logger = structlog.get_logger()
_wanted: dict[str, Sender | None] = {}  # for each folder being marked: whose mark is yet to begin


def follow_up(engine: Engine, session: Session, events: list[Event]) -> None:
    for event in events:
        if isinstance(event, QuestionAsked) and event.question in session.questions:
            engine.spawn(_asked(engine, session, session.agents[event.agent].queue[0], event))
        elif isinstance(event, RequestStarted) and not session.requests[event.request].parent:
            folder = session.agents[event.agent].profile.folder
            engine.spawn(_mark(engine, folder, session.requests[event.request]))
        elif isinstance(event, ResultReturned) and not session.requests[event.request].parent:
            engine.spawn(_ended(engine, session, session.requests[event.request], event))


async def _mark(engine: Engine, folder: str, request: Request) -> None:
    """So that a fork finds the files as they were. Requests that come in a burst share a scan."""
    try:
        sender = await engine.senders.get(request.terms.sender)
    except Refused:
        return
    under_way = folder in _wanted
    _wanted[folder] = sender
    if under_way:
        return
    try:
        while latest := _wanted[folder]:
            _wanted[folder] = None
            await snapshots.mark(str(engine.home.folder), folder, latest.env)
            if _wanted[folder]:
                await asyncio.sleep(BURST_SECONDS)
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
    env = sender.env | {f"ORQ_NOTIFY_{name}": value for name, value in facts.items()}
    try:
        process = await start_group(["/bin/sh", "-c", sender.settings.notify], session.project, env)
    except OSError as error:
        logger.warning("notify_failed", error=str(error))
        return
    try:
        if status := await asyncio.wait_for(process.wait(), NOTIFY_SECONDS):
            logger.warning("notify_failed", status=status)
    except TimeoutError:
        await end_group(process)
