"""Runs a line from the user's set-up, such as a hook, at most once however often `run` is called.

Unlike an agent's command, it has input and keeps its two outputs apart.
"""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tools.git import layout
from tools.jobs import openings
from tools.jobs.env import unconfined
from tools.jobs.job import Job, Order, Place
from tools.sandbox import bwrap
from tools.sandbox.home import PrivateHome, digest
from tools.sandbox.policy import denies_changes, policy_for
from tools.shell import outside, report, sandboxed
from tools.shell.project_code import safe_imports
from tools.shell.start import in_sandbox
from tools.tool import Context, ToolError

MAX_OUTPUT_BYTES = 2_000_000
STREAMS = "/run/orq-streams"  # where a sandboxed line finds its input, and the file for its errors

# Such a line cannot ask for the network, and uv would fail rather than use an index from its cache.
FROM_CACHES = {"UV_OFFLINE": "1"}


@dataclass(frozen=True, kw_only=True)
class UsersLine:
    line: str
    seconds: float
    sandboxed: bool = True
    writes: bool = True
    input: bytes = b""
    variables: Mapping[str, str] = field(default_factory=dict)
    words: Sequence[str] = ()  # its $0, $1 and so on


@dataclass(frozen=True)
class Ended:
    ending: str  # as in a job's `Result`
    exit: int | None  # None unless it exited
    out: str
    err: str
    secrets: tuple[str, ...]  # to mask in both


async def run(given: UsersLine, context: Context, stop: asyncio.Event) -> Ended:
    """Raises `ToolError` if it cannot start. The caller forgets the job."""
    job = Job(context.home, context.job)
    await job.wait(stop)  # for a wrapper that an earlier daemon started
    if not (job.started or stop.is_set()):
        await asyncio.to_thread(_start, given, context, job)
        await job.wait(stop)
    return await asyncio.to_thread(_ended, job, context)


def _start(given: UsersLine, context: Context, job: Job) -> None:
    if not (bash := bwrap.program("bash")):
        raise ToolError("bash is not installed.")
    confined = given.sandboxed and context.sandbox
    if confined and (problem := bwrap.problem()):
        raise ToolError(problem)
    job.create()
    (job.folder / "input").write_bytes(given.input)
    (job.folder / "errors").touch()
    streams = STREAMS if confined else shlex.quote(str(job.folder))
    shell = shlex.join([bash, "--norc", "-c", "--", given.line, *given.words])
    line = f"exec {shell} <{streams}/input 2>{streams}/errors"
    order = Order(line=line, seconds=given.seconds, writes=given.writes)
    place, opened = Place([bash], context.folder), None
    if confined:
        writes = given.writes and not denies_changes(context)
        policy = policy_for(context, writes=writes, network=False)
        box = bwrap.build(context, replace(policy, home=_own_home(context)))
        opened = openings.openings_of(context)
        network = openings.proxy_variables(bridged=False) if opened.hosts else FROM_CACHES
        env = box.env | network | dict(given.variables)
        in_sandbox(replace(box, env=env), context, order, place)
        for how, name in (("--ro-bind", "input"), ("--bind", "errors")):
            place.options += [how, str(job.folder / name), f"{STREAMS}/{name}"]
    else:
        env = unconfined(context) if given.sandboxed else outside.environment_of(context)
        place.env = env | dict(given.variables)
        if not given.sandboxed:
            place.env |= safe_imports(given.line)
    job.start(order, place, context.agent, opened)


def _own_home(context: Context) -> PrivateHome:
    """Not the agents', so that nothing that one left there bears on a guard."""
    project = layout.main_checkout(context.folder) or context.folder
    name = digest("hooks", project, context.env.get("HOME"))
    return PrivateHome(context, Path(context.home, "homes", name))


def _ended(job: Job, context: Context) -> Ended:
    if not (result := job.result(most=MAX_OUTPUT_BYTES)):
        return Ended("unready", None, "", "", ())
    with open(job.folder / "errors", "rb") as errors:
        err = errors.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
    exit = result.exit if result.ending == "exited" else None
    out = report.text_of(result).strip()
    return Ended(result.ending, exit, out, err, sandboxed.secrets(context))
