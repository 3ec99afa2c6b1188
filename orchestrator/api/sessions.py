"""Sessions and their requests."""

import asyncio
from collections import defaultdict
from heapq import nlargest

from aiohttp import web
from msgspec import Raw

from orchestrator.api.http import committed, engine_of, flag, number, projects_of, shown
from orchestrator.errors import BadInput, Refused
from orchestrator.intake import lookup
from projections.state.session import Session
from projections.views import agents as views
from projections.wire.api import AgentView

MAX_EVENTS = 10_000
routes = web.RouteTableDef()


async def session_of(request: web.Request) -> Session:
    name, folder = request.match_info["session"], request.query.get("folder")
    return await lookup.session_named(engine_of(request), name, folder)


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
    id = await lookup.session_id(engine, request.match_info["session"], query.get("folder"))
    count = min(number(query.get("last", "200")), MAX_EVENTS)
    rows = await asyncio.to_thread(engine.reader.latest, id, query.get("agent"), count)
    return await shown(request, [Raw(row) for row in rows])
