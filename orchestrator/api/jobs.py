"""Background commands: listing, reading and stopping them, and reaching their ports."""

import asyncio
import time

from orchestrator.api.http import Handlers
from orchestrator.engine.background import Owner, owner_of
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused, Unknown
from orchestrator.intake import lookup
from projections.wire import routes
from projections.wire.api import Done
from projections.wire.jobs import (
    Forward,
    Forwarded,
    JobAct,
    JobOutput,
    JobOutputQuery,
    JobsQuery,
    JobView,
)
from tools.jobs import background
from tools.jobs.background import ENDINGS, Background
from tools.shell import job_calls, report, sandboxed
from tools.tool import Context

MAX_OUTPUT_BYTES = 200_000
WAIT_SECONDS = 5
LOOK_SECONDS = 0.1

handlers = Handlers()
Owned = tuple[Background, Owner]


@handlers.serve(routes.JOBS)
async def jobs(engine: Engine, query: JobsQuery) -> list[JobView]:
    if query.agent:
        found = await _of_agent(engine, query.folder or "", query.agent)
    else:
        found = await asyncio.to_thread(_owned, engine)
        if query.folder:
            project, _ = await lookup.locate(engine, query.folder)
            found = [(one, owner) for one, owner in found if owner.project == project.path]
    views = await asyncio.to_thread(lambda: [_view(*owned) for owned in found])
    return [view for view in views if query.all or view.state == "running"]


@handlers.serve(routes.JOB_OUTPUT)
async def output(engine: Engine, query: JobOutputQuery) -> JobOutput:
    one, owner = (await _numbered(engine, query.folder, query.agent, query.number))[-1]

    def read() -> JobOutput:
        view, result = _view(one, owner), one.job.result(query.since)
        if not result:
            return JobOutput(job=view, text="", next=query.since)
        job_calls.recall_secrets(one, result)
        secrets = sandboxed.secrets(Context(one.about.folder, one.job.home, one.job.folder.name))
        text, size = report.output(result, secrets, MAX_OUTPUT_BYTES), result.size
        if query.wait and result.unfinished:  # the next read would begin inside a secret
            text, size = text[: text.rfind("\n") + 1], size - result.unfinished
        return JobOutput(job=view, text=text, next=query.since + size)

    deadline = time.monotonic() + WAIT_SECONDS
    while query.wait and time.monotonic() < deadline:
        result = one.job.result(query.since)
        if not result or result.size > result.unfinished or result.ending != "running":
            break
        await asyncio.sleep(LOOK_SECONDS)
    return await asyncio.to_thread(read)


@handlers.serve(routes.STOP_JOB)
async def stop(engine: Engine, act: JobAct) -> Done:
    found = await _numbered(engine, act.folder, act.agent, act.number)
    running = [one for one, _ in found if one.job.running]
    await asyncio.gather(*(asyncio.to_thread(one.stop, "user") for one in running))
    numbers = ", ".join(str(one.about.number) for one in running)
    name = found[0][1].agent
    return Done(f"Stopped {name}'s background command {numbers}." if running else "It has ended.")


@handlers.serve(routes.FORWARD)
async def forward(engine: Engine, order: Forward) -> Forwarded:
    found = await _of_agent(engine, order.folder, order.agent)
    listening = await asyncio.to_thread(lambda: {p: one for one, _ in found for p in one.ports()})
    if not (one := listening.get(order.port)):
        ports = ", ".join(map(str, sorted(listening)))
        others = f"It has: {ports}." if ports else "See `orq jobs`."
        raise Refused(f"{order.agent} has no background command on port {order.port}. {others}")
    if not one.about.own_network:
        return Forwarded(f"http://localhost:{order.port}")
    home = str(engine.home.folder)
    port = await asyncio.to_thread(background.forward, home, one.about.agent, order.port)
    return Forwarded(f"http://127.0.0.1:{port}")


def _owned(engine: Engine) -> list[Owned]:
    found = background.listed(str(engine.home.folder))
    return [(one, owner) for one in found if (owner := owner_of(one))]


async def _of_agent(engine: Engine, folder: str, name: str) -> list[Owned]:
    session, agent = await lookup.agent_at(engine, folder, name)
    found = await asyncio.to_thread(_owned, engine)
    return [
        (b, owner) for b, owner in found if (owner.session, owner.agent) == (session.id, agent.name)
    ]


async def _numbered(engine: Engine, folder: str, name: str, number: int) -> list[Owned]:
    """With no number, all of the agent's."""
    found = await _of_agent(engine, folder, name)
    if chosen := [(one, owner) for one, owner in found if number in (0, one.about.number)]:
        return chosen
    which = f" {number}" if number else "s"
    raise Unknown(f"{name} has no background command{which}. See `orq jobs --all`.")


def _view(one: Background, owner: Owner) -> JobView:
    result, about = one.job.result(most=0), one.about
    ending, code = (result.ending, result.exit) if result else ("unknown", 0)
    return JobView(
        session=owner.session,
        agent=owner.agent,
        number=about.number,
        command=about.command,
        state="running" if ending == "running" else "ended",
        started_at=about.started_at,
        exit=code if ending == "exited" else None,
        ending=None if ending == "running" else ENDINGS[ending].format(exit=code),
        ports=one.ports(),
    )
