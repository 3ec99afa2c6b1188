"""`ejecutar`: one shell line, sandboxed, run at most once however often `run` is called."""

import asyncio

from msgspec.structs import replace
from pydantic import Field

from events.values import Need, Plan
from tools.files import ruled
from tools.history import snapshots
from tools.jobs import background
from tools.jobs.job import Job
from tools.jobs.slots import slot
from tools.shell import job_calls, named, observe, outside
from tools.shell.discards import unguard_own
from tools.shell.moves import hook_changes
from tools.shell.needs import denied_reads, may_show_secrets, needs_of, read_line
from tools.shell.start import Command, is_confined, start
from tools.tool import Arguments, Context, Outcome, Tool, ToolError

DEFAULT_SECONDS = 300
MAX_SECONDS = 86_400
SANDBOX_ATTEMPTS = 3  # a socket that is to be hidden may go away just before it is
MAX_COMMAND_BYTES = 100_000  # the kernel takes 128 kB in one argument


class Ejecutar(Arguments):
    comando: str
    segundos: float = Field(DEFAULT_SECONDS, gt=0, le=MAX_SECONDS, description="default 300")
    red: bool = Field(False, description="needs the network")
    fondo: bool = Field(False, description="keep running, as a server")
    fuera: bool = Field(False, description="unsandboxed (git push, docker); asks the user")


async def inspect(call: Ejecutar, context: Context) -> Plan:
    if not call.comando.strip() or "\0" in call.comando:
        raise ToolError("The command is empty or holds a NUL character.")
    if len(call.comando.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put it in a file.")
    if context.remote and (call.fondo or call.fuera):
        name = "fondo" if call.fondo else "fuera"
        raise ToolError(
            f"`{name}` is not available on a remote worker. Do without, or tell your parent."
        )
    if job_calls.CALL.fullmatch(call.comando):
        return Plan((Need("ejecutar", "run", call.comando, free=True),), read_only=True)
    if call.fuera:
        return await asyncio.to_thread(outside.plan, call.comando, context)
    return await asyncio.to_thread(_plan, call, context)


async def run(call: Ejecutar, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    seconds = call.segundos
    if call.fondo and "segundos" not in call.model_fields_set:
        seconds = MAX_SECONDS
    context = ruled.as_allowed(plan, context)
    command = Command(call.comando, seconds, plan, context, call.red, call.fondo, call.fuera)
    if asked := job_calls.CALL.fullmatch(call.comando):
        return await job_calls.run(command, asked[1], int(asked[2]), stop)
    job = Job(context.home, context.job, background=call.fondo)
    try:
        if call.fondo:
            await _run_once(command, job, stop)
        else:
            async with slot(context.max_commands, stop, running=job.running or job.started):
                await _run_once(command, job, stop)
        outcome = await asyncio.to_thread(_collect, command, job, stop.is_set())
    except (OSError, ToolError):
        await _unwatch(command, job)
        raise
    await _unwatch(command, job)
    if job.started and not plan.read_only:
        return await snapshots.end(context, outcome)
    return outcome


async def _unwatch(command: Command, job: Job) -> None:
    """A command that never started leaves no status, which would end the watch on its folder."""
    if not (command.plan.read_only or job.started):
        await snapshots.abandon(command.context)


def _plan(call: Ejecutar, context: Context) -> Plan:
    confined = is_confined(context)
    needs = needs_of(call.comando, context.folder, call.red, confined)
    needs = unguard_own(needs, call.comando, context)
    if context.sandbox and not confined:
        needs = tuple(replace(need, free=False, guard="unsandboxed") for need in needs)
    read_only = confined and all(need.free for need in needs)
    if read_only and may_show_secrets(call.comando, context):
        needs = tuple(replace(need, free=False) for need in needs)
    needs += denied_reads(call.comando, context)
    if context.ask or not read_only:
        needs += named.needs(call.comando, context, confined=confined)
    preview = call.comando
    if confined and not read_only and (hooks := hook_changes(read_line(call.comando)[0], context)):
        names = ", ".join(need.subject for need in hooks)
        preview += f"\n\n# it may change hooks, which your own git runs: {names}"
        needs += hooks
    return Plan(needs, preview, read_only=read_only)


async def _run_once(command: Command, job: Job, stop: asyncio.Event) -> None:
    await _wait(command, job, stop)  # for a wrapper that an earlier daemon started
    if stop.is_set() or job.started:
        return
    if not command.plan.read_only:
        until = job.folder / "status"
        await snapshots.begin(command.context, until=until, background=command.background)
    for attempt in range(SANDBOX_ATTEMPTS):
        if stop.is_set() or (attempt and not job.clear_if_unready()):
            break
        await asyncio.to_thread(start, command, job)
        await _wait(command, job, stop)


async def _wait(command: Command, job: Job, stop: asyncio.Event) -> None:
    if command.background:
        await job_calls.first_output(command, job, stop)
    else:
        await job.wait(stop, observe.live(command, job))


def _collect(command: Command, job: Job, stopped: bool) -> Outcome:
    if not (result := job.result()):
        cause = "the request was interrupted first" if stopped else f"cannot write in {job.folder}"
        return Outcome(f"not run: {cause}.", error=True)
    if command.background and (one := background.load(job)):
        return job_calls.started(command, one)
    return observe.outcome(command, job, result)


TOOL = Tool(
    "ejecutar",
    "run",
    "Run bash in the root, with no stdin. Sandboxed: writes only to the project and your own ~ "
    "and /tmp. cd, variables and & last for one call.",
    Ejecutar,
    inspect,
    run,
    subject="comando",
)
