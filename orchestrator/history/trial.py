"""Runs the user's check on files that are in no folder yet, with the project's dependencies.

It has a worktree of its own, so the project does not change, and nothing that an agent left in
its ignored files or its /tmp bears on the result.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from events.rule import NETWORK, allows
from events.values import Change, Need, Plan
from orchestrator.engine.senders import Sender
from orchestrator.rules.loop import OWN_COMMAND_SECONDS
from tools import catalog, pipeline
from tools.git.run import off_loop
from tools.history import merge, worktree
from tools.history.store import Store
from tools.history.worktrees import litter
from tools.jobs.job import Job, forget
from tools.jobs.slots import slot
from tools.shell import observe
from tools.shell.start import Command, start
from tools.tool import Context, ToolError

MAX_OUTPUT_BYTES = 8000


class Checked(NamedTuple):
    exit: int | None  # None if it was stopped, or ran out of time
    output: str  # masked


class TrialFolder:
    """One worktree for checks in turn, which is gone at the end of `async with`.

    `job` begins with a session's id. A repeat with the same one clears away what a crash left.
    """

    def __init__(
        self, home: str, sender: Sender, source: str, job: str, stop: asyncio.Event | None = None
    ) -> None:
        self.home, self.sender, self.source = home, sender, source
        self.name, self.stop = f"{job}-{worktree.TRIAL}", stop or asyncio.Event()
        self.folder = worktree.folder_named(home, self.name)
        self._last: tuple[str, litter.Stamps] | None = None  # a tree, as it was before its check

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await off_loop(self._clear)

    async def check_files(
        self, command: str, *, commit: str | None = None, changes: Sequence[Change] = ()
    ) -> Checked:
        """On a `commit` of the source's repository, or else the source's files.

        `changes`, whose versions are in the store, are merged in first.
        """
        await off_loop(self._clear)
        place = self.home, self.source, self.name, self.sender.env
        await worktree.create(*place, commit=commit, with_branch=False)
        if changes:
            await off_loop(merge.apply, Store(self.home), self.folder, changes)
        return await self._check(command)

    async def check_tree(self, command: str, tree: str) -> Checked:
        """On a tree of the store. If the last check only added files, its worktree serves again."""
        if self._last is not None and await off_loop(litter.clear, self.folder, self._last[1]):
            await off_loop(forget, self.home, self.name)
            await off_loop(worktree.refork, self.folder, self.source, self._last[0], tree)
        else:
            await off_loop(self._clear)
            place = self.home, self.source, self.name, self.sender.env
            await worktree.fork(*place, tree, with_branch=False)
        self._last = tree, await off_loop(litter.stamps, self.folder)
        return await self._check(command)

    async def _check(self, command: str) -> Checked:
        settings = self.sender.settings
        context = self.sender.context(self.folder, self.home, self.name)
        context = replace(context, isolated=True, max_output_bytes=MAX_OUTPUT_BYTES)
        if setup := settings.team.setup:
            prepared = await _run(setup, context, self.stop, red=True)
            if prepared.exit != 0:
                raise ToolError(f"The set-up command, `{setup}`, failed: {prepared.output}")
            await off_loop(forget, self.home, self.name)
        need = Need(NETWORK, "run", command, guard="network")
        red = any(allows(rule, need, catalog.PATH_TOOLS) for rule in settings.allow)
        return await _run(command, context, self.stop, red=red)

    def _clear(self) -> None:
        self._last = None
        job = Job(self.home, self.name)
        job.end("stopped")
        job.join()
        forget(self.home, self.name)
        worktree.remove(self.folder, for_good=True)


async def _run(line: str, context: Context, stop: asyncio.Event, *, red: bool) -> Checked:
    command = Command(line, OWN_COMMAND_SECONDS, Plan(), context, red)
    job = Job(context.home, context.job)
    async with slot(context.max_commands, stop, running=False):
        if stop.is_set():
            return Checked(None, "")
        await asyncio.to_thread(start, command, job)
        await job.wait(stop)
    result = await asyncio.to_thread(job.result)
    if not result:
        raise ToolError(f"The check was not run: orq cannot write in {job.folder}.")
    outcome = await asyncio.to_thread(observe.outcome, command, job, result)
    output = pipeline.fit(outcome.text, context.secrets, MAX_OUTPUT_BYTES)
    if result.ending == "unready":
        raise ToolError(f"The check was not run: {output}")
    return Checked(1 if outcome.error and outcome.exit == 0 else outcome.exit, output)
