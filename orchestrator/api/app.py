"""The routes put together, and the one place where an error becomes a status."""

import asyncio
import os
import select
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from events.errors import Expected
from events.log.find import Ambiguous, Unresolved
from events.log.schema import LogError
from events.version import VERSION, build, is_newer
from orchestrator.api import (
    agents,
    evidence,
    history,
    jobs,
    logins,
    programs,
    questions,
    sessions,
    state,
    stream,
)
from orchestrator.api import settings as setup
from orchestrator.api.http import ENGINE, Handlers, client_left, json
from orchestrator.crashes import report_crash
from orchestrator.engine.engine import Engine
from orchestrator.errors import BadInput, Malformed, Unknown
from projections.wire import openapi, routes
from projections.wire.api import DaemonStatus, Done, Problem
from projections.wire.queries import Query, Shutdown

MAX_BODY_BYTES = 16_000_000
BUILD = build()
ALWAYS_SERVED = (routes.STATUS.path, routes.SHUTDOWN.path)


def application(engine: Engine, leave: Callable[[bool], None]) -> web.Application:
    own = Handlers()

    @own.serve(routes.STATUS, flush=False)
    async def status(engine: Engine, _: Query) -> DaemonStatus:
        return DaemonStatus(True, os.getpid(), BUILD, engine.feed.seq, engine.log.problem)

    @own.serve(routes.DESCRIPTION, flush=False)
    async def description(engine: Engine, _: Query) -> dict[str, Any]:
        return openapi.description(VERSION)

    @own.serve(routes.SHUTDOWN, flush=False)
    async def shutdown(engine: Engine, query: Shutdown) -> Done:
        asyncio.get_running_loop().call_soon(leave, query.end_commands)
        return Done("Stopping.")

    app = web.Application(middlewares=[_guard], client_max_size=MAX_BODY_BYTES)
    app[ENGINE] = engine
    app.add_routes(own)
    for module in (
        agents,
        jobs,
        questions,
        sessions,
        stream,
        history,
        evidence,
        state,
        setup,
        logins,
        programs,
    ):
        app.add_routes(module.handlers)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    engine = request.app[ENGINE]
    try:
        if request.path in ALWAYS_SERVED:
            return await handler(request)
        if is_newer(request.headers.get("Orq-Build", "0"), BUILD):
            return json(Problem("This daemon is older than its client. Restart it."), 426)
        if request.method == "GET":
            return await handler(request)
        if engine.log.problem and request.path != routes.COLLECT.path:  # which may make room
            raise LogError(engine.log.problem)
        await request.read()
        if "Orq-Build" in request.headers and _hung_up(request):
            return json(Problem("The client gave up before this began."), 408)
        return await _to_its_end(engine, handler, request)
    except (BadInput, Unresolved) as error:
        return json(Problem(str(error), error.candidates, usage=True), _status_of(error))
    except LogError as error:
        return json(Problem(str(error)), 503)
    except (Expected, OSError) as error:
        return json(Problem(str(error)), 409)
    except web.HTTPException as error:
        problem = Problem(f"{request.method} {request.path}: {error.reason}.", usage=True)
        response = json(problem, error.status)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except Exception as error:
        return json(Problem(report_crash("route_crashed", error, path=request.path)), 500)


def _status_of(error: BadInput | Unresolved) -> int:
    if isinstance(error, Malformed):
        return 400
    if isinstance(error, Unknown | Unresolved) and not isinstance(error, Ambiguous):
        return 404
    return 409


def _hung_up(request: web.Request) -> bool:
    """What waited in the socket while the daemon was frozen must not run behind its user's back."""
    if not request.transport or request.transport.is_closing():
        return True
    poll = select.poll()
    poll.register(request.transport.get_extra_info("socket").fileno(), select.POLLHUP)
    return bool(poll.poll(0))


async def _to_its_end(engine: Engine, handler: Handler, request: web.Request) -> web.StreamResponse:
    """A client that hangs up must not leave its command half done."""
    left = asyncio.Event()
    client_left.set(left)
    try:
        return await asyncio.shield(engine.spawn(_awaited(handler, request)))
    except asyncio.CancelledError:
        left.set()
        raise


async def _awaited(handler: Handler, request: web.Request) -> web.StreamResponse:
    return await handler(request)
