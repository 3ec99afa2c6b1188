"""An agent's dealings with its background commands: the first output, then `job VERB NUMBER`."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import replace

import msgspec

from events.values import Facts
from tools.files import disguises
from tools.jobs import background
from tools.jobs.background import Background
from tools.jobs.job import Job, Result
from tools.sandbox import secret_files
from tools.shell import observe, report, sandboxed
from tools.shell.start import Command
from tools.tool import Outcome, ToolError

CALL = re.compile(r"\s*job +(read|wait|stop) +(\d{1,9})\s*")
LOOK_SECONDS = 0.05
# A start is over once it has been quiet: briefly if it listens, else long enough for a banner.
QUIET_LISTENING_SECONDS, QUIET_SECONDS, MAX_START_SECONDS = 0.2, 2.5, 15


async def first_output(command: Command, job: Job, stop: asyncio.Event) -> None:
    """Returns when a background command has ended, or seems to have come up."""
    if not (one := background.load(job)):
        return
    # By the wall clock, so that a new daemon does not begin the wait again.
    deadline, pass_on = one.about.started_at + MAX_START_SECONDS, observe.live(command, job)
    while job.running and not stop.is_set() and time.time() < deadline:
        await asyncio.sleep(LOOK_SECONDS)
        await pass_on()
        try:
            quiet = time.time() - (job.folder / "head").stat().st_mtime
        except FileNotFoundError:
            continue
        if quiet > QUIET_SECONDS:
            return
        if quiet > QUIET_LISTENING_SECONDS:
            ports = await asyncio.to_thread(one.ports)
            if ports:
                return
    if stop.is_set():
        await job.wait(stop)


def started(command: Command, one: Background) -> Outcome:
    """Blocking."""
    outcome, number = _unread(command, one), one.about.number
    outcome.facts = msgspec.structs.replace(outcome.facts or Facts(), background=number)
    if outcome.facts.running:
        sandboxed.settle(one.job.folder)
        outcome.text += (
            f"\n[you are told when it ends. Alone as `comando`: `job read {number}` gives new "
            f"output, `job wait {number}` waits for its end, `job stop {number}`]"
        )
    return outcome


async def run(command: Command, verb: str, number: int, stop: asyncio.Event) -> Outcome:
    own = await asyncio.to_thread(background.listed, command.context.home, command.context.agent)
    if not (one := next((one for one in own if one.about.number == number), None)):
        numbers = ", ".join(str(one.about.number) for one in own) or "none"
        raise ToolError(f"You have no background command {number}. Yours: {numbers}.")
    command = replace(command, line=one.about.command, background=True)
    if verb != "read":
        one.mark_told()
    if verb == "stop":
        await asyncio.to_thread(one.stop, "interrupted")
    elif verb == "wait":
        await _wait(command, one.job, stop)
    outcome = await asyncio.to_thread(_unread, command, one)
    if verb == "stop":
        outcome.error = False
    return outcome


async def _wait(command: Command, job: Job, stop: asyncio.Event) -> None:
    """Neither the time limit nor `stop` ends the job."""
    waits = (job.wait(meanwhile=observe.live(command, job)), stop.wait())
    tasks: list[asyncio.Task[object]] = [asyncio.create_task(wait) for wait in waits]
    try:
        await asyncio.wait(tasks, timeout=command.seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()


def recall_secrets(one: Background, result: Result) -> None:
    """Blocking. Has what was secret at its start masked, also by a daemon that never knew it."""
    found = disguises.recognised(report.text_of(result), one.about.secrets)
    secret_files.remember(one.about.folder, found)


def _unread(command: Command, one: Background) -> Outcome:
    """What it printed since the agent last looked. A call that is repeated gets it again."""
    job, call = one.job, command.context.job
    reader, start, end = (job.read("read") or b"- 0 0").decode().split()
    since = int(start if reader == call else end)
    if not (result := job.result(since)):
        raise ToolError(f"The command was not run: cannot write in {job.folder}.")
    recall_secrets(one, result)
    one.mark_told(result.ending != "running")
    # The next read begins at a line's start, so that no secret is cut in two.
    with suppress(OSError):
        (job.folder / "read.new").write_text(
            f"{call} {since} {since + result.size - result.unfinished}"
        )
        (job.folder / "read.new").rename(job.folder / "read")
    return observe.outcome(command, job, result, since)
