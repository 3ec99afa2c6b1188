"""The routes of diff, undo and fork."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from aiohttp import web
from msgspec.structs import replace

from events.kinds import FilesChanged, NoteAdded
from orchestrator.api.http import acted_on, body_of, committed, engine_of, json
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused, busy
from orchestrator.history import fork, undo
from orchestrator.history.past import Past
from orchestrator.intake import lookup
from projections.state.session import Session
from projections.views.changes import Fork, Undo, Undone, file_views
from tools.files.secrets import mask, secret_values
from tools.git.run import off_loop

routes = web.RouteTableDef()
_undoing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by session


@routes.post("/agents/diff")
async def diff_request(request: web.Request) -> web.Response:
    session, agent, act = await acted_on(request)
    target = undo.request_of(agent, session.requests, act.request)
    past = await _past(engine_of(request), session)
    found = await off_loop(undo.diff, past, agent.name, target.id)
    return json(replace(found, patch=await off_loop(mask, found.patch, secret_values(act.env))))


@routes.post("/agents/undo")
async def undo_request(request: web.Request) -> web.Response:
    engine, order = engine_of(request), await body_of(request, Undo)
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    target = undo.request_of(agent, session.requests, order.request)
    if agent.queue:
        raise busy(agent.name)
    async with _undoing.setdefault(session.id, asyncio.Lock()):
        past = await _past(engine, session)
        changes, redo = await off_loop(undo.undo, past, agent.name, target.id, order)
        if changes:
            engine.submit(session, FilesChanged("undo", changes, target.id, agent=agent.name))
            with suppress(Refused):  # it has all the notes that it can hold
                told = NoteAdded(undo.note(target, changes, redo), agent=agent.name)
                engine.submit(session, told)
    done = Undone(session.id, agent.name, target.id, file_views(changes), redo)
    response = await committed(request, done)
    if changes:
        await off_loop(lambda: undo.intent_file(past, target.id).unlink(missing_ok=True))
    return response


@routes.post("/forks")
async def fork_session(request: web.Request) -> web.Response:
    engine, order = engine_of(request), await body_of(request, Fork)
    session = await lookup.session_named(engine, order.session, order.folder)
    return await committed(request, await fork.fork(engine, await _past(engine, session), order))


async def _past(engine: Engine, session: Session) -> Past:
    await engine.log.flushed()
    return await off_loop(Past, engine.reader, str(engine.home.folder), session.id)
