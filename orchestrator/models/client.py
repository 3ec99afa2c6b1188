"""One attempt at a model turn. Failures are values; waiting and retrying is up to the engine."""

import asyncio
import gc
import os
import time
from collections import defaultdict
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from events.values import Model, Usage
from orchestrator.models.catalog import count, known, listed_limits, priced, usage_of
from orchestrator.models.failures import RATE_LIMITED, failure_of, status_in
from orchestrator.models.outcome import Failure, Reply
from orchestrator.models.server import Server, server_of
from orchestrator.models.slots import Slots
from orchestrator.models.stream import Stream
from projections.messages import BYTES_PER_TOKEN

if TYPE_CHECKING:
    from orchestrator.models.sdk import Connection
    from orchestrator.settings import ModelSettings

__all__ = ["Failure", "Models", "Reply", "Server", "priced", "server_of"]

DEFAULT_WINDOW_TOKENS = 32_768
DEFAULT_OUTPUT_TOKENS = 32_000
MAX_STREAM_BYTES = 64 * 2**20
MAX_CONTENT_BYTES = 4 * 2**20
LISTING_SECONDS = 3
LISTING_KEPT_SECONDS = 60  # a local server may come back with another window
CLOSING_SECONDS = 1  # after `message_stop`, for the sake of reusing the connection
TOO_BIG = Failure("final", "The model's reply is too large to keep. Lower model.max_output.")


def _load_sdk() -> None:
    """The collector need not walk its thousands of classes, as they load or ever after."""
    gc.disable()
    try:
        import_module("orchestrator.models.sdk")
        gc.freeze()
    finally:
        gc.enable()


