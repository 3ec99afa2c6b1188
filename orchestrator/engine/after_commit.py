"""What follows a committed event outside the log, such as `notify`."""

import asyncio
import logging
from contextlib import suppress

from events.kinds import Event, FilesChanged, QuestionAsked, ResultReturned, ToolCalled
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from orchestrator.mcp import edited
from projections.state.session import Agent, Request, Session
from projections.views.display import brief
from tools.history import snapshots
from tools.jobs.process import end_group, start_group
from tools.shell.project_code import Reach
from tools.tool import Context

NOTIFY_SECONDS = 30
MAX_NOTICE_CHARS = 1000
FOLLOWED_UP = (ToolCalled, ResultReturned, QuestionAsked)
logger = logging.getLogger(__name__)


def follow_up(engine: Engine, session: Session, events: list[Event]) -> None:
    for event in events:
        if not isinstance(event, FOLLOWED_UP):
            continue
        if isinstance(event, ResultReturned) and _had_background(engine, session, event):
            engine.spawn(_collect(engine, session, event))
        if isinstance(event, QuestionAsked) and event.question in session.questions:
            engine.spawn(_asked(engine, session, session.agents[event.agent].queue[0], event))
        elif isinstance(event, ToolCalled) and _is_first_edit(session, event):
            engine.spawn(_mark(engine, session, session.agents[event.agent], event.seq))
        elif isinstance(event, ResultReturned) and not session.requests[event.request].parent:
            engine.spawn(_ended(engine, session, session.requests[event.request], event))


def _is_first_edit(session: Session, event: ToolCalled) -> bool:
    agent = session.agents[event.agent]
    tools = agent.profile.prompt.tools
    return tools.get(event.name) == "change" and bool(agent.request and not agent.request.files)


async def _mark(engine: Engine, session: Session, agent: Agent, seq: int) -> None:
    """So that a fork finds the other files as they were. The edit does not wait for it."""
    with suppress(Refused):
        if agent.request:
            sender = await engine.senders.get(agent.request.terms.sender)
            home, job = str(engine.home.folder), f"{session.id}-{seq}"
            await snapshots.mark(Context(agent.profile.folder, home, job, sender.env))


def _had_background(engine: Engine, session: Session, end: ResultReturned) -> bool:
    started = any(ran.facts.background for ran in session.requests[end.request].commands)
    return started or bool(backgrounds(engine).running(session, end.agent))


async def _collect(engine: Engine, session: Session, end: ResultReturned) -> None:
    """What changed beside its background commands since its last call."""
    folder, home = session.agents[end.agent].profile.folder, str(engine.home.folder)
    context = Context(folder, home, "", agent=f"{session.id}-{end.agent}")
    if changes := await snapshots.in_background(context):
        with suppress(Refused):
            engine.submit(session, FilesChanged("program", changes, end.request, agent=end.agent))


async def _asked(engine: Engine, session: Session, request: Request, asked: QuestionAsked) -> None:
    with suppress(Refused):
        sender = await engine.senders.get(request.terms.sender)
        question = f"{session.id}-{asked.question}"
        await _notify(engine, sender, session, asked, EVENT="question", QUESTION=question)


async def _ended(engine: Engine, session: Session, request: Request, end: ResultReturned) -> None:
    with suppress(Refused):
        sender = await engine.senders.get(request.terms.sender)
        engine.senders.drop(request.terms.sender)
        if not request.line:
            await _notify(engine, sender, session, end, EVENT="result", STATUS=end.status)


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
    """Text reaches the user's command only in variables, never in its line."""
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
        return
    try:
        if status := await asyncio.wait_for(process.wait(), NOTIFY_SECONDS):
            logger.warning("notify_failed status=%s", status)
    except TimeoutError:
        await end_group(process)
