"""One remote folder's seat, and the calls that go to it.

A read or an edit whose seat is lost is done again at the next, which starts from files that do not
hold it. A command is bound to one seat before it is sent, and never goes to another.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import PurePath
from secrets import token_hex
from typing import Any, Protocol, TypeVar

from msgspec import msgpack

from orchestrator.workers.courier import Courier, Unreachable, without_login
from orchestrator.workers.mirror import Mirror
from orchestrator.workers.pool import Pool, Tell
from orchestrator.workers.wire import Call, Envelope, Lost, Reply, Seat, Stop, Sync
from tools import catalog
from tools.git.run import off_loop
from tools.tool import Outcome, ToolError

CONFIRMED_SECONDS = 5  # a seat that has been quiet for longer is asked before it gets a command
STOP_SECONDS = 5  # for a stopped call to say what really happened
GIT_RETRY_SECONDS = 2
NOT_RUN = Outcome("not run: the request was interrupted first.", error=True)
UNKNOWN = Outcome(
    "[outcome unknown: its worker was lost. It was not run again, and your files are as they were "
    "last recorded. Check what it did outside them before you repeat it.]",
    error=True,
)

T = TypeVar("T")


class Listener(Protocol):
    """Whoever works in the folder."""

    def waiting(self, why: str) -> None: ...
    def seated(self, worker: str, moved: bool, withheld: list[str]) -> None: ...
    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...


class Placement:
    def __init__(
        self, pool: Pool, courier: Courier, mirror: Mirror, project: str, listener: Listener
    ) -> None:
        self.pool, self.courier, self.mirror = pool, courier, mirror
        self.project, self.listener = project, listener
        self.stale = True  # the local folder may hold changes that the clone does not
        self._heard_at = 0.0
        self._seating, self._syncing = asyncio.Lock(), asyncio.Lock()

    async def inspect(self, call: Call, secrets: tuple[str, ...], tell: Tell) -> Reply:
        while True:
            with suppress(Lost):
                return await self._ask(await self._seat(secrets), call, token_hex(8), tell)

    async def run(
        self, call: Call, secrets: tuple[str, ...], tell: Tell, stop: asyncio.Event
    ) -> Outcome:
        job = call.context.job
        bound = [await off_loop(self.mirror.bound, job) if call.context.resumed else ""]
        if stop.is_set() and not bound[0]:
            return NOT_RUN
        work = asyncio.create_task(self._carry(call, secrets, tell, bound))
        stopped = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
            record = self.mirror.record
            if not work.done() and record.seat and record.seat.id == bound[0]:
                self.listener.spawn(self.pool.order(record.worker, "stop", Stop(bound[0], job)))
                if not (await asyncio.wait([work], timeout=STOP_SECONDS))[0]:
                    work.cancel()
                    await self._leave(record.seat, lost=True)
                    return UNKNOWN
            return work.result() if work.done() else UNKNOWN if bound[0] else NOT_RUN
        finally:
            work.cancel()
            stopped.cancel()

    async def stop_all(self) -> None:
        if (record := self.mirror.record).seat and record.worker:
            await self.pool.order(record.worker, "stop", Stop(record.seat.id))

    async def vacate(self, needed: Callable[[], bool]) -> None:
        async with self._seating:
            if (seat := self.mirror.record.seat) and not needed():
                await self._leave(seat, lost=False)

    async def _carry(
        self, call: Call, secrets: tuple[str, ...], tell: Tell, bound: list[str]
    ) -> Outcome:
        """`bound` holds the id of the seat that may have the call."""
        kind, job = catalog.TOOLS[call.tool].kind, call.context.job
        while True:
            if not bound[0]:
                seat = await self._seat(secrets, confirm=kind == "run")
                if kind != "read":
                    await off_loop(self.mirror.bind, job, seat)
                bound[0] = seat.id
            if (current := self.mirror.record.seat) and current.id == bound[0]:
                with suppress(Lost):
                    reply = await self._ask(current, call, job, tell)
                    if reply.number > self.mirror.record.number:
                        async with self._syncing:
                            await self._git(tell, self.mirror.accept, self.courier, current, reply)
                    if reply.outcome and self.mirror.record.seat == current:
                        return reply.outcome
            if kind == "run":
                return UNKNOWN
            bound[0] = ""

    async def _seat(self, secrets: tuple[str, ...], confirm: bool = False) -> Seat:
        """A seat whose clone has all that the local folder has."""
        async with self._seating:
            while True:
                record, quiet = self.mirror.record, time.monotonic() - self._heard_at
                if record.seat and record.worker and not record.commit:  # its start was cut short
                    await self._leave(record.seat, lost=True)
                elif not (record.seat and record.commit):
                    with suppress(Lost):
                        await self._take(record.seat or self._new_seat(), secrets)
                elif self.stale or (confirm and quiet > CONFIRMED_SECONDS):
                    with suppress(Lost):
                        async with self._syncing:
                            await self._sync(record.seat, await self._publish(secrets))
                else:
                    return record.seat

    def _new_seat(self) -> Seat:
        clone = PurePath(self.mirror.folder).name
        return Seat(token_hex(8), self.project, clone, without_login(self.courier.url))

    async def _take(self, seat: Seat, secrets: tuple[str, ...]) -> None:
        self.stale = True
        files, last = await self._publish(secrets), self.mirror.record.last
        await off_loop(self.mirror.move, None, seat)
        try:
            worker = await self.pool.seat(seat, self.listener.waiting)
        except Lost:
            await self._leave(seat, lost=False)
            raise
        await off_loop(self.mirror.move, seat, seat, worker)
        reply = await self._sync(seat, files)
        moved = bool(last) and (reply.new_clone or worker != last)
        self.listener.seated(worker, moved, [] if last else self.mirror.record.withheld)

    async def _publish(self, secrets: tuple[str, ...]) -> Sync:
        if not self.stale:
            return Sync()
        self.stale = False  # first, so that a change during the scan is not missed
        try:
            publish, tell = self.mirror.publish, self.listener.waiting
            return await self._git(tell, publish, self.courier, self.project, secrets)
        except BaseException:
            self.stale = True
            raise

    async def _sync(self, seat: Seat, files: Sync) -> Reply:
        tell = self.listener.waiting
        try:
            reply = await self._ask(seat, files, token_hex(8), tell)
            await self._git(tell, self.mirror.accept, self.courier, seat, reply, files)
        except BaseException:
            self.stale = True
            raise
        return reply

    async def _ask(self, seat: Seat, message: Sync | Call, name: str, tell: Tell) -> Reply:
        data = await self._git(tell, self.courier.wrap, seat, message)
        if (record := self.mirror.record).seat != seat:
            raise Lost
        try:
            answer = await self.pool.ask(record.worker, data, f"orq-{seat.id}-{name}", tell)
        except Lost:
            await self._leave(seat, lost=True)
            raise
        self._heard_at = time.monotonic()
        tell("")
        envelope = msgpack.decode(answer, type=Envelope)
        reply: Reply = await self._git(tell, self.courier.unwrap, envelope, Reply)
        return reply

    async def _leave(self, seat: Seat, lost: bool) -> None:
        worker = self.mirror.record.worker
        if await off_loop(self.mirror.move, seat, None):
            self.listener.spawn(self._tidy(seat, worker, lost))

    async def _tidy(self, seat: Seat, worker: str, lost: bool) -> None:
        with suppress(ToolError):
            if lost or not worker:
                worker = await self.pool.withdraw(seat.id) or worker
            if worker:
                await self.pool.order(worker, "leave", seat.id)
            await off_loop(self.courier.forget, seat)
            if lost:  # else the worker does
                await off_loop(self.courier.erase, seat)

    async def _git(self, tell: Tell, step: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                return await off_loop(step, *arguments)
            except Unreachable as error:
                tell(str(error))
            await asyncio.sleep(GIT_RETRY_SECONDS)
