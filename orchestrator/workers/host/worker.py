"""A worker's process: it takes leases while it has free slots, and answers their messages.

A message for an earlier process of the same name finds no lease here, and so does nothing.
"""

import asyncio
import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec import msgpack
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from events.errors import Expected
from events.version import VERSION
from orchestrator.settings.schema import Settings
from orchestrator.workers import wire
from orchestrator.workers.host import disk
from orchestrator.workers.host.held_lease import HeldLease
from orchestrator.workers.transport import GitTransport, Unreachable
from orchestrator.workers.wire import Call, Envelope, Lease, Reply, Seating, Status, Stop, Sync
from tools.git.run import off_loop
from tools.history.store import Store
from tools.sandbox import bwrap

IDLE_SECONDS = 600  # then a lease is given up: its daemon is gone, or its colleague is asking
# A daemon sends a command without asking first to a lease that answered in the last 5 seconds.
DRAINED_SECONDS = 7
LOOK_SECONDS = 0.5
LONGEST_DRAIN = timedelta(days=30)
ARRIVAL_SECONDS = 3  # a lease's first message can overtake the lease
BEAT_SECONDS = 0.5  # the SDK sends fewer
GIT_RETRY = timedelta(seconds=5)
MAX_MESSAGES = 1000  # being answered at once
POLLERS = 2  # each poll that a vanished worker leaves open can swallow one retry
logger = logging.getLogger(__name__)


