"""The one place where a route's input is read and its output written. Handlers see no HTTP."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from events.codec import encode
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import Malformed
from orchestrator.intake import lookup
from projections.wire.api import Caller
from projections.wire.queries import Query
from projections.wire.routes import Route

ENGINE = web.AppKey("engine", Engine)
# A POST goes on when its client hangs up. Work that only that client would read watches this.
client_left: ContextVar[asyncio.Event] = ContextVar("client_left")
NEEDED_VARIABLES = ("HOME", "PATH")  # the daemon's own, for a caller that gives none
In = TypeVar("In", bound=msgspec.Struct)
Out = TypeVar("Out")
Handler = Callable[[Engine, In], Awaitable[Out]]


def _number(text: str) -> float:
    """To JSON Schema, 2.0 is an integer."""
    if math.isinf(number := float(text)):
        raise ValueError("a number is out of range")
    return int(number) if number.is_integer() else number


_BODIES = msgspec.json.Decoder(float_hook=_number)


class Handlers(web.RouteTableDef):
    def serve(
        self, route: Route[In, Out], *, flush: bool = True
    ) -> Callable[[Handler[In, Out]], Handler[In, Out]]:
        """With `flush`, the answer waits until all that it may tell of is committed.

        A GET still answers while the log cannot be written.
        """

        def register(handler: Handler[In, Out]) -> Handler[In, Out]:
            @self.route(route.method, route.path)
            async def handle(request: web.Request) -> web.Response:
                engine = request.app[ENGINE]
                output = await handler(engine, await input_of(route, request))
                if flush and not (route.method == "GET" and engine.log.problem):
                    await engine.log.flushed()
                return json(output)

            return handler

        return register


async def input_of(route: Route[In, Out], request: web.Request) -> In:
    shape = route.input
    if issubclass(shape, Query):
        for name in request.query:
            if len(request.query.getall(name)) > 1:
                raise Malformed(f"The address gives {name[:100]!r} more than once.")
        given = {name: request.query[name] for name in request.query if request.query[name]}
        try:
            return msgspec.convert(given | request.match_info, route.input, strict=False)
        except ValueError as error:
            raise Malformed(f"The address is not a valid {shape.__name__}: {error}") from error
    try:
        body = msgspec.convert(_BODIES.decode(await request.read()), route.input)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"The body is not a valid {shape.__name__}: {error}") from error
    if isinstance(body, Caller):
        own = {name: os.environ[name] for name in NEEDED_VARIABLES if name in os.environ}
        body.env = own | body.env
    return replace(body, **request.match_info)


async def projects_of(engine: Engine, folder: str | None) -> list[Project]:
    """The project of `folder`, else all of them."""
    return [(await lookup.locate(engine, folder))[0]] if folder else await engine.roster.all()


def json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")