class Models:
    def __init__(self) -> None:
        self._loading: list[Future[object]] = []  # prices, then the SDK
        self._connections: dict[Server, Connection] = {}
        self._slots: defaultdict[str, Slots] = defaultdict(Slots)
        self._pauses: dict[Server, tuple[float, str]] = {}  # until when, and why
        self._listed: dict[tuple[Server, str], tuple[float, tuple[int, int]]] = {}

    def warm(self) -> None:
        """Starts the slow imports in a thread."""
        if self._loading:
            return
        for name in ("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_LOG"):
            os.environ.pop(name, None)  # the SDK would apply the daemon's own to every sender
        thread = ThreadPoolExecutor(1)
        self._loading = [thread.submit(known, ""), thread.submit(_load_sdk)]
        thread.shutdown(wait=False)

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].client.close()

    async def describe(
        self, server: Server, name: str, window: int = 0, max_output: int = 0, effort: str = ""
    ) -> Model:
        await self._loaded(0)
        cap = 0
        if not window and (model := known(name)):
            window = model.window
        if not window:
            window, cap = await self._limits(server, name)
        window = window or DEFAULT_WINDOW_TOKENS
        max_output = max_output or min(cap or DEFAULT_OUTPUT_TOKENS, DEFAULT_OUTPUT_TOKENS)
        return Model(name, window, max(1, min(max_output, window // 4)), effort)

    async def ask(
        self,
        server: Server,
        model: Model,
        body: Callable[[], bytes],
        *,
        settings: "ModelSettings",
        session: str,
        used_ids: Container[str],
        on_text: Callable[[str], None] | None = None,
    ) -> Reply | Failure:
        if paused := self._paused(server):
            return paused
        slots, stream, status = self._slots[server.url], Stream(), 0
        await slots.take(session, settings.concurrency)
        try:
            connection = self._connections.get(server) or await self._connect(server)
            if paused := self._paused(server):
                return paused
            began = time.monotonic()
            if broke := await _receive(connection, body(), stream, settings, on_text):
                failure = broke
            elif stream.error:
                status = status_in(stream.error)
                failure = failure_of(status, stream.error, {})
            else:
                reply = _reply(stream, model, used_ids, time.monotonic() - began)
                if isinstance(reply, Reply):
                    return reply
                failure = reply
        except Exception as error:
            from orchestrator.models.sdk import explain

            status, failure = explain(error, server)
        finally:
            slots.give_back()
        message = server.masked(failure.message)
        if status == RATE_LIMITED and failure.wait_seconds:
            pause = (time.monotonic() + failure.wait_seconds, message)
            self._pauses[server] = max(pause, self._pauses.get(server, pause))
        return replace(failure, message=message, usage=_spent(stream, model))

    def _paused(self, server: Server) -> Failure | None:
        until, why = self._pauses.get(server, (0.0, ""))
        left = until - time.monotonic()
        # A timer set for the end of the pause may fire a moment early.
        return Failure("passing", why, left) if left > 0.01 else None

    async def _loaded(self, step: int) -> None:
        self.warm()
        if not self._loading[step].done():
            await asyncio.shield(asyncio.wrap_future(self._loading[step]))

    async def _connect(self, server: Server) -> "Connection":
        await self._loaded(1)
        from orchestrator.models.sdk import Connection, trust_of

        trust = await asyncio.to_thread(trust_of, server)
        if server not in self._connections:
            self._connections[server] = Connection(server, trust)
        return self._connections[server]

    async def _limits(self, server: Server, name: str) -> tuple[int, int]:
        until, limits = self._listed.get((server, name), (0.0, (0, 0)))
        if time.monotonic() < until:
            return limits
        try:
            connection = self._connections.get(server) or await self._connect(server)
            async with asyncio.timeout(LISTING_SECONDS):
                limits = listed_limits(await connection.models(), name)
        except Exception:  # many servers have no listing, and the first turn reports the rest
            limits = (0, 0)
        self._listed[server, name] = (time.monotonic() + LISTING_KEPT_SECONDS, limits)
        return limits


async def _receive(
    connection: "Connection",
    body: bytes,
    stream: Stream,
    settings: "ModelSettings",
    on_text: Callable[[str], None] | None,
) -> Failure | None:
    size, response = 0, None
    now = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(settings.first_byte_seconds) as timer:
            response = await connection.post(body)
            while chunk := await response.content.readany():
                if (size := size + len(chunk)) > MAX_STREAM_BYTES:
                    return TOO_BIG
                if (text := stream.feed(chunk)) and on_text:
                    on_text(text)
                if response.content.at_eof():
                    break
                if stream.over:
                    timer.reschedule(now() + CLOSING_SECONDS)
                elif stream.blocks:  # before that, a server may still be reading the prompt
                    _postpone(timer, now(), settings.idle_seconds)
        if not stream.over:
            stream.feed(b"\n")
    except Exception as error:
        if stream.over:
            return None
        if timer.expired():
            name = "idle_seconds" if stream.blocks else "first_byte_seconds"
            silence = f"The model was silent for {getattr(settings, name):g} s."
            return Failure("passing", f"{silence} If it is only slow, raise model.{name}.")
        if response and isinstance(error, ValueError | RecursionError):
            return Failure("passing", f"The model's stream is malformed: {error}.")
        raise
    finally:
        if response:
            response.release()  # closes a connection that was not read to its end
    kind = response.headers.get("content-type", "") if not stream.over else ""
    if kind and "event-stream" not in kind:
        return Failure("final", f"{connection.messages} sent {kind}, not a Messages API stream.")
    return None


def _spent(stream: Stream, model: Model) -> Usage | None:
    """The server counts a reply's tokens only at its end, so a broken one's are estimated."""
    if not stream.usage:
        return None
    size = sum(len(piece) for pieces in stream.pieces.values() for piece in pieces)
    output = max(size // BYTES_PER_TOKEN, count(stream.usage, "output_tokens"))
    return usage_of(model.name, stream.usage | {"output_tokens": output})


def _postpone(timer: asyncio.Timeout, now: float, seconds: float) -> None:
    """To `seconds` from now, or up to 1% more: moving a timer costs as much as reading a delta."""
    if not seconds <= (timer.when() or 0) - now <= seconds * 1.01:
        timer.reschedule(now + seconds * 1.01)


def _reply(
    stream: Stream, model: Model, used_ids: Container[str], seconds: float
) -> Reply | Failure:
    if not (stream.over and stream.stop):
        return Failure("passing", "The model's stream ended before its reply did.")
    try:
        content = stream.content(used_ids)
    except (ValueError, RecursionError) as error:
        return Failure("passing", f"The model's stream is malformed: {error}.")
    if len(content) > MAX_CONTENT_BYTES:
        return TOO_BIG
    usage = usage_of(model.name, stream.usage)
    return Reply(content, stream.stop[:64], usage, round(seconds, 3), stream.detail[:200])
