"""The remote workspace. Saving is local, since the local worktree has all that was recorded.

A worker gets neither the sender's environment nor its secrets, so what returns is masked here.
"""

import asyncio
import dataclasses
import json
import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from events.errors import Expected
from events.values import Plan
from orchestrator.effects.local import Local
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused
from orchestrator.workers.dispatch.doctor import problem
from orchestrator.workers.dispatch.mirror import record_of
from orchestrator.workers.wire import Call
from projections.state.session import Agent, Session
from tools import catalog
from tools.files.paths import expand_home, within
from tools.files.secrets import holds_secret, mask, ordered
from tools.git.run import off_loop
from tools.sandbox import secret_files
from tools.tool import Context, Explained, Outcome, Tool, ToolError

if TYPE_CHECKING:
    from orchestrator.workers.dispatch.placement import Placement
    from orchestrator.workers.dispatch.pool import Tell
    from orchestrator.workers.dispatch.service import Placements


class Remote(Local):
    async def tool(self, name: str, arguments: bytes) -> Tool[Any, Context]:
        engine, session, agent, *_ = self.work
        sender = await engine.senders.get(agent.queue[0].terms.sender)
        context = sender.context(self.folder, str(engine.home.folder), "")
        if _reads_a_users_skill(name, arguments, context):
            return catalog.TOOLS[name]
        placement = await placement_of(engine, session, agent)
        from orchestrator.workers.dispatch.service import tell

        values = await asyncio.to_thread(secret_files.uncommitted_values, session.project, context)
        secrets = ordered({*sender.secrets, *await off_loop(placement.mirror.uncommitted, values)})
        return relayed(name, arguments, placement, secrets, partial(tell, engine, session, agent))

    async def root(self) -> str | None:
        return (await off_loop(record_of, self.folder)).root or None

    def changed(self) -> None:
        if placements := self.work.engine.services.get(Remote):
            cast("Placements", placements).changed(self.work.session, self.folder)


def _reads_a_users_skill(name: str, arguments: bytes, context: Context) -> bool:
    """No worker has their folders."""
    if catalog.TOOLS[name].kind != "read" or not context.skills:
        return False
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # the worker will say why
        path = os.path.normpath(expand_home(json.loads(arguments)["ruta"], context.env))
        return any(within(path, folder) for folder in context.skills)
    return False


def relayed(
    name: str, arguments: bytes, placement: "Placement", secrets: tuple[str, ...], tell: "Tell"
) -> Tool[Any, Context]:
    """The tool, with its two steps taken at a worker. Nothing that holds `secrets` goes there."""

    def call(context: Context, plan: Plan | None = None) -> Call:
        if holds_secret(arguments, secrets):
            raise ToolError("The call holds one of the user's secrets, which no worker may get.")
        unsent: dict[str, Any] = {
            "env": {},
            "secrets": (),
            "pass_env": (),
            "writable": (),
            "readable": (),
            "skills": (),
            "project": None,
        }
        if catalog.TOOLS[name].kind != "change":  # they grow with the session
            unsent |= {"seen": context.seen if catalog.TOOLS[name].paths else {}, "writers": {}}
        if plan or b"git" not in arguments:
            unsent["made"] = {}
        return Call(name, arguments, replace(context, folder="", home="", **unsent), plan)

    async def inspect(_: object, context: Context) -> Plan:
        reply = await placement.inspect(call(context), secrets, tell)
        if reply.plan is None:
            raise Explained(mask(reply.outcome.text, context.secrets) if reply.outcome else "")
        found = reply.plan  # only what a file tool or a command can have to say
        return Plan(
            found.needs, mask(found.preview, context.secrets), found.change, found.read_only
        )

    async def run(_: object, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
        outcome = await placement.run(call(context, plan), secrets, tell, stop)
        return replace(outcome, usage=None)

    # Its paths are resolved at the worker, where the files are.
    return dataclasses.replace(catalog.TOOLS[name], inspect=inspect, run=run, paths=())


async def placement_of(engine: Engine, session: Session, agent: Agent) -> "Placement":
    sender = await engine.senders.get(agent.queue[0].terms.sender)
    if why := problem(sender.settings.workers):
        raise Refused(f"{agent.name} is remote. {why}")
    if Remote not in engine.services:
        # Temporal's SDK is too slow to import on the loop.
        make = await asyncio.to_thread(_import_placements)
        if Remote not in engine.services:
            engine.services[Remote] = make(engine)
    placements = cast("Placements", engine.services[Remote])
    return await placements.of(session, agent.profile.folder, sender)


def _import_placements() -> type["Placements"]:
    from orchestrator.workers.dispatch.service import Placements

    return Placements


async def adopt(engine: Engine, session: Session, agent: Agent) -> None:
    """Takes over the lease of an earlier daemon, if only to give it up when the work ends."""
    with suppress(Expected):  # its next call says why
        if agent.request:
            await placement_of(engine, session, agent)
