"""A worker's process: it takes seats while it has free slots, and answers their messages.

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
from orchestrator.workers import clone, wire
from orchestrator.workers.courier import Courier, Unreachable
from orchestrator.workers.stay import Stay
from orchestrator.workers.wire import Call, Envelope, Seat, Status, Stop, Sync
from tools.git.run import off_loop
from tools.history.store import Store
from tools.sandbox import bwrap

IDLE_SECONDS = 600  # then a seat is given up: its daemon is gone, or its colleague is asking
ARRIVAL_SECONDS = 3  # a seat's first message can overtake the seat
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
        self.stays: dict[str, Stay] = {}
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
                polling(wire.SEATS_QUEUE, self.slots, self.seat),
            ):
                await stack.enter_async_context(worker)
            logger.info("joined", name=self.name, slots=self.slots)
            await leaving.wait()

    @activity.defn
    async def seat(self, data: bytes) -> None:
        seat = msgpack.decode(data, type=Seat)
        if not all(re.fullmatch(r"[\w-]+", name) for name in (seat.id, seat.project, seat.clone)):
            raise ApplicationError(f"{seat} cannot name a folder.", non_retryable=True)
        remote = self.settings.workers.git_remote or seat.git_remote
        courier = await off_loop(Courier, self.store, remote, self.env)
        for earlier in [stay for stay in self.stays.values() if stay.seat.clone == seat.clone]:
            earlier.left.set()
            await earlier.gone.wait()
        stay = self.stays[seat.id] = Stay(seat, courier, self.settings, self.env)
        logger.info("seated", colleague=seat.clone)
        try:
            async with self._arrival:
                self._arrival.notify_all()
            await _until_left(stay)
        finally:
            stay.left.set()
            await stay.end()
            del self.stays[seat.id]
            stay.gone.set()
            logger.info("left", colleague=seat.clone)
        await off_loop(clone.sweep, self.store, {s.seat.clone for s in self.stays.values()})

    @activity.defn
    async def message(self, data: bytes) -> bytes:
        """Nothing, if the seat is not held here: the daemon then looks for another."""
        envelope = msgpack.decode(data, type=Envelope)
        if not (stay := await self._held(envelope.seat)):
            return b""
        # The work outlives this attempt, which Temporal cancels if the network fails.
        stay.tasks.add(task := asyncio.create_task(_answer(stay, envelope)))
        task.add_done_callback(stay.tasks.discard)
        while not (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
            activity.heartbeat()
        try:
            return b"" if stay.left.is_set() else task.result()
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
        if stay := self.stays.get(order.seat):
            stay.stop(order.job)

    @activity.defn
    async def leave(self, data: bytes) -> None:
        if stay := await self._held(msgpack.decode(data, type=str)):
            stay.left.set()
            await stay.gone.wait()
            with suppress(Expected):
                if await off_loop(stay.courier.forget, stay.seat):
                    await off_loop(stay.courier.erase, stay.seat)

    @activity.defn
    async def status(self, data: bytes) -> bytes:
        stays = self.stays.values()
        status = Status(self.name, "ready", VERSION, self.slots, [s.seat.clone for s in stays])
        status.calls, status.load = sum(len(s.tasks) for s in stays), os.getloadavg()[0]
        status.sandbox = await asyncio.to_thread(bwrap.problem)
        return msgpack.encode(status)

    async def _held(self, seat: str) -> Stay | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ARRIVAL_SECONDS), self._arrival:
                await self._arrival.wait_for(lambda: seat in self.stays)
        stay = self.stays.get(seat)
        return stay if stay and not stay.left.is_set() else None


async def _answer(stay: Stay, envelope: Envelope) -> bytes:
    try:
        shape: Any = Sync | Call
        reply = await stay.answer(await off_loop(stay.courier.unwrap, envelope, shape))
        return await off_loop(stay.courier.wrap, stay.seat, reply)
    finally:
        stay.used_at = time.monotonic()


async def _until_left(stay: Stay) -> None:
    while not stay.left.is_set() and (stay.tasks or time.monotonic() < stay.used_at + IDLE_SECONDS):
        with suppress(TimeoutError):
            await asyncio.wait_for(stay.left.wait(), IDLE_SECONDS / 10)
