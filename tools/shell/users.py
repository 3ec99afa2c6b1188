"""Runs a line from the user's set-up, such as a hook. Unlike an agent's, it has input, keeps its
two outputs apart, and ends with the daemon.
"""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from tools.jobs.env import unconfined
from tools.jobs.launcher.guard import set_aside
from tools.jobs.process import end_group, start_group
from tools.sandbox import bwrap
from tools.sandbox.home import Home
from tools.sandbox.policy import denies_changes, policy_for
from tools.shell import outside, sandboxed
from tools.tool import Context, ToolError

MAX_OUTPUT_BYTES = 2_000_000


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
    exit: int | None  # None: it reached its time limit, or was stopped
    out: str
    err: str
    secrets: tuple[str, ...]  # to mask in both


async def run(order: UsersLine, context: Context, stop: asyncio.Event) -> Ended:
    """Raises `ToolError` if it needs the sandbox and there is none."""
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix="orq-hook-"))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        given, out, err = stack.enter_context(tempfile.TemporaryFile()), bytearray(), bytearray()
        given.write(order.input)
        given.seek(0)
        start, env, watched = await asyncio.to_thread(_launch, order, context, scratch)
        stack.callback(set_aside, watched)
        process = await start_group(
            [*start, order.line, *order.words],
            context.folder,
            env | dict(order.variables),
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        copies = asyncio.gather(_keep(process.stdout, out), _keep(process.stderr, err))
        waits = [asyncio.ensure_future(process.wait()), asyncio.ensure_future(stop.wait())]
        try:
            await asyncio.wait(waits, timeout=order.seconds, return_when=asyncio.FIRST_COMPLETED)
            exit = process.returncode
        finally:
            for wait in waits:
                wait.cancel()
            await end_group(process)
            await asyncio.wait([copies], timeout=1)  # a child that left the group may hold them
            copies.cancel()
        secrets = await asyncio.to_thread(sandboxed.secrets, context)
        return Ended(exit, _text(out), _text(err), secrets)


def _launch(
    order: UsersLine, context: Context, scratch: Path
) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """The arguments that the line follows, its environment, and the paths that must not appear."""
    if not (bash := bwrap.program("bash")):
        raise ToolError("bash is not installed.")
    shell = [bash, "--norc", "-c", "--"]
    if not order.sandboxed:
        return shell, outside.environment_of(context), {}
    if not context.sandbox:
        return shell, unconfined(context), {}
    if problem := bwrap.problem():
        raise ToolError(problem)
    policy = policy_for(context, writes=order.writes and not denies_changes(context), network=False)
    # A home of its own, so that nothing an agent left there bears on the result.
    box = bwrap.build(context, replace(policy, home=Home(context, scratch)), launched=False)
    return [bwrap.program("bwrap"), *box.options, *shell], box.env, box.watched


async def _keep(stream: asyncio.StreamReader | None, kept: bytearray) -> None:
    while stream and (data := await stream.read(65_536)):
        if len(kept) < MAX_OUTPUT_BYTES:
            kept += data


def _text(data: bytearray) -> str:
    return data.decode(errors="replace").strip()
