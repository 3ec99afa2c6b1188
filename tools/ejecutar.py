"""`ejecutar`: one shell line, sandboxed, run at most once however often `run` is called."""

import asyncio
import os

from msgspec.structs import replace
from pydantic import Field

from events.values import Facts, Plan
from tools.history import snapshots
from tools.jobs.env import unconfined
from tools.jobs.job import Job, Openings, Order, Place, Result
from tools.sandbox import bwrap
from tools.sandbox.policy import denies_changes
from tools.shell import hints, report, sandboxed
from tools.shell.needs import denied_reads, may_show_secrets, needs_of
from tools.tool import Arguments, Context, Outcome, Tool, ToolError

DEFAULT_SECONDS = 300
MAX_SECONDS = 86_400
SANDBOX_ATTEMPTS = 3  # a socket that is to be hidden may go away just before it is
MAX_COMMAND_BYTES = 100_000  # the kernel takes 128 kB in one argument


class Ejecutar(Arguments):
    comando: str
    segundos: float = Field(DEFAULT_SECONDS, gt=0, le=MAX_SECONDS, description="limit, default 300")
    red: bool = Field(False, description="needs the network")


async def inspect(call: Ejecutar, context: Context) -> Plan:
    if not call.comando.strip() or "\0" in call.comando:
        raise ToolError("The command is empty or holds a NUL character.")
    if len(call.comando.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put it in a file.")
    return await asyncio.to_thread(_plan, call, context)


async def run(call: Ejecutar, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    job = Job(context.home, context.job)
    await job.wait(stop)  # for a wrapper that an earlier daemon started
    if not stop.is_set() and not await asyncio.to_thread(lambda: job.started):
        before = "" if plan.read_only else await snapshots.snapshot(context)
        for attempt in range(SANDBOX_ATTEMPTS):
            if stop.is_set() or (attempt and not await asyncio.to_thread(job.clear_if_unready)):
                break
            await asyncio.to_thread(_start, job, call, plan, context, before)
            await job.wait(stop)
    outcome, start = await asyncio.to_thread(_collect, job, call, plan, context, stop.is_set())
    if start is not None and not plan.read_only:
        changes = await snapshots.known_changes(context, start)
        outcome.changes = changes or ()
        if changes is None:
            outcome.text = snapshots.UNRECORDED + outcome.text
            outcome.facts = replace(outcome.facts or Facts(), unrecorded=True)
    return outcome


def _confined(context: Context) -> bool:
    return context.sandbox and not bwrap.problem()


def _writes(plan: Plan, context: Context) -> bool:
    return not plan.read_only and not denies_changes(context)


def _plan(call: Ejecutar, context: Context) -> Plan:
    confined = _confined(context)
    needs = needs_of(call.comando, context.folder, call.red, confined)
    if context.sandbox and not confined:
        needs = tuple(replace(need, free=False, guard="unsandboxed") for need in needs)
    read_only = confined and all(need.free for need in needs)
    if read_only and may_show_secrets(call.comando, context):
        needs = tuple(replace(need, free=False) for need in needs)
    needs += denied_reads(call.comando, context)
    return Plan(needs, call.comando, read_only=read_only)


def _start(job: Job, call: Ejecutar, plan: Plan, context: Context, before: str) -> None:
    if not os.path.isdir(context.folder):
        raise ToolError(f"The command was not run: the folder {context.folder} is gone.")
    if not (bash := bwrap.program("bash")):
        raise ToolError("The command was not run: bash is not installed.")
    job.create()
    order = Order(line=call.comando, seconds=call.segundos, writes=not plan.read_only)
    place, openings = Place([bash], context.folder), None
    if _confined(context):
        writes = _writes(plan, context)
        box = sandboxed.before(context, call.comando, job.folder, writes=writes, network=call.red)
        place.argv = [bwrap.program("bwrap"), bash]
        place.options = box.options + [w for pair in box.env.items() for w in ("--setenv", *pair)]
        place.overlays, order.watched = box.overlays, box.watched
        openings = None if call.red else Openings([], [], "")
    elif context.sandbox and not any(need.guard == "unsandboxed" for need in plan.needs):
        raise ToolError(f"The command was not run: {bwrap.problem()}")
    else:
        place.env = unconfined(context)
    job.start(order, place, before, context.agent, openings)


def _collect(
    job: Job, call: Ejecutar, plan: Plan, context: Context, stopped: bool
) -> tuple[Outcome, str | None]:
    """The observation, and the snapshot from before the command if it started."""
    if not (result := job.result()):
        cause = "the request was interrupted first" if stopped else f"cannot write in {job.folder}"
        return Outcome(f"not run: {cause}.", error=True), None
    code = result.exit if result.ending == "exited" else None
    review = sandboxed.after(context, call.comando, job.folder, report.text_of(result))
    printed, footer = _report(result, review, call, plan, context)
    text = f"{printed}\n{footer}" if printed else footer
    facts = Facts(last_line=printed.rpartition("\n")[2].strip(" \t\r="))
    outcome = Outcome(text, error=code != 0 or review.failed, exit=code, facts=facts)
    return outcome, job.read("before").decode()


def _report(
    result: Result, review: sandboxed.Review, call: Ejecutar, plan: Plan, context: Context
) -> tuple[str, str]:
    """What it printed, and the notes that follow that."""
    notes = report.ending(result, call.segundos)
    if _confined(context):
        # In `pytest | tail` or `make; echo done`, the exit status is not the one that failed.
        masked = not plan.read_only and any(mark in call.comando.strip() for mark in "|;\n")
        failed = masked or result.exit != 0 or result.ending == "timeout"
        if failed:
            text, writes = report.text_of(result), _writes(plan, context)
            notes[:0] = hints.of_failure(
                context, call.comando, text, network=call.red, writes=writes
            )
    footer = "\n".join(f"[{note}]" for note in review.notes + notes)
    room = context.max_output_bytes - len(footer.encode(errors="replace")) - 1
    printed = "" if review.withheld else report.output(result, review.secrets, room).rstrip()
    return printed, footer


TOOL = Tool(
    "ejecutar",
    "run",
    "Run a bash line in the project's root, with no input; returns output and exit status. "
    "Sandboxed: writes only to the project and your own ~ and /tmp; no network unless `red`. "
    "cd, variables and background processes last for one call.",
    Ejecutar,
    inspect,
    run,
    subject="comando",
)
