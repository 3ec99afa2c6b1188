"""An undo inside the daemon: one at a time, logged, told to the agent, finished after a crash."""

import asyncio
import logging

from events.kinds import FilesChanged
from orchestrator.engine.engine import Engine
from orchestrator.errors import busy
from orchestrator.history import undo, undo_integrated
from orchestrator.history.past import Past
from orchestrator.history.scope import names, scope_of
from projections.state.session import Agent, Session
from projections.views.changes import file_views
from projections.wire.history import Undo, Undone, UndoPlan
from tools.git.run import off_loop

logger = logging.getLogger(__name__)
store_turn = asyncio.Lock()  # an undo stores versions that no event names yet, so `gc` waits


async def past_of(engine: Engine, session: Session, until: int | None = None) -> Past:
    await engine.log.flushed()
    return await off_loop(Past, engine.reader, str(engine.home.folder), session.id, until)


async def preview(engine: Engine, session: Session, agent: Agent, order: Undo) -> UndoPlan:
    async with store_turn:
        if agent.queue:
            raise busy(agent.name)
        past = await past_of(engine, session)
        scope = await off_loop(scope_of, past, agent.name, order)
        plan = await off_loop(undo.preview, scope, order)
        if plan.files:
            integrated = await off_loop(undo_integrated.find, scope)
            plan.notes += undo_integrated.notes(scope, integrated, redo=plan.redo)
        return plan


async def carry_out(engine: Engine, session: Session, agent: Agent, order: Undo) -> Undone:
    async with store_turn:
        if agent.queue:
            raise busy(agent.name)
        finished = await _finish(engine, session)
        if finished and finished.agent == agent.name:  # a repeat must not bring the changes back
            views = file_views(finished.changes)
            return Undone(session.id, agent.name, finished.request, views, bool(finished.redo))
        past = await past_of(engine, session)
        scope = await off_loop(scope_of, past, agent.name, order)
        if scope.earlier and not scope.paths:
            return Undone(session.id, agent.name, (agent.latest or scope.request).id, [], False)
        integrated = await off_loop(undo_integrated.find, scope)
        event, done = await off_loop(undo.undo, scope, order)
        await _log(engine, session, past, event)
        await off_loop(undo.intent_file(past, event.request).unlink, missing_ok=True)
        await undo_integrated.follow(engine, session, scope, integrated, done)
    return done


async def finish_interrupted(engine: Engine) -> None:
    if not (engine.home.folder / "history").exists():
        return
    for id in set(map(undo.session_of, undo.intents(engine.home.folder))):
        try:
            await _finish(engine, await engine.session(id))
        except Exception as error:  # whatever it is, the daemon must start
            logger.warning("undo_unfinished error=%s", error)


async def _finish(engine: Engine, session: Session) -> FilesChanged | None:
    event = None
    for intent in await off_loop(undo.intents, engine.home.folder, session.id):
        past = await past_of(engine, session)
        if found := await off_loop(undo.finish, past, intent):
            event, left = found
            await _log(engine, session, past, event)
            if left:
                text = f"[orq] That undo was cut short, and could not restore: {names(left)}."
                engine.tell(session, event.agent, text)
        await off_loop(intent.unlink)
    return event


async def _log(engine: Engine, session: Session, past: Past, event: FilesChanged) -> None:
    if event.changes or (event.redo and event.unchanged):
        engine.submit(session, event)
    if event.changes:
        engine.tell(session, event.agent, undo.note(past, event))
    await engine.log.flushed()
