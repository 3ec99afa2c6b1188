"""The event stream: what the log has after `after`, then whatever commits, with no gap between."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from aiohttp import web

from events.codec import readable
from orchestrator.api.http import ENGINE, Handlers, input_of
from orchestrator.engine.engine import Engine
from orchestrator.engine.feed import frame, problem_frame
from orchestrator.engine.roster import Project
from orchestrator.intake import lookup
from projections.wire.routes import STREAM

RECENT_EVENTS = 1000  # of all sessions; a sender follows from just before its own request
handlers = Handlers()


@handlers.route(STREAM.method, STREAM.path)
async def events(request: web.Request) -> web.StreamResponse:
    engine, query = request.app[ENGINE], await input_of(STREAM, request)
    session, folder = query.session, query.folder
    project = (await lookup.locate(engine, folder))[0] if folder and not session else None
    after = engine.feed.seq if query.after is None else query.after
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    scope = session or (project.path if project else "")
    with engine.feed.follow(scope, query.deltas) as follower, suppress(ConnectionError):
        until = engine.feed.seq
        await response.prepare(request)
        async for frames in _stored(engine, session, project, after, until):
            await response.write(frames)
        if engine.log.problem:
            await response.write(problem_frame(engine.log.problem))
        while not follower.cut_off:
            await response.write(await follower.take())
    return response


async def _stored(
    engine: Engine, session: str | None, project: Project | None, after: int, until: int
) -> AsyncIterator[bytes]:
    wanted = {view.session for view in project.agents.values()} if project else None
    where, values = ("session = ? AND seq <= ?", [session]) if session else ("seq <= ?", [])

    def page(after: int) -> tuple[bytes, int]:
        rows = engine.reader.page(where, [*values, until], after)
        kept = [r for r in rows if (wanted is None or r.session in wanted) and readable(r.data)]
        frames = b"".join([frame(row.session, row.seq, row.data) for row in kept])
        return frames, rows[-1].seq if rows else until

    while after < until:
        just_written = session and engine.feed.seq - after <= RECENT_EVENTS
        read = engine.glance if just_written else asyncio.to_thread
        frames, after = await read(partial(page, after))
        yield frames
