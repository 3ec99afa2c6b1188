"""`orq doctor`'s check of the workers' set-up: the git remote, Temporal, then the workers."""

import asyncio
import tempfile
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from secrets import token_hex
from typing import Literal

from orchestrator.errors import Refused
from orchestrator.settings.schema import WorkerSettings
from orchestrator.workers.transport import GitTransport, Unreachable, address, without_login
from orchestrator.workers.wire import Status
from projections.views.display import count
from tools.history.store import Store

PROBE_SECONDS = 12
NO_EXTRA = "Workers need orq's `workers` extra. Install orq again with it."

Said = Iterator[tuple[Literal["ok", "warning", "error"], str]]


def problem(settings: WorkerSettings) -> str:
    """Why no colleague can be remote with these settings, or nothing."""
    if not settings.address:
        return "No workers are set up: workers.address is empty."
    if not settings.git_remote:
        return "workers.git_remote is empty. Set it to a git remote that the workers reach too."
    if not find_spec("temporalio"):
        return NO_EXTRA
    return ""


def check(settings: WorkerSettings, project: str, env: Mapping[str, str]) -> Said:
    if why := problem(settings):
        yield "error", why
        return
    url = address(settings.git_remote, project)
    try:
        _try_push(url, env)
        yield "ok", f"the git remote {without_login(url)} takes pushes"
    except Unreachable as error:
        yield "error", f"{error} Check workers.git_remote."
    ready = [worker for worker in asyncio.run(roll(settings)) if worker.state == "ready"]
    if not ready:
        yield "warning", f"No worker has joined {settings.address}. Start one with `orq worker`."
        return
    slots = count(sum(worker.slots for worker in ready), "slot")
    yield "ok", f"{count(len(ready), 'worker')} at {settings.address}, with {slots}"
    for worker in ready:
        if worker.sandbox:
            yield "warning", f"On {worker.name} every command will ask: {worker.sandbox}"


async def roll(settings: WorkerSettings) -> list[Status]:
    from orchestrator.workers.connection import OUTAGES, explained
    from orchestrator.workers.dispatch.pool import Pool

    try:
        return await asyncio.wait_for(Pool(settings).roll(), PROBE_SECONDS)
    except OUTAGES as error:
        raise Refused(explained(settings, error)) from error


def _try_push(url: str, env: Mapping[str, str]) -> None:
    with tempfile.TemporaryDirectory() as home:
        transport = GitTransport(Store(home), url, env)
        commit = transport.commit(transport.store.tree([]))
        transport.reach("push", "--dry-run", "--", url, f"{commit}:refs/orq/{token_hex(8)}/probe")
