"""One remote folder's lease, and the calls that go to it.

A read or an edit whose lease is lost is done again at the next, which starts from files that do not
hold it. A command is bound to one lease before it is sent, and never goes to another.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from secrets import token_hex
from typing import Any, Protocol, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from events.words import some
from orchestrator.rules.loop import setup_input
from orchestrator.workers.dispatch.mirror import Mirror
from orchestrator.workers.dispatch.pool import NONE_FREE, Pool, Tell
from orchestrator.workers.transport import GitTransport, Unreachable, without_login
from orchestrator.workers.wire import (
    Call,
    Envelope,
    Lease,
    Leaving,
    Lost,
    Reply,
    Seating,
    Stop,
    Sync,
)
from tools import catalog
from tools.git.run import off_loop
from tools.tool import Context, Outcome, ToolError

CONFIRMED_SECONDS = 5  # a lease that has been quiet for longer is asked before it gets a command
STOP_SECONDS = 5  # for a stopped call to say what really happened
GIT_RETRY_SECONDS = 2
FULL_RETRY_SECONDS = 1
UNSANDBOXED = Outcome("It was not run, since this worker has no OS sandbox.", error=True)
NOT_RUN = Outcome("not run: the request was interrupted first.", error=True)
UNKNOWN = Outcome(
    "[outcome unknown: its worker was lost. It was not run again, and your files are as they were "
    "last recorded. Check what it did outside them before you repeat it.]",
    error=True,
)
NO_HISTORY = (
    "[orq] Your clone has no git history or tags, since a commit's message or a file's name holds "
    "one of the user's secrets."
)

T = TypeVar("T")


class Listener(Protocol):
    """Whoever works in the folder."""

    def waiting(self, why: str) -> None: ...
    def leased(self, worker: str, moved: bool, withheld: list[str]) -> None: ...
    def note(self, text: str) -> None: ...
    def setup(self) -> str: ...
    def prepared(self, outcome: Outcome, secrets: tuple[str, ...]) -> None: ...
    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...


@dataclass
class Binding:
    lease: str  # the id of the one that may have a call


class Placement:
    def __init__(
        self, pool: Pool, transport: GitTransport, mirror: Mirror, project: str, listener: Listener
    ) -> None:
        self.pool, self.transport, self.mirror = pool, transport, mirror
        self.project, self.listener = project, listener
        self.stale = True  # the local folder may hold changes that the clone does not
        self._heard_at = 0.0
        self._draining: Lease | None = None
        self._in_flight: set[asyncio.Event] = set()  # each is set once its call has landed
        self._leasing, self._syncing = asyncio.Lock(), asyncio.Lock()

    async def inspect(self, call: Call, secrets: tuple[str, ...], tell: Tell) -> Reply:
        while True:
            with suppress(Lost):
                lease = await self._lease(call.context, secrets)
                return await self._ask(lease, call, token_hex(8), tell)

    async def run(
        self, call: Call, secrets: tuple[str, ...], tell: Tell, stop: asyncio.Event
    ) -> Outcome:
        job = call.context.job
        bound = Binding(await off_loop(self.mirror.bound, job) if call.context.resumed else "")
        if stop.is_set() and not bound.lease:
            return NOT_RUN
        work = asyncio.create_task(self._carry(call, secrets, tell, bound))
        stopped = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
            record = self.mirror.record
            if not work.done() and record.lease and record.lease.id == bound.lease:
                self.listener.spawn(self.pool.order(record.worker, "stop", Stop(bound.lease, job)))
                if not (await asyncio.wait([work], timeout=STOP_SECONDS))[0]:
                    work.cancel()
                    await self._leave(record.lease, lost=True)
                    return UNKNOWN
            if work.done():
                return work.result()
            return UNKNOWN if bound.lease else NOT_RUN
        finally:
            work.cancel()
            stopped.cancel()

    async def stop_all(self) -> None:
        if (record := self.mirror.record).lease and record.worker:
            await self.pool.order(record.worker, "stop", Stop(record.lease.id))

    async def vacate(self, needed: Callable[[], bool]) -> None:
        async with self._leasing:
            if (lease := self.mirror.record.lease) and not needed():
                await self._leave(lease, lost=False)

    async def _carry(
        self, call: Call, secrets: tuple[str, ...], tell: Tell, bound: Binding
    ) -> Outcome:
        kind, job = catalog.TOOLS[call.tool].kind, call.context.job
        while True:
            if not bound.lease:
                lease = await self._lease(call.context, secrets, confirm=kind == "run")
                if kind != "read":
                    await off_loop(self.mirror.bind, job, lease)
                bound.lease = lease.id
            may_have_run = True
            if (current := self.mirror.record.lease) and current.id == bound.lease:
                try:
                    return await self._outcome(current, call, tell)
                except Lost as error:
                    may_have_run = not isinstance(error, Leaving)
            if kind == "run" and may_have_run:
                return UNKNOWN
            bound.lease = ""

    async def _outcome(self, lease: Lease, call: Call, tell: Tell) -> Outcome:
        """Once the local folder has the files that the call left."""
        self._in_flight.add(landed := asyncio.Event())
        try:
            reply = await self._ask(lease, call, call.context.job, tell)
            if reply.number > self.mirror.record.number:
                async with self._syncing:
                    await self._git(tell, self.mirror.accept, self.transport, lease, reply)
        finally:
            self._in_flight.remove(landed)
            landed.set()
        if not reply.outcome or self.mirror.record.lease != lease:
            raise Lost
        outcome = _sparing(reply.outcome, self.mirror.record.withheld)
        if stayed := [c for c in outcome.changes if c.on_worker and c.kind == "file"]:
            await off_loop(self.mirror.note_left_behind, stayed)
        return outcome

    async def _lease(
        self, context: Context, secrets: tuple[str, ...], confirm: bool = False
    ) -> Lease:
        """A lease whose clone has all that the local folder has, and is set up."""
        async with self._leasing:
            while True:
                record, quiet = self.mirror.record, time.monotonic() - self._heard_at
                if record.lease and record.lease == self._draining:
                    for landed in list(self._in_flight):
                        await landed.wait()
                    await self._leave(record.lease, lost=True)
                elif record.lease and record.worker and not record.commit:  # it was cut short
                    await self._leave(record.lease, lost=True)
                elif not (record.lease and record.commit):
                    with suppress(Lost):
                        await self._take(secrets)
                elif self.stale or (confirm and quiet > CONFIRMED_SECONDS):
                    with suppress(Lost):
                        async with self._syncing:
                            await self._sync(record.lease, await self._publish(secrets))
                elif record.unprepared:
                    with suppress(Lost):
                        await self._prepare(record.lease, context, secrets)
                else:
                    return record.lease

    async def _prepare(self, lease: Lease, context: Context, secrets: tuple[str, ...]) -> None:
        """Runs `team.setup` again. The rules ran it only for the colleague's first clone."""
        if command := self.listener.setup():
            tell, own = self.listener.waiting, replace(context, job="setup", deny=(), resumed=False)
            call = Call("ejecutar", setup_input(command), own)
            found = await self._ask(lease, call, "setup-plan", tell)
            if found.plan and not any(need.guard == "unsandboxed" for need in found.plan.needs):
                tell("team.setup runs in its new clone")
                outcome = await self._outcome(lease, replace(call, plan=found.plan), lambda _: None)
                tell("")
            else:
                outcome = found.outcome or UNSANDBOXED
            self.listener.prepared(outcome, secrets)
        await off_loop(self.mirror.note, unprepared=False)

    def _new_lease(self) -> Lease:
        clone = PurePath(self.mirror.folder).name
        remote = without_login(self.transport.url)
        return Lease(token_hex(8), self.project, clone, remote, self.mirror.base)

    async def _take(self, secrets: tuple[str, ...]) -> None:
        self.stale = True
        files, last = await self._publish(secrets), self.mirror.record.last
        lease, worker, is_fresh = await self._seat()
        if is_fresh:
            parts = self.transport, self.project, files, secrets, self.pool.settings.whole_history
            files = await self._git(self.listener.waiting, self.mirror.for_new_clone, *parts)
            if self.mirror.base and not files.history:
                self.listener.note(NO_HISTORY)
        moved = bool(last) and (is_fresh or worker != last)
        unprepared = moved or self.mirror.record.unprepared
        await off_loop(self.mirror.note, returns=True, unprepared=unprepared)
        await self._sync(lease, files)
        self.listener.leased(worker, moved, [] if last else self.mirror.record.withheld)

    async def _seat(self) -> tuple[Lease, str, bool]:
        """A lease, its worker, and whether that needs a new clone.

        It waits for a slot at its own worker, which has its dependencies and build output.
        """
        tell = self.listener.waiting
        while True:
            record = self.mirror.record
            lease, own = record.lease or self._new_lease(), record.last if record.returns else ""
            await off_loop(self.mirror.move, None, lease)
            try:
                worker = await self.pool.lease(lease, tell, own)
                await off_loop(self.mirror.move, lease, lease, worker)
                seating = await self.pool.seating(worker, lease, tell)
            except Lost:
                await self._leave(lease, lost=True)
                raise
            if seating in (Seating.FRESH, Seating.KNOWN):
                return lease, worker, seating is Seating.FRESH
            await off_loop(self.mirror.move, lease, None)
            if seating is Seating.DRAINING:
                await off_loop(self.mirror.note, returns=False)
            else:
                tell(f"its worker, {own}, has no slot free" if own else NONE_FREE)
                await asyncio.sleep(FULL_RETRY_SECONDS)

    async def _publish(self, secrets: tuple[str, ...]) -> Sync:
        if not self.stale:
            return Sync()
        self.stale = False  # first, so that a change during the scan is not missed
        try:
            publish, tell = self.mirror.publish, self.listener.waiting
            return await self._git(tell, publish, self.transport, self.project, secrets)
        except BaseException:
            self.stale = True
            raise

    async def _sync(self, lease: Lease, files: Sync) -> Reply:
        tell = self.listener.waiting
        try:
            reply = await self._ask(lease, files, token_hex(8), tell)
            await self._git(tell, self.mirror.accept, self.transport, lease, reply, files)
        except BaseException:
            self.stale = True
            raise
        return reply

    async def _ask(self, lease: Lease, message: Sync | Call, name: str, tell: Tell) -> Reply:
        data = await self._git(tell, self.transport.wrap, lease, message)
        if (record := self.mirror.record).lease != lease:
            raise Lost
        try:
            answer = await self.pool.ask(record.worker, data, f"orq-{lease.id}-{name}", tell)
        except Lost:
            await self._leave(lease, lost=True)
            raise
        self._heard_at = time.monotonic()
        tell("")
        envelope = msgpack.decode(answer, type=Envelope)
        reply: Reply = await self._git(tell, self.transport.unwrap, envelope, Reply)
        if reply.leaving:
            self._draining = lease
            raise Leaving
        if reply.released:
            await self._leave(lease, lost=True, healthy=True)
            raise Lost
        return reply

    async def _leave(self, lease: Lease, lost: bool, healthy: bool = False) -> None:
        """`healthy` says that its worker answers, so the next lease is asked of that one."""
        worker = self.mirror.record.worker
        if await off_loop(self.mirror.move, lease, None):
            if lost and (self._in_flight or not healthy):  # perhaps in the middle of its setup
                unprepared = bool(self.mirror.record.last)
                await off_loop(self.mirror.note, returns=healthy, unprepared=unprepared)
            self.listener.spawn(self._tidy(lease, worker, lost))

    async def _tidy(self, lease: Lease, worker: str, lost: bool) -> None:
        with suppress(ToolError):
            if lost or not worker:
                worker = await self.pool.withdraw(lease.id) or worker
            if worker:
                await self.pool.order(worker, "leave", lease.id)
            await off_loop(self.transport.forget, lease)
            if lost:  # else the worker does
                await off_loop(self.transport.erase, lease)

    async def _git(self, tell: Tell, step: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                return await off_loop(step, *arguments)
            except Unreachable as error:
                tell(str(error))
            await asyncio.sleep(GIT_RETRY_SECONDS)


def _sparing(outcome: Outcome, withheld: list[str]) -> Outcome:
    """A file that the worker never had is not replaced by one of its name."""
    if not (paths := [change.path for change in outcome.changes if change.path in withheld]):
        return outcome
    changes = (replace(c, on_worker=True) if c.path in paths else c for c in outcome.changes)
    note = f"[The user's own {some(paths)} may hold a secret, so yours will not replace it.]"
    return replace(outcome, text=f"{outcome.text}\n{note}", changes=tuple(changes))
