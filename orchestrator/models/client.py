"""One attempt at a model turn. Failures are values; waiting and retrying is up to the engine."""

import asyncio
import gc
import os
import time
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from events.values import Model
from orchestrator.models.catalog import known, listed_limits
from orchestrator.models.failures import RATE_LIMITED, failure_of, status_in
from orchestrator.models.outcome import Failure, Reply
from orchestrator.models.receiving import receive, reply_of, spent_on
from orchestrator.models.server import Server
from orchestrator.models.slots import Slots
from orchestrator.models.stream import Stream

if TYPE_CHECKING:
    from orchestrator.models.sdk import Connection
    from orchestrator.settings.schema import ModelSettings

Import = Literal["prices", "sdk"]

DEFAULT_WINDOW_TOKENS = 32_768
DEFAULT_OUTPUT_TOKENS = 32_000
LISTING_SECONDS = 3
LISTING_KEPT_SECONDS = 60  # a local server may come back with another window


def _load_sdk() -> None:
    """The collector need not walk its thousands of classes, as they load or ever after."""
    gc.disable()
    try:
        import orchestrator.models.sdk  # noqa: F401

        gc.freeze()
    finally:
        gc.enable()


class Models:
    def __init__(self) -> None:
        self._loading: dict[Import, Future[object]] = {}
        self._connections: dict[Server, Connection] = {}
        self._slots: dict[tuple[str, int], Slots] = {}
        self._pauses: dict[Server, tuple[float, str]] = {}  # until when, and why
        self._listed: dict[tuple[Server, str], tuple[float, tuple[int, int]]] = {}

    def warm(self) -> None:
        """Starts the slow imports in a thread."""
        if self._loading:
            return
        for name in ("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_LOG"):
            os.environ.pop(name, None)  # the SDK would apply the daemon's own to every sender
        thread = ThreadPoolExecutor(1)
        self._loading = {"prices": thread.submit(known, ""), "sdk": thread.submit(_load_sdk)}
        thread.shutdown(wait=False)

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].client.close()

    async def describe(
        self, server: Server, name: str, window: int = 0, max_output: int = 0, effort: str = ""
    ) -> Model:
        await self._loaded("prices")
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
        slots, stream, status = self._slots_for(server, settings.concurrency), Stream(), 0
        await slots.take(session)
        try:
            connection = self._connections.get(server) or await self._connect(server)
            if paused := self._paused(server):
                return paused
            began = time.monotonic()
            if broke := await receive(connection, body(), stream, settings, on_text):
                failure = broke
            elif stream.error:
                status = status_in(stream.error)
                failure = failure_of(status, stream.error, {})
            else:
                reply = reply_of(stream, model, used_ids, time.monotonic() - began)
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
        return replace(failure, message=message, usage=spent_on(stream, model))

    def _slots_for(self, server: Server, limit: int) -> Slots:
        """Senders who give a server the same limit share it. No sender's limit binds another."""
        if (server.url, limit) not in self._slots:
            self._slots[server.url, limit] = Slots(limit)
        return self._slots[server.url, limit]

    def _paused(self, server: Server) -> Failure | None:
        until, why = self._pauses.get(server, (0.0, ""))
        left = until - time.monotonic()
        # A timer set for the end of the pause may fire a moment early.
        return Failure("passing", why, left) if left > 0.01 else None

    async def _loaded(self, what: Import) -> None:
        self.warm()
        if not self._loading[what].done():
            await asyncio.shield(asyncio.wrap_future(self._loading[what]))

    async def _connect(self, server: Server) -> "Connection":
        await self._loaded("sdk")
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
