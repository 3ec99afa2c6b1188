"""The routes of diff, undo and fork."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec.structs import replace

from events.kinds import FilesChanged, NoteAdded
from orchestrator.api.http import Handlers
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused, busy
from orchestrator.history import fork, undo
from orchestrator.history.past import Past
from orchestrator.intake import lookup
from projections.state.session import Agent, Request, Session
from projections.views.changes import file_views
from projections.wire import routes
from projections.wire.api import Act
from projections.wire.history import Diff, Fork, Forked, Undo, Undone
from tools.files.secrets import mask, secret_values
from tools.git.run import off_loop

handlers = Handlers()
_undoing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by session


@handlers.serve(routes.DIFF)
async def diff_request(engine: Engine, act: Act) -> Diff:
    session, agent = await lookup.agent_at(engine, act.folder, act.agent)
    target = undo.request_of(agent, session.requests, act.request)
    past = await _past(engine, session)
    found = await off_loop(undo.diff, past, agent.name, target.id)
    return replace(found, patch=await off_loop(mask, found.patch, secret_values(act.env)))


@handlers.serve(routes.UNDO)
async def undo_request(engine: Engine, order: Undo) -> Undone:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    target = undo.request_of(agent, session.requests, order.request)
    if agent.queue:
        raise busy(agent.name)
    # A client that leaves must not part the files from their event.
    return await asyncio.shield(engine.spawn(_undo(engine, session, agent, target, order)))


async def _undo(
    engine: Engine, session: Session, agent: Agent, target: Request, order: Undo
) -> Undone:
    async with _undoing.setdefault(session.id, asyncio.Lock()):
        past = await _past(engine, session)
        changes, redo = await off_loop(undo.undo, past, agent.name, target.id, order)
        if changes:
            engine.submit(session, FilesChanged("undo", changes, target.id, agent=agent.name))
            with suppress(Refused):  # it has all the notes that it can hold
                told = NoteAdded(undo.note(target, changes, redo), agent=agent.name)
                engine.submit(session, told)
    await engine.log.flushed()
    if changes:
        await off_loop(lambda: undo.intent_file(past, target.id).unlink(missing_ok=True))
    return Undone(session.id, agent.name, target.id, file_views(changes), redo)


@handlers.serve(routes.FORK)
async def fork_session(engine: Engine, order: Fork) -> Forked:
    session = await lookup.session_named(engine, order.session, order.folder)
    return await fork.fork(engine, await _past(engine, session), order)


async def _past(engine: Engine, session: Session) -> Past:
    await engine.log.flushed()
    return await off_loop(Past, engine.reader, str(engine.home.folder), session.id)
