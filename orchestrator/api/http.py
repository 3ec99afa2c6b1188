"""What every route shares: reading a request, and answering only with what is committed."""

from typing import TypeVar

import msgspec
from aiohttp import web

from events.codec import encode
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import BadInput
from orchestrator.intake import lookup
from projections.state.session import Agent, Session
from projections.wire.api import Act

ENGINE = web.AppKey("engine", Engine)
T = TypeVar("T")


def engine_of(request: web.Request) -> Engine:
    return request.app[ENGINE]


async def body_of(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The body is not a valid {shape.__name__}: {error}") from error


async def projects_of(request: web.Request) -> list[Project]:
    """The project of `?folder=`, else all of them."""
    engine, folder = engine_of(request), request.query.get("folder")
    return [(await lookup.locate(engine, folder))[0]] if folder else await engine.roster.all()


async def acted_on(request: web.Request) -> tuple[Session, Agent, Act]:
    act = await body_of(request, Act)
    return *await lookup.agent_at(engine_of(request), act.folder, act.agent), act


def number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadInput(f"{text[:40]!r} is not a whole number.")
    return int(text)


def flag(request: web.Request, name: str) -> bool:
    return request.query.get(name, "0").lower() not in ("0", "false", "")


def json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")


async def committed(request: web.Request, value: object) -> web.Response:
    await engine_of(request).log.flushed()
    return json(value)


async def shown(request: web.Request, value: object) -> web.Response:
    """For what only reads: it still answers while the log cannot be written."""
    return json(value) if engine_of(request).log.problem else await committed(request, value)
