"""A lease as its worker holds it. Calls go through the same pipeline and sandbox as on the daemon.

Temporal may deliver a message again, so each step acts once and then gives the same answer.
"""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from events.losses import losses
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

OVERFLOWED = (
    "it was ended, since the worker's folder is over its limit of {:,} MB (workers.disk_mb). "
    "Delete what it wrote: none of its changes is recorded until your next one."
)
NO_OLD_FILES = (
    "This clone has old commits, but not their files' contents, so git cannot show or compare "
    "those. `--name-only --no-renames` works. Ask your parent, or the user can set "
    "`workers.whole_history`, which still leaves out a version that holds a key."
)
_LAZY_FETCH = re.compile(r"(?m)^fatal: (.* from promisor remote|'orq' does not appear to be a git)")
REFS_STAY = "Commits, branches, tags and stashes stay on this worker. Only your files come back."


class Start(NamedTuple):
    at: float
    commit: str  # the clone's recorded files
    agent: str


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
        self._began: dict[str, Start] = {}
        self._overflowed: set[str] = set()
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

    def running(self) -> list[str]:
        """The jobs of its commands and edits."""
        return [job for job, task in self._outcomes.items() if not task.done()]

    async def bytes_written(self) -> int:
        """By the commands that are running."""
        if not (starts := [self._began[job] for job in self.running()]):
            return 0
        folders = disk.parts_of(self.transport.store, Path(self.clone.folder))
        folders += (self.home / "tmp" / start.agent for start in starts)
        return await off_loop(disk.bytes_in, folders, min(start.at for start in starts))

    def stop_for_room(self) -> None:
        for job in self.running():
            self._overflowed.add(job)
            self.stops[job].set()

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
        tree = await off_loop(self.transport.git.tree_of, files.commit)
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
            self._began[job] = Start(time.time(), self.clone.commit, context.agent)
            secrets, limit = context.secrets, context.max_output_bytes
            task = asyncio.create_task(
                pipeline.run(tool, call.arguments, plan, context, stop, secrets, limit)
            )
            if tool.kind != "read":
                self._outcomes[job] = task
        outcome = await task
        if job in self._overflowed:  # recording would copy all that it wrote
            outcome = _failing(outcome, OVERFLOWED.format(self.settings.workers.disk_mb))
        elif outcome.changes and not self.left.is_set():
            try:
                await off_loop(self.clone.record)
            except Unreachable:
                raise
            except ToolError as error:
                why = f"your files could not be recorded, and may be lost: {error}"
                outcome = _failing(outcome, why)
        if tool.kind == "run" and _LAZY_FETCH.search(outcome.text):
            outcome = _noting(outcome, NO_OLD_FILES)
        if not outcome.changes:
            return outcome
        recorded = await off_loop(self.clone.recorded_since, self._began[job].commit)
        return _with_what_stays(outcome, recorded)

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
            max_commands=self.settings.max_commands,
            isolated=True,
        )


def _noting(outcome: Outcome, *notes: str) -> Outcome:
    return replace(outcome, text=outcome.text + "".join(f"\n[{note}]" for note in notes))


def _failing(outcome: Outcome, why: str) -> Outcome:
    return replace(_noting(outcome, why), error=True)


def _with_what_stays(outcome: Outcome, recorded: set[str]) -> Outcome:
    """Marks the changes that the daemon will not get. Refs and empty folders are not listed."""
    changes = tuple(
        replace(change, on_worker=change.kind != "folder" and change.path not in recorded)
        for change in outcome.changes
        if change.lost or change.kind in ("file", "repository")
    )
    notes = losses(change for change in changes if not change.lost)  # the others are named
    if any(c.kind == "git" and c.path.startswith(".git/refs/") for c in outcome.changes):
        notes.append(REFS_STAY)
    return replace(_noting(outcome, *notes), changes=changes)
