"""Runs the user's check on files that are in no folder yet, with the project's dependencies.

It has a worktree of its own, so the project does not change, and nothing that an agent left in
its ignored files or its /tmp bears on the result.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from events.rule import NETWORK, allows
from events.values import Change, Need, Plan
from orchestrator.engine.senders import Sender
from orchestrator.rules.loop import OWN_COMMAND_SECONDS
from tools import catalog, pipeline
from tools.git.run import off_loop
from tools.history import merge, worktree
from tools.history.store import Store
from tools.jobs.job import Job, forget
from tools.jobs.slots import slot
from tools.shell import observe
from tools.shell.start import Command, start
from tools.tool import Context, ToolError

MAX_OUTPUT_BYTES = 8000


class Checked(NamedTuple):
    exit: int | None  # None if it was stopped, or ran out of time
    output: str  # masked


async def run_check(
    home: str,
    sender: Sender,
    source: str,
    command: str,
    *,
    job: str,
    commit: str | None = None,
    tree: str | None = None,
    changes: Sequence[Change] = (),
    stop: asyncio.Event | None = None,
) -> Checked:
    """On a `commit` of the source's repository, a `tree` of the store, or else the source's files.

    `changes`, whose versions are in the store, are merged in first. `job` begins with a session's
    id. A repeat with the same one starts again, and clears away what a crash left.
    """
    name, stop = f"{job}-{worktree.TRIAL}", stop or asyncio.Event()
    folder = worktree.folder_named(home, name)
    await off_loop(_clear, home, name, folder)
    try:
        if tree is None:
            await worktree.create(home, source, name, sender.env, commit=commit, with_branch=False)
        else:
            await worktree.fork(home, source, name, sender.env, tree, with_branch=False)
        if changes:
            await off_loop(merge.apply, Store(home), folder, changes)
        context = _context(home, sender, folder, name)
        if setup := sender.settings.team.setup:
            prepared = await _run(setup, context, stop, red=True)
            if prepared.exit != 0:
                raise ToolError(f"The set-up command, `{setup}`, failed: {prepared.output}")
            await off_loop(forget, home, name)
        need = Need(NETWORK, "run", command, guard="network")
        red = any(allows(rule, need, catalog.PATH_TOOLS) for rule in sender.settings.allow)
        return await _run(command, context, stop, red=red)
    finally:
        await off_loop(_clear, home, name, folder)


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


def _context(home: str, sender: Sender, folder: str, job: str) -> Context:
    return replace(
        sender.context(folder, home, job),
        isolated=True,
        max_output_bytes=MAX_OUTPUT_BYTES,
    )


def _clear(home: str, name: str, folder: str) -> None:
    job = Job(home, name)
    job.end("stopped")
    job.join()
    forget(home, name)
    worktree.remove(folder, for_good=True)
