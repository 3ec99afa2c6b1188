"""The daemon's side of Temporal. An outage is waited out, and told to whoever waits.

Temporal alone decides that a worker is lost: a message's heartbeats stop, and nobody takes its
retry from that worker's queue. A worker that is still there takes it, and gives the same answer.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from itertools import count
from secrets import token_hex
from typing import Any, TypeVar

from msgspec import msgpack
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.client import ActivityFailureError, Client
from temporalio.common import ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError, ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.settings.schema import WorkerSettings
from orchestrator.workers import wire
from orchestrator.workers.connection import OUTAGES, connect, outage
from orchestrator.workers.wire import Lease, Lost, Seating, Status
from tools.tool import ToolError

NONE_FREE = "no worker is free"
LOOK_SECONDS = 1.0  # a shorter wait is not worth telling
MAX_LOOK_SECONDS = 5.0
PROBE_SECONDS = 5.0
RETRY_SECONDS = 0.5
REJOIN_SECONDS = 12  # the SDK's longest pause between a worker's polls in an outage
LONGEST = timedelta(days=30)
ORDER_KEEPS = timedelta(hours=1)  # for a worker that is cut off, and comes back
_ONCE = RetryPolicy(maximum_attempts=1)
_SOON = RetryPolicy(timedelta(seconds=RETRY_SECONDS), backoff_coefficient=1)
_QUEUED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED

T = TypeVar("T")
Tell = Callable[[str], None]  # why the wait goes on; empty when nothing is in the way


class Pool:
    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self._client: Client | None = None
        self._outage_at = -math.inf
        self._polling_at: dict[str, float] = {}  # when each worker last took a message
        self._connecting = asyncio.Lock()

    async def client(self) -> Client:
        async with self._connecting:
            self._client = self._client or await connect(self.settings)
        return self._client

    async def lease(self, lease: Lease, tell: Tell, worker: str = "") -> str:
        """Waits for that worker, or else any, to take it, and returns its name."""
        id, data = _lease_id(lease.id), msgpack.encode(lease)
        queue, limits = wire.LEASES_QUEUE, {}
        if worker:
            patience = timedelta(seconds=self.settings.silence_seconds / 2)
            queue, limits = wire.queue_of(worker), {"schedule_to_start_timeout": patience}

        async def taken() -> str:
            await self._start("seat", data, id, queue, retry_policy=_ONCE, **limits)
            seen = api.DescribeActivityExecutionResponse()
            while not seen.info.last_worker_identity:
                if seen.info.HasField("close_time"):
                    raise Lost
                seen = await self._patiently(lambda: self._describe(id, seen))  # noqa: B023
            return seen.info.last_worker_identity

        queued = f"worker {worker} does not answer" if worker else NONE_FREE
        return await self._watched(taken(), id, queued, tell)

    async def seating(self, worker: str, lease: Lease, tell: Tell) -> Seating:
        data, id = msgpack.encode(lease.id), f"orq-{lease.id}-seating"
        return msgpack.decode(await self.ask(worker, data, id, tell, "seating"), type=Seating)

    async def ask(
        self, worker: str, data: bytes, id: str, tell: Tell, activity: str = "message"
    ) -> bytes:
        """The worker's answer. The same `id` joins the message that is already on its way."""
        # Each poll that a vanished worker left open swallows a retry, for one more heartbeat.
        beat = timedelta(seconds=self.settings.silence_seconds / 4)
        limits = {"heartbeat_timeout": beat, "schedule_to_start_timeout": 3 * beat}

        async def answered(id: str) -> bytes:
            queue = wire.queue_of(worker)
            await self._start(activity, data, id, queue, retry_policy=_SOON, **limits)
            try:
                answer: bytes = await self._patiently(lambda: self._result(id))
            except ActivityFailureError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.non_retryable:
                    raise ToolError(f"Worker {worker} failed: {error.cause.message}") from error
                raise Lost from error
            return answer

        for number in count():
            began, named = time.monotonic(), f"{id}-{number}"
            try:
                silent = f"worker {worker} does not answer"
                if answer := await self._watched(answered(named), named, silent, tell):
                    self._polling_at[worker] = began
                    return answer
            except Lost:
                rejoined = self._polling_at.get(worker, 0) > self._outage_at
                if began < self._outage_at + (0 if rejoined else REJOIN_SECONDS):
                    continue  # the silence may have been Temporal's own
            break
        raise Lost

    async def order(self, worker: str, name: str, message: object) -> None:
        """`stop` or `leave`. Returns once Temporal has it."""
        data, id, queue = msgpack.encode(message), f"orq-{token_hex(8)}", wire.queue_of(worker)
        limits = {"start_to_close_timeout": timedelta(seconds=self.settings.silence_seconds)}
        await self._start(name, data, id, queue, schedule_to_close_timeout=ORDER_KEEPS, **limits)

    async def withdraw(self, lease: str) -> str:
        """Closes a lease, taken or not. Returns the worker that took it, if one did."""

        async def close() -> str:
            with suppress(RPCError):  # it is closed already, or `_describe` fails too
                await (await self.client()).get_activity_handle(_lease_id(lease)).terminate()
            info = (await self._describe(_lease_id(lease))).info
            if not info.HasField("close_time"):
                raise TimeoutError
            return info.last_worker_identity

        with suppress(Lost):
            return await self._patiently(close)
        return ""

    async def roll(self) -> list[Status]:
        """Each worker heard from in the last minutes, the silent last. Raises in an outage."""
        client = await self.client()
        request = api.DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=wire.ROLL_QUEUE),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        pollers = (await client.workflow_service.describe_task_queue(request)).pollers

        async def status(name: str) -> Status:
            with suppress(ActivityFailureError):
                data = await client.execute_activity(
                    "status",
                    b"",
                    id=f"orq-{token_hex(8)}",
                    task_queue=wire.queue_of(name),
                    schedule_to_close_timeout=timedelta(seconds=PROBE_SECONDS),
                )
                return msgpack.decode(data, type=Status)
            return Status(name)

        found = await asyncio.gather(*map(status, {poller.identity for poller in pollers}))
        return sorted(found, key=lambda worker: (worker.state == "silent", worker.name))

    async def _start(self, name: str, data: bytes, id: str, queue: str, **options: Any) -> None:
        options.setdefault("start_to_close_timeout", LONGEST)
        options["id_reuse_policy"] = ActivityIDReusePolicy.REJECT_DUPLICATE

        async def start() -> None:
            client = await self.client()
            with suppress(ActivityAlreadyStartedError):
                await client.start_activity(name, data, id=id, task_queue=queue, **options)

        await self._patiently(start)

    async def _result(self, id: str) -> Any:
        try:
            return await (await self.client()).get_activity_handle(id).result()
        except asyncio.CancelledError as error:
            if isinstance(error.__cause__, RPCError):  # the SDK's word for a server that left
                raise error.__cause__ from None
            raise

    async def _describe(
        self, id: str, after: api.DescribeActivityExecutionResponse | None = None
    ) -> api.DescribeActivityExecutionResponse:
        """With `after`, waits for the activity to change."""
        client = await self.client()
        request = api.DescribeActivityExecutionRequest(
            namespace=client.namespace, activity_id=id, include_last_failure=True
        )
        if after is not None:
            request.run_id, request.long_poll_token = after.run_id, after.long_poll_token
        return await client.workflow_service.describe_activity_execution(request)

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except OUTAGES as error:
                if _is_forgotten(error):
                    raise Lost from error
                if isinstance(error, RPCError) and error.status == RPCStatusCode.INVALID_ARGUMENT:
                    raise ToolError(f"Temporal refused the call: {error}") from error
            self._outage_at = time.monotonic()
            await asyncio.sleep(RETRY_SECONDS)

    async def _watched(self, work: Awaitable[T], id: str, queued: str, tell: Tell) -> T:
        async def watch() -> None:
            pause = LOOK_SECONDS
            while True:
                await asyncio.sleep(pause)
                tell(await self._obstacle(id, queued))
                pause = min(pause * 1.2, MAX_LOOK_SECONDS)

        watcher = asyncio.create_task(watch())
        try:
            return await work
        finally:
            watcher.cancel()

    async def _obstacle(self, id: str, queued: str) -> str:
        try:
            async with asyncio.timeout(PROBE_SECONDS):  # `wait_for` can swallow a cancellation
                info = (await self._describe(id)).info
        except OUTAGES as error:
            if _is_forgotten(error):
                return ""
            self._outage_at = time.monotonic()
            return outage(self.settings, error)
        if info.last_failure.application_failure_info.type == "git":
            return info.last_failure.message
        return queued if info.run_state == _QUEUED else ""


def _lease_id(lease: str) -> str:
    return f"orq-seat-{lease}"


def _is_forgotten(error: Exception) -> bool:
    """Temporal does not know the activity, though it may know the namespace."""
    if not isinstance(error, RPCError) or error.status != RPCStatusCode.NOT_FOUND:
        return False
    return not any("Namespace" in detail.type_url for detail in error.grpc_status.details)