class Host:
    def __init__(
        self, name: str, store: Store, slots: int, settings: Settings, env: Mapping[str, str]
    ) -> None:
        self.name, self.store, self.slots = name, store, slots
        self.settings, self.env = settings, env
        self.leases: dict[str, HeldLease] = {}
        self._seatings: dict[str, Seating] = {}  # of the latest leases
        self._arrival, self._admitting = asyncio.Condition(), asyncio.Lock()
        self._draining = asyncio.Event()
        self._quota = disk.Quota(store, settings.workers.disk_mb * 1_000_000)

    def drain(self) -> None:
        """Calls in flight finish, and it takes no others. A second time, it quits."""
        if self._draining.is_set():
            self.quit()
            return
        logger.info("draining colleagues=%s", len(self.leases))
        self._draining.set()
        for held in self.leases.values():
            held.draining = True

    def quit(self) -> None:
        self._draining.set()
        for held in self.leases.values():
            held.left.set()

    async def serve(self, client: Client) -> None:
        def polling(queue: str, at_once: int, *activities: Any) -> Worker:
            return Worker(
                client,
                task_queue=queue,
                activities=activities,
                max_concurrent_activities=at_once,
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(min(at_once, POLLERS)),
                graceful_shutdown_timeout=LONGEST_DRAIN,
            )

        own = (self.lease, self.seating, self.message, self.stop, self.leave, self.status)
        async with (
            polling(wire.queue_of(self.name), MAX_MESSAGES, *own),
            polling(wire.ROLL_QUEUE, 1, self.status),
        ):
            watching = asyncio.create_task(self._watch_disk())
            try:
                async with polling(wire.LEASES_QUEUE, self.slots, self.lease):
                    logger.info("joined name=%s slots=%s", self.name, self.slots)
                    try:
                        await self._draining.wait()
                    except asyncio.CancelledError:  # a poller has failed for good
                        self.quit()
                        raise
                for held in list(self.leases.values()):
                    await held.gone.wait()
            finally:
                watching.cancel()
                self.quit()

    @activity.defn(name="seat")
    async def lease(self, data: bytes) -> None:
        lease = msgpack.decode(data, type=Lease)
        if not all(
            re.fullmatch(r"[\w-]+", name) for name in (lease.id, lease.project, lease.clone)
        ):
            raise ApplicationError(f"{lease} cannot name a folder.", non_retryable=True)
        for earlier in [held for held in self.leases.values() if held.lease.clone == lease.clone]:
            earlier.left.set()
            await earlier.gone.wait()
        async with self._admitting:
            self._seatings[lease.id] = await self._admit(lease)
        for old in list(self._seatings)[:-MAX_MESSAGES]:
            del self._seatings[old]
        async with self._arrival:
            self._arrival.notify_all()
        if not (held := self.leases.get(lease.id)):
            return
        logger.info("leased colleague=%s", lease.clone)
        try:
            await _until_left(held)
        finally:
            held.left.set()
            await held.end()
            del self.leases[lease.id]
            held.gone.set()
            logger.info("left colleague=%s", lease.clone)
        if not self._draining.is_set():
            async with self._admitting:
                await self._tidy()

    @activity.defn
    async def seating(self, data: bytes) -> bytes:
        """What became of a lease. Nothing, if it never came to this process."""
        lease = msgpack.decode(data, type=str)
        deadline = time.monotonic() + ARRIVAL_SECONDS
        while lease not in self._seatings:
            if time.monotonic() > deadline and not self._admitting.locked():
                return b""
            activity.heartbeat()
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_SECONDS), self._arrival:
                    await self._arrival.wait_for(lambda: lease in self._seatings)
        return msgpack.encode(self._seatings[lease])

    @activity.defn
    async def message(self, data: bytes) -> bytes:
        """Nothing, if the lease ends with this process: the daemon then looks for another."""
        envelope = msgpack.decode(data, type=Envelope)
        if not (held := self._held(envelope.lease)):
            released = Envelope(envelope.lease, msgpack.encode(Reply(released=True)))
            return b"" if self._draining.is_set() else msgpack.encode(released)
        # The work outlives this attempt, which Temporal cancels if the network fails.
        held.tasks.add(task := asyncio.create_task(_answer(held, envelope)))
        task.add_done_callback(held.tasks.discard)
        while not (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
            activity.heartbeat()
        try:
            return b"" if held.left.is_set() else task.result()
        except Unreachable as error:
            logger.warning("git_failed error=%s", error)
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
        if held := self._held(msgpack.decode(data, type=str)):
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
        if self._draining.is_set():
            status.state = "draining"
        status.calls, status.load = sum(len(held.tasks) for held in leases), os.getloadavg()[0]
        status.sandbox = await asyncio.to_thread(bwrap.problem)
        return msgpack.encode(status)

    async def _admit(self, lease: Lease) -> Seating:
        if self._draining.is_set():
            return Seating.DRAINING
        if len(self.leases) >= self.slots:
            return Seating.FULL
        await self._tidy(spare=lease.clone)
        if self.leases and not self._quota.has_room:
            return Seating.FULL
        remote = self.settings.workers.git_remote or lease.git_remote
        transport = await off_loop(GitTransport, self.store, remote, self.env)
        if self._draining.is_set():
            return Seating.DRAINING
        held = self.leases[lease.id] = HeldLease(lease, transport, self.settings, self.env)
        return Seating.FRESH if held.new_clone else Seating.KNOWN

    async def _tidy(self, spare: str | None = None) -> None:
        in_use = {held.lease.clone for held in self.leases.values()}
        if self._quota.is_due() or not self._quota.has_room:
            try:
                await off_loop(self._quota.tidy, in_use, spare)
            except Expected as error:
                logger.warning("tidy_failed error=%s", error)

    async def _watch_disk(self) -> None:
        """Over the limit, ends the commands of the colleague that is writing most."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            busy = [held for held in self.leases.values() if held.running()]
            if not (busy and self._quota.is_due()):
                continue
            async with self._admitting:
                await self._tidy()
            if self._quota.has_room:
                continue
            written = {held: await held.bytes_written() for held in busy}
            most = max(written, key=written.__getitem__)
            if written[most] > self._quota.slack:
                logger.warning("disk_full colleague=%s", most.lease.clone)
                most.stop_for_room()

    def _held(self, lease: str) -> HeldLease | None:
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
    while not held.left.is_set():
        patience = DRAINED_SECONDS if held.draining else IDLE_SECONDS
        if not held.tasks and time.monotonic() > held.used_at + patience:
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(held.left.wait(), LOOK_SECONDS)
