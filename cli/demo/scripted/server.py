"""The HTTP side: check the request, look in the cache, ask the script, stream the reply."""

import asyncio
import time

from aiohttp import web
from msgspec.json import encode

from cli.demo.scripted.cache import Cache
from cli.demo.scripted.protocols import PROTOCOLS
from cli.demo.scripted.request import Invalid, Json, Request
from cli.demo.scripted.script import Reply, Script
from cli.demo.scripted.validity import SIGNED, check
from cli.demo.scripted.wire import message_of

MAX_REQUEST_BYTES = 32_000_000


class ScriptedModel:
    def __init__(self, script: Script, pace: float = 0.0) -> None:
        self.script = script
        self.pace = pace  # seconds between two events of a stream
        self.cache = Cache()
        self.clock = time.monotonic
        self.signatures: set[str] = set()  # those that the script wrote out itself
        self.reasoned: set[str] = set()  # calls that came with reasoning, over Chat Completions
        self.paths = set(PROTOCOLS)  # those that it serves

    async def start(self, port: int = 0) -> str:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        for path in PROTOCOLS:
            app.router.add_post(path, self.messages)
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
        model |= {"object": "model", "created": 0, "owned_by": "orq"}
        return web.json_response({"object": "list", "data": [model], "has_more": False})

    def admit(self, data: bytes, headers: dict[str, str], path: str) -> Request:
        read = PROTOCOLS[path].read
        try:
            request = Request(data, headers, path, lambda body: read(body, self.reasoned))
            check(request, self.signatures)
            request.usage = self.cache.read(request, self.clock())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            known = isinstance(error, ValueError)
            raise Invalid(str(error) if known else f"malformed request: {error!r}") from error
        return request

    def answer(self, request: Request) -> tuple[Reply, str]:
        if request.tokens > (window := self.script.window):
            return PROTOCOLS[request.path].too_long(request.tokens, window), ""
        return self.script.answer(request)

    async def messages(self, http: web.Request) -> web.StreamResponse:
        began, headers = self.clock(), {name.lower(): v for name, v in http.headers.items()}
        if http.path not in self.paths:
            raise web.HTTPNotFound
        protocol = PROTOCOLS[http.path]
        try:
            request = self.admit(await http.read(), headers, http.path)
        except Invalid as error:
            return web.json_response(protocol.error(Reply(status=400, text=str(error))), status=400)
        reply, position = (Reply(text="Hi"), "") if request.is_greeting else self.answer(request)
        await reply.ready()
        if reply.status != 200:
            error_body = protocol.error(reply)
            return web.json_response(error_body, status=reply.status, headers=reply.headers)
        self.cache.write(request, began)
        message = message_of(reply, request, position, request.usage)
        request.usage = message["usage"]
        self.remember(message["content"], protocol.name)
        if not request.body.stream:
            body = encode(protocol.whole(message))
            return web.Response(body=body, content_type="application/json")
        frames = protocol.frames(message, request.sent)
        if reply.cut:
            frames = frames[: max(2, len(frames) - 4)]  # without the last block's last delta
        if reply.cut not in ("", "drop", "end", "stall"):
            frames.append(protocol.error_frame(reply.cut))
        return await self.stream(http, reply, frames)

    def remember(self, content: list[Json], protocol: str) -> None:
        """What must come back, and cannot be checked from a request alone."""
        signatures = [block["signature"] for block in content if "signature" in block]
        self.signatures.update(one for one in signatures if not one.startswith(SIGNED))
        if signatures and protocol == "chat":
            self.reasoned.update(block["id"] for block in content if block["type"] == "tool_use")

    async def stream(
        self, http: web.Request, reply: Reply, frames: list[bytes]
    ) -> web.StreamResponse:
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
