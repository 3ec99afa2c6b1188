"""A worker's process: it takes leases while it has free slots, and answers their messages.

It has a new name each time that it starts, so no message for an earlier process can reach it.
"""

import asyncio
import os
import re
import socket
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from secrets import token_hex
from typing import Any

import structlog
from msgspec import msgpack
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from events.errors import Expected
from events.version import VERSION
from orchestrator.settings.schema import Settings
from orchestrator.workers import wire
from orchestrator.workers.host import clone
from orchestrator.workers.host.held_lease import HeldLease
from orchestrator.workers.transport import GitTransport, Unreachable
from orchestrator.workers.wire import Call, Envelope, Lease, Status, Stop, Sync
from tools.git.run import off_loop
from tools.history.store import Store
from tools.sandbox import bwrap

IDLE_SECONDS = 600  # then a lease is given up: its daemon is gone, or its colleague is asking
ARRIVAL_SECONDS = 3  # a lease's first message can overtake the lease
BEAT_SECONDS = 0.5  # the SDK sends fewer
GIT_RETRY = timedelta(seconds=5)
MAX_MESSAGES = 1000  # being answered at once
POLLERS = 2  # each poll that a vanished worker leaves open can swallow one retry
logger = structlog.get_logger()


def new_name() -> str:
    return f"{socket.gethostname()}-{token_hex(3)}"


class Host:
    def __init__(
        self, name: str, store: Store, slots: int, settings: Settings, env: Mapping[str, str]
    ) -> None:
        self.name, self.store, self.slots = name, store, slots
        self.settings, self.env = settings, env
        self.leases: dict[str, HeldLease] = {}
        self._arrival = asyncio.Condition()

    async def serve(self, client: Client, leaving: asyncio.Event) -> None:
        def polling(queue: str, at_once: int, *activities: Any) -> Worker:
            return Worker(
                client,
                task_queue=queue,
                activities=activities,
                max_concurrent_activities=at_once,
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(min(at_once, POLLERS)),
            )

        own = (self.message, self.stop, self.leave, self.status)
        async with AsyncExitStack() as stack:
            for worker in (
                polling(wire.queue_of(self.name), MAX_MESSAGES, *own),
                polling(wire.ROLL_QUEUE, 1, self.status),
                polling(wire.LEASES_QUEUE, self.slots, self.lease),
            ):
                await stack.enter_async_context(worker)
            logger.info("joined", name=self.name, slots=self.slots)
            await leaving.wait()

    @activity.defn(name="seat")
    async def lease(self, data: bytes) -> None:
        lease = msgpack.decode(data, type=Lease)
        if not all(
            re.fullmatch(r"[\w-]+", name) for name in (lease.id, lease.project, lease.clone)
        ):
            raise ApplicationError(f"{lease} cannot name a folder.", non_retryable=True)
        remote = self.settings.workers.git_remote or lease.git_remote
        transport = await off_loop(GitTransport, self.store, remote, self.env)
        for earlier in [held for held in self.leases.values() if held.lease.clone == lease.clone]:
            earlier.left.set()
            await earlier.gone.wait()
        held = self.leases[lease.id] = HeldLease(lease, transport, self.settings, self.env)
        logger.info("leased", colleague=lease.clone)
        try:
            async with self._arrival:
                self._arrival.notify_all()
            await _until_left(held)
        finally:
            held.left.set()
            await held.end()
            del self.leases[lease.id]
            held.gone.set()
            logger.info("left", colleague=lease.clone)
        await off_loop(clone.sweep, self.store, {held.lease.clone for held in self.leases.values()})

    @activity.defn
    async def message(self, data: bytes) -> bytes:
        """Nothing, if the lease is not held here: the daemon then looks for another."""
        envelope = msgpack.decode(data, type=Envelope)
        if not (held := await self._held(envelope.lease)):
            return b""
        # The work outlives this attempt, which Temporal cancels if the network fails.
        held.tasks.add(task := asyncio.create_task(_answer(held, envelope)))
        task.add_done_callback(held.tasks.discard)
        while not (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
            activity.heartbeat()
        try:
            return b"" if held.left.is_set() else task.result()
        except Unreachable as error:
            logger.warning("git_failed", error=str(error))
            raise ApplicationError(str(error), type="git", next_retry_delay=GIT_RETRY) from None
        except Exception as error:
            if not isinstance(error, Expected):
                logger.exception("message_crashed")
            raise ApplicationError(str(error), non_retryable=True) from None

    @activity.defn
    async def stop(self, data: bytes) -> None:
        order = msgpack.decode(data, type=Stop)
        if held := self.leases.get(order.lease):
            held.stop(order.job)

    @activity.defn
    async def leave(self, data: bytes) -> None:
        if held := await self._held(msgpack.decode(data, type=str)):
            held.left.set()
            await held.gone.wait()
            with suppress(Expected):
                if await off_loop(held.transport.forget, held.lease):
                    await off_loop(held.transport.erase, held.lease)

    @activity.defn
    async def status(self, data: bytes) -> bytes:
        leases = self.leases.values()
        status = Status(
            self.name, "ready", VERSION, self.slots, [held.lease.clone for held in leases]
        )
        status.calls, status.load = sum(len(held.tasks) for held in leases), os.getloadavg()[0]
        status.sandbox = await asyncio.to_thread(bwrap.problem)
        return msgpack.encode(status)

    async def _held(self, lease: str) -> HeldLease | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ARRIVAL_SECONDS), self._arrival:
                await self._arrival.wait_for(lambda: lease in self.leases)
        held = self.leases.get(lease)
        return held if held and not held.left.is_set() else None


async def _answer(held: HeldLease, envelope: Envelope) -> bytes:
    try:
        shape: Any = Sync | Call
        reply = await held.answer(await off_loop(held.transport.unwrap, envelope, shape))
        return await off_loop(held.transport.wrap, held.lease, reply)
    finally:
        held.used_at = time.monotonic()


async def _until_left(held: HeldLease) -> None:
    while not held.left.is_set() and (held.tasks or time.monotonic() < held.used_at + IDLE_SECONDS):
        with suppress(TimeoutError):
            await asyncio.wait_for(held.left.wait(), IDLE_SECONDS / 10)
