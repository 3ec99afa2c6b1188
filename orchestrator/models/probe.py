"""Proves that a server speaks a protocol, with the smallest request that it has."""

import asyncio

from msgspec.structs import replace

from events.codec import encode
from orchestrator.errors import BadInput
from orchestrator.models.client import Models
from orchestrator.models.protocols.table import PROTOCOLS
from orchestrator.models.server import Server, speaking
from projections.wire.settings import Health

PROBE_SECONDS = 8
MAX_ANSWER_BYTES = 100_000
NO_SUCH_ROUTE = (404, 405, 501)
UNSPOKEN = -1  # in place of a status: the answer was no part of the protocol
GREETING = [{"role": "user", "content": "This is orq doctor. Say hi."}]
BODIES = {
    "anthropic": {"max_tokens": 1, "messages": GREETING},
    "chat": {"max_tokens": 1, "messages": GREETING},
    "responses": {"max_output_tokens": 16, "store": False, "input": GREETING},
}
FIRST_EVENTS = {"anthropic": b"message_start", "chat": b'"choices"', "responses": b"response."}


async def examine(models: Models, server: Server, name: str) -> tuple[Health, str]:
    title = PROTOCOLS[server.api].title
    login = "a key" if server.key else "a profile" if server.profile else "no key"
    status, why = await _try(models, server, name)
    if status == 200:
        return "ok", f"{name} at {server.url}, which speaks {title}; {login}"
    if status in (401, 403):
        advice = f"Check {server.key_variable}." if server.key_variable else "Give it a `key`."
        return "error", f"{server.url} refuses {login} (HTTP {status}). {advice}"
    if not status:
        variable = f"{server.maker.upper()}_BASE_URL"
        return "error", f"{why} Start the server, or check model.url and {variable}."
    if status in (*NO_SUCH_ROUTE, UNSPOKEN):
        return "error", await _instead(models, server, name, why)
    if status >= 429:
        return "warning", f"{server.url} is busy or failing (HTTP {status}). {why}"
    return "error", f"{server.url} does not answer for {name}. {why}"


async def _instead(models: Models, server: Server, name: str, why: str) -> str:
    spoken = []
    for api in PROTOCOLS:
        try:
            if api != server.api and (await _try(models, speaking(server, api), name))[0] == 200:
                spoken.append(api)
        except BadInput as error:  # its SDK is not installed
            why = f"{why} {api} was not tried. {error}"
    start = f"{server.url} does not serve {name} over {PROTOCOLS[server.api].title}"
    if not spoken:
        return f"{start}, nor over another protocol. {why}"
    titles = " and ".join(PROTOCOLS[api].title for api in spoken)
    url = speaking(server, spoken[0]).url
    return f"{start}. It speaks {titles}: set model.api to {spoken[0]}, and model.url to {url}."


async def _try(models: Models, server: Server, name: str) -> tuple[int, str]:
    """The HTTP status, or 0 if there was none, and what went wrong."""
    fields = {"model": name, "stream": True} | BODIES[server.api]
    if server.api == "chat" and server.official:
        fields["max_completion_tokens"] = fields.pop("max_tokens")
    try:
        connection = await models.connection(server)
    except ValueError as error:
        return 0, f"{error}."
    try:
        async with asyncio.timeout(PROBE_SECONDS), await connection.post(encode(fields)) as answer:
            seen = b""
            while len(seen) < MAX_ANSWER_BYTES and (chunk := await answer.content.readany()):
                seen += chunk
                if FIRST_EVENTS[server.api] in seen and b"data:" in seen:
                    return 200, ""
    except TimeoutError:
        return 504, f"It gave no answer in {PROBE_SECONDS} s."
    except Exception as error:
        status, failure = connection.explain(error)
        if "bearer" in failure.parts and server.bearer:
            return await _try(models, replace(server, bearer=False), name)
        if {"max_tokens", "max_tokens_name"} & set(failure.parts):
            return 200, ""  # it read the request, and minds only how little was asked for
        return status, server.masked(failure.message)
    return UNSPOKEN, "Its answer was no stream of that protocol."
