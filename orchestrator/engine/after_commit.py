"""What follows a committed event outside the log, such as `notify`."""

from contextlib import suppress

from events.kinds import Event, FilesChanged, QuestionAsked, ResultReturned, ToolCalled
from orchestrator.engine import notify
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused
from projections.state.session import Agent, Session
from tools.history import snapshots
from tools.tool import Context

FOLLOWED_UP = (ToolCalled, ResultReturned, QuestionAsked)


def follow_up(engine: Engine, session: Session, events: list[Event]) -> None:
    for event in events:
        if not isinstance(event, FOLLOWED_UP):
            continue
        if isinstance(event, ResultReturned) and _had_background(engine, session, event):
            engine.spawn(_collect(engine, session, event))
        if isinstance(event, QuestionAsked):
            engine.spawn(notify.asked(engine, session, event))
        elif isinstance(event, ToolCalled) and _is_first_edit(session, event):
            engine.spawn(_mark(engine, session, session.agents[event.agent], event.seq))
        elif isinstance(event, ResultReturned) and not session.requests[event.request].parent:
            engine.spawn(notify.ended(engine, session, event))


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
