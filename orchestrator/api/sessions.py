"""Sessions and their requests."""

import asyncio
from collections import defaultdict
from heapq import nlargest
from typing import Any

from msgspec import Raw

from orchestrator.api.http import Handlers, projects_of
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused, Unknown
from orchestrator.intake import lookup
from projections.views import agents as views
from projections.wire import routes
from projections.wire.api import AgentView, Report, RequestView, SessionView
from projections.wire.queries import LatestEventsQuery, RequestQuery, SessionQuery, SessionsQuery

MAX_EVENTS = 10_000
handlers = Handlers()


@handlers.serve(routes.SESSIONS)
async def sessions(engine: Engine, query: SessionsQuery) -> list[SessionView]:
    grouped = defaultdict[str, list[AgentView]](list)
    updated: dict[str, float] = {}
    for project in await projects_of(engine, query.folder):
        for view in project.views():
            grouped[view.session].append(view)
            updated[view.session] = max(view.updated_at, updated.get(view.session, 0))
    limit = query.limit or len(grouped)
    listed = []
    for id in nlargest(limit, updated, key=updated.__getitem__):
        damaged = any(view.state == "damaged" for view in grouped[id])
        unread = (await engine.session(id)).damaged if damaged else ()
        listed.append(views.session_view(grouped[id], unread))
    return listed


@handlers.serve(routes.REPORT)
async def report(engine: Engine, query: SessionQuery) -> Report:
    session = await lookup.session_named(engine, query.session, query.folder)
    if not session.agents:
        raise Refused(f"The first event of session {session.id} is damaged.")
    return views.report(session)


@handlers.serve(routes.REQUEST, flush=False)
async def result(engine: Engine, query: RequestQuery) -> RequestView:
    session = await lookup.session_named(engine, query.session, query.folder)
    if not (asked := session.requests.get(query.request)):
        raise Unknown(f"Session {session.id} has no request {query.request}.")
    if session.damaged and not asked.result:
        raise Refused(f"Session {session.id} has damaged events, so this request cannot go on.")
    if query.wait:
        over = engine.feed.until
        await over(session, lambda: asked.result or views.holding_up(session, asked))
    view = views.request_view(session, asked)
    await engine.log.flushed()  # a result is never told unless it is on disk
    return view


@handlers.serve(routes.LATEST_EVENTS)
async def events(engine: Engine, query: LatestEventsQuery) -> list[Any]:
    id = await lookup.session_id(engine, query.session, query.folder)
    count = min(query.last, MAX_EVENTS)
    rows = await asyncio.to_thread(engine.reader.latest, id, query.agent, count, query.before)
    return [Raw(row) for row in rows]  # encoded as they are stored
