"""One attempt at a model turn. Failures are values; waiting and retrying is up to the engine."""

import asyncio
import time
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from events.values import Model
from orchestrator.errors import BadInput
from orchestrator.models.catalog import known, listed_limits, tiers_of
from orchestrator.models.choice import Choice, Described, described, needs_listing
from orchestrator.models.failures import RATE_LIMITED, failure_of, status_in
from orchestrator.models.outcome import Failure, Reply
from orchestrator.models.protocols.table import PROTOCOLS
from orchestrator.models.receiving import Meter, OnDelta, receive, reply_of, spent_on
from orchestrator.models.sdks import loading
from orchestrator.models.server import Server, origin_of
from orchestrator.models.slots import Slots

if TYPE_CHECKING:
    from orchestrator.models.sdks.transport import Connection
    from orchestrator.settings.schema import ModelSettings

PRICES = "prices"
LISTING_SECONDS = 3
LISTING_KEPT_SECONDS = 60  # a local server may come back with another window


class Models:
    def __init__(self) -> None:
        self._importer = ThreadPoolExecutor(1)
        self._imports: dict[str, Future[Any]] = {}  # the prices, and each maker's SDK
        self._loaded: dict[str, Any] = {}  # their results, which every turn reads with no lock
        self._connections: dict[Server, Connection] = {}
        self._slots: dict[tuple[str, int], Slots] = {}
        self._pauses: dict[Server, tuple[float, str]] = {}  # until when, and why
        self._listed: dict[tuple[Server, str], tuple[float, tuple[int, int]]] = {}
        self.said: set[tuple[str, str]] = set()  # a project, and a note on a model that it has had

    def warm(self, what: str = PRICES) -> Future[Any]:
        """Starts a slow import in a thread."""
        if what not in self._imports:
            if what == "openai" and not find_spec(what):
                raise BadInput(loading.NO_OPENAI)
            work = partial(known, "") if what == PRICES else partial(loading.load, what)
            self._imports[what] = self._importer.submit(work)
        return self._imports[what]

    async def loaded(self, what: str = PRICES) -> Any:
        if what not in self._loaded:
            self._loaded[what] = await asyncio.shield(asyncio.wrap_future(self.warm(what)))
        return self._loaded[what]

    async def close(self) -> None:
        self._importer.shutdown(wait=False)
        while self._connections:
            await self._connections.popitem()[1].client.close()

    async def describe(self, choice: Choice, server: Server) -> Described:
        await self.loaded()
        self.warm(server.maker)
        served = (0, 0)
        if needs_listing(choice, server):
            served = await self._limits(server, choice.spec.id)
        return described(choice, server, served)

    async def ask(
        self,
        server: Server,
        model: Model,
        body: Callable[[], bytes],
        *,
        settings: "ModelSettings",
        session: str,
        used_ids: Container[str],
        prompt_tokens: int = 0,
        long_cache: bool = False,
        on_delta: OnDelta | None = None,
        on_start: Callable[[Meter], None] | None = None,
    ) -> Reply | Failure:
        """`prompt_tokens` is an estimate, to bill where the server gives no count."""
        if paused := self._paused(server):
            return paused
        await self.loaded()
        try:
            connection = await self.connection(server)
        except Exception as error:
            return Failure("final", server.masked(f"{server.url} cannot be asked: {error}"))
        slots, status = self._slots_for(server, settings.concurrency), 0
        stream, tiers = PROTOCOLS[server.api].stream(), tiers_of(model, server.url)
        meter = partial(spent_on, stream, tiers, prompt_tokens, long_cache=long_cache)
        await slots.take(session)
        try:
            if paused := self._paused(server):
                return paused
            began = time.monotonic()
            if on_start:
                on_start(meter)
            if broke := await receive(connection, body(), stream, settings, on_delta):
                failure = broke
            elif stream.error:
                status = status_in(stream.error)
                failure = failure_of(status, stream.error, {}, server)
            else:
                usage, origin = meter(), origin_of(server, model.name)
                reply = reply_of(stream, usage, used_ids, time.monotonic() - began, origin)
                if isinstance(reply, Reply):
                    return reply
                failure = reply
        except Exception as error:
            status, failure = connection.explain(error)
        finally:
            slots.give_back()
        message = server.masked(failure.message)
        if status == RATE_LIMITED and failure.wait_seconds:
            pause = (time.monotonic() + failure.wait_seconds, message)
            self._pauses[server] = max(pause, self._pauses.get(server, pause))
        return replace(failure, message=message, usage=meter())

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

    async def connection(self, server: Server) -> "Connection":
        if server not in self._connections:
            connect: loading.Connect = await self.loaded(server.maker)
            from orchestrator.models.sdks.transport import trust_of

            trust = await asyncio.to_thread(trust_of, server)
            if server not in self._connections:
                self._connections[server] = connect(server, PROTOCOLS[server.api].path, trust)
        return self._connections[server]

    async def _limits(self, server: Server, name: str) -> tuple[int, int]:
        until, limits = self._listed.get((server, name), (0.0, (0, 0)))
        if time.monotonic() < until:
            return limits
        try:
            connection = await self.connection(server)
            async with asyncio.timeout(LISTING_SECONDS):
                limits = listed_limits(await connection.models(), name)
        except Exception:  # many servers have no listing, and the first turn reports the rest
            limits = (0, 0)
        self._listed[server, name] = (time.monotonic() + LISTING_KEPT_SECONDS, limits)
        return limits
