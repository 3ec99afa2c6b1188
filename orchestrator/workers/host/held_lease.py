"""A lease as its worker holds it. Calls go through the same pipeline and sandbox as on the daemon.

Temporal may deliver a message again, so each step acts once and then gives the same answer.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from events.values import Plan
from orchestrator.settings.schema import Settings
from orchestrator.workers.host import disk
from orchestrator.workers.host.clone import Clone, source_of
from orchestrator.workers.transport import GitTransport, Unreachable
from orchestrator.workers.wire import Call, Lease, Reply, Sync, Version
from tools import catalog, pipeline
from tools.git.run import off_loop
from tools.history import worktree
from tools.jobs.job import Job, forget
from tools.tool import Context, Outcome, ToolError


class HeldLease:
    def __init__(
        self, lease: Lease, transport: GitTransport, settings: Settings, env: Mapping[str, str]
    ) -> None:
        self.lease, self.transport, self.settings, self.env = lease, transport, settings, dict(env)
        self.home = transport.store.home
        self.clone = Clone(transport, lease, str(self.home / "worktrees" / lease.clone))
        self._source = source_of(transport.store, lease.clone)
        self._is_whole = Path(f"{self.clone.folder}{disk.WHOLE}")
        self.stops: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.tasks: set[asyncio.Task[bytes]] = set()  # messages being answered
        self.left, self.gone = asyncio.Event(), asyncio.Event()
        self.used_at = time.monotonic()
        self._outcomes: dict[str, asyncio.Task[Outcome]] = {}
        self._syncing = asyncio.Lock()
        self.draining = False
        self.new_clone = not (self._is_whole.exists() and self._is_whole.read_text() == lease.base)

    async def answer(self, message: Sync | Call) -> Reply:
        if self.draining and not self._has_begun(message):
            return Reply(leaving=True)
        if isinstance(message, Sync):
            if message.files:
                async with self._syncing:
                    await self._sync(message.files, message)
            return await off_loop(self.clone.stamped, Reply())
        context = self._surroundings(message.context)
        if message.plan is not None:
            outcome = await self._run(message, message.plan, context)
            return await off_loop(self.clone.stamped, Reply(outcome=outcome))
        tool = catalog.TOOLS[message.tool]
        found = await pipeline.inspect(tool, message.arguments, context, context.secrets)
        return Reply(plan=found) if isinstance(found, Plan) else Reply(outcome=found)

    def stop(self, job: str) -> None:
        if job:
            self.stops[f"{self.lease.id}-{job}"].set()
            return
        for running in self._outcomes:
            Job(str(self.home), running).end("stopped")

    async def end(self) -> None:
        """Ends its commands. What they leave is never recorded."""
        for stop in self.stops.values():
            stop.set()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        for job in self._outcomes:
            await asyncio.to_thread(forget, str(self.home), job)

    def _has_begun(self, message: Sync | Call) -> bool:
        return isinstance(message, Call) and self._job(message.context) in self._outcomes

    def _job(self, sent: Context) -> str:
        return f"{self.lease.id}-{sent.job}"

    async def _sync(self, files: Version, sync: Sync) -> None:
        store = self.transport.store
        if await off_loop(store.missing, [files.commit]):
            await off_loop(self.transport.fetch, files)
        if sync.since:
            await off_loop(self.clone.receive, sync.since, files)
            return
        if self.clone.commit:
            return
        if self.new_clone:  # whatever a kill left of one
            await off_loop(disk.remove_clone, store, Path(self.clone.folder))
        self._source.mkdir(parents=True, exist_ok=True)
        tree = await off_loop(self.transport.git.line, "rev-parse", f"{files.commit}^{{tree}}")
        await worktree.fork(str(self.home), str(self._source), self.lease.clone, {}, tree)
        if self.new_clone:
            await off_loop(self.clone.furnish, sync)
        await off_loop(self.clone.start, files, self.new_clone)
        self._is_whole.write_text(self.lease.base)

    async def _run(self, call: Call, plan: Plan, context: Context) -> Outcome:
        tool, job, stop = catalog.TOOLS[call.tool], context.job, self.stops[context.job]
        if self.left.is_set():
            stop.set()
        if not (task := self._outcomes.get(job)):
            secrets, limit = context.secrets, context.max_output_bytes
            task = asyncio.create_task(
                pipeline.run(tool, call.arguments, plan, context, stop, secrets, limit)
            )
            if tool.kind != "read":
                self._outcomes[job] = task
        if (outcome := await task).changes and not self.left.is_set():
            try:
                await off_loop(self.clone.record)
            except Unreachable:
                raise
            except ToolError as error:
                note = f"[your files could not be recorded, and may be lost: {error}]"
                return replace(outcome, text=f"{outcome.text}\n{note}", error=True)
        return outcome

    def _surroundings(self, sent: Context) -> Context:
        """The folder, the environment and what the sandbox lets through are this machine's own."""
        return replace(
            sent,
            folder=self.clone.folder,
            home=str(self.home),
            job=self._job(sent),
            agent=sent.agent and f"{self.lease.project}-{sent.agent}",
            env=self.env,
            pass_env=self.settings.pass_env,
            secrets=self.transport.secrets,
            sandbox=sent.sandbox or self.settings.sandbox == "on",
            writable=self.settings.writable,
            readable=self.settings.readable,
            isolated=True,
        )
