"""The HTTP side: check the request, look in the cache, ask the script, stream the reply."""

import asyncio
import time

from aiohttp import web
from msgspec.json import encode

from cli.demo.scripted.cache import Cache
from cli.demo.scripted.request import Invalid, Json, Request
from cli.demo.scripted.script import Reply, Script
from cli.demo.scripted.validity import SIGNED, check
from cli.demo.scripted.wire import error_of, events_of, frame, message_of

MAX_REQUEST_BYTES = 32_000_000


class ScriptedModel:
    def __init__(self, script: Script, pace: float = 0.0) -> None:
        self.script = script
        self.pace = pace  # seconds between two events of a stream
        self.cache = Cache()
        self.clock = time.monotonic
        self.signatures: set[str] = set()  # those that the script wrote out itself

    async def start(self, port: int = 0) -> str:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/v1/messages", self.messages)
        app.router.add_get("/v1/models", self.models)
        self.runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", port, backlog=4096).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    async def stop(self) -> None:
        await self.runner.cleanup()

    async def models(self, _: web.Request) -> web.Response:
        model = {"type": "model", "id": "scripted", "max_input_tokens": self.script.window}
        return web.json_response({"data": [model], "has_more": False})

    def admit(self, data: bytes, headers: dict[str, str]) -> Request:
        try:
            request = Request(data, headers)
            check(request, self.signatures)
            request.usage = self.cache.read(request, self.clock())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            known = isinstance(error, ValueError)
            raise Invalid(str(error) if known else f"malformed request: {error!r}") from error
        return request

    def answer(self, request: Request) -> tuple[Reply, str]:
        if request.tokens > (window := self.script.window):
            too_long = f"prompt is too long: {request.tokens} tokens > {window} maximum"
            return Reply(status=400, text=too_long), ""
        return self.script.answer(request)

    async def messages(self, http: web.Request) -> web.StreamResponse:
        began, headers = self.clock(), {name.lower(): v for name, v in http.headers.items()}
        try:
            request = self.admit(await http.read(), headers)
        except Invalid as error:
            return web.json_response(error_of(Reply(status=400, text=str(error))), status=400)
        reply, position = self.answer(request)
        await reply.ready()
        if reply.status != 200:
            return web.json_response(error_of(reply), status=reply.status, headers=reply.headers)
        self.cache.write(request, began)
        message = message_of(reply, request, position, request.usage)
        request.usage = message["usage"]
        signatures = (block.get("signature") for block in message["content"])
        self.signatures.update(s for s in signatures if s and not s.startswith(SIGNED))
        if not request.body.stream:
            return web.Response(body=encode(message), content_type="application/json")
        return await self.stream(http, reply, list(events_of(message)))

    async def stream(
        self, http: web.Request, reply: Reply, events: list[Json]
    ) -> web.StreamResponse:
        if reply.cut:
            events = events[: max(2, len(events) - 4)]  # without the last block's last delta
        if reply.cut not in ("", "drop", "end", "stall"):
            events.append(error_of(Reply(error={"type": reply.cut, "message": reply.cut})))
        frames = [frame(event) for event in events]
        response = web.StreamResponse(headers={"content-type": "text/event-stream"} | reply.headers)
        try:
            await response.prepare(http)
            for data in frames if self.pace else [b"".join(frames)]:
                await response.write(data)
                await asyncio.sleep(self.pace)
        except ConnectionError:
            return response  # the client left
        if reply.cut == "stall":
            await asyncio.Event().wait()
        if reply.cut == "drop" and http.transport:
            http.transport.close()
        return response
