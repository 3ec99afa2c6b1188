"""Sessions and their requests."""

import asyncio
from collections import defaultdict
from heapq import nlargest

from aiohttp import web
from msgspec import Raw

from orchestrator import intake
from orchestrator.api.agents import projects_of
from orchestrator.api.http import committed, engine_of, flag, number, shown
from orchestrator.engine import Engine
from orchestrator.errors import BadInput, Refused
from projections import names, views
from projections.session import Session
from projections.wire import AgentView

MAX_EVENTS = 10_000
routes = web.RouteTableDef()


async def session_named(engine: Engine, name: str, folder: str | None) -> Session:
    return await engine.session(await _session_id(engine, name, folder))


async def _session_id(engine: Engine, name: str, folder: str | None) -> str:
    """By its id, its unique start, or, in a folder's project, an agent's name or `last`."""
    if name in engine.loaded:
        return name
    near: list[str] = []
    if folder:
        project, bare = await intake.locate(engine, folder, name)
        if bare == "last" and project.agents:
            return max(project.views(), key=lambda v: v.updated_at).session
        if view := project.agents.get(names.key(bare)):
            return view.session
        near = project.near(bare)
    ids = await asyncio.to_thread(engine.reader.sessions, name)
    if len(ids) == 1:
        return ids[0]
    if ids:
        raise BadInput(f"{len(ids)} sessions start with {name}. Give more of the id.", ids[:20])
    raise BadInput(f"There is no session {name}. `orq sessions` lists them.", near)


async def session_of(request: web.Request) -> Session:
    name, folder = request.match_info["session"], request.query.get("folder")
    return await session_named(engine_of(request), name, folder)


@routes.get("/sessions")
async def sessions(request: web.Request) -> web.Response:
    engine, grouped = engine_of(request), defaultdict[str, list[AgentView]](list)
    updated: dict[str, float] = {}
    for project in await projects_of(request):
        for view in project.views():
            grouped[view.session].append(view)
            updated[view.session] = max(view.updated_at, updated.get(view.session, 0))
    limit = number(request.query.get("limit", "0")) or len(grouped)
    listed = []
    for id in nlargest(limit, updated, key=updated.__getitem__):
        damaged = any(view.state == "damaged" for view in grouped[id])
        unread = (await engine.session(id)).damaged if damaged else ()
        listed.append(views.session_view(grouped[id], unread))
    return await shown(request, listed)


@routes.get("/sessions/{session}")
async def report(request: web.Request) -> web.Response:
    session = await session_of(request)
    if not session.agents:
        raise Refused(f"The first event of session {session.id} is damaged.")
    return await shown(request, views.report(session))


@routes.get("/sessions/{session}/requests/{request}")
async def result(request: web.Request) -> web.Response:
    session = await session_of(request)
    if not (asked := session.requests.get(number(request.match_info["request"]))):
        raise BadInput(f"Session {session.id} has no request {request.match_info['request']}.")
    if session.damaged and not asked.result:
        raise Refused(f"Session {session.id} has damaged events, so this request cannot go on.")
    if flag(request, "wait"):
        over = engine_of(request).feed.until
        await over(session, lambda: asked.result or views.holding_up(session, asked))
    return await committed(request, views.request_view(session, asked))


@routes.get("/sessions/{session}/events")
async def events(request: web.Request) -> web.Response:
    engine, query = engine_of(request), request.query
    id = await _session_id(engine, request.match_info["session"], query.get("folder"))
    count = min(number(query.get("last", "200")), MAX_EVENTS)
    rows = await asyncio.to_thread(engine.reader.latest, id, query.get("agent"), count)
    return await shown(request, [Raw(row) for row in rows])
