"""The local workspace: tools run in a folder of this machine."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from events.values import Plan
from orchestrator.engine.engine import Work
from orchestrator.errors import Refused
from tools import catalog, pipeline
from tools.history import worktree
from tools.jobs import job
from tools.tool import Context, Outcome, Tool


class Local:
    def __init__(self, work: Work) -> None:
        self.work, self.folder = work, work.agent.profile.folder

    async def tool(self, name: str, arguments: bytes) -> Tool[Any, Context]:
        return catalog.TOOLS[name]

    async def inspect(self, name: str, arguments: bytes, context: Context) -> Plan | Outcome:
        tool = await self.tool(name, arguments)
        return await pipeline.inspect(tool, arguments, context, context.secrets)

    async def run(
        self, name: str, arguments: bytes, plan: Plan, context: Context, stop: asyncio.Event
    ) -> Outcome:
        tool, limit = await self.tool(name, arguments), context.max_output_bytes
        return await pipeline.run(tool, arguments, plan, context, stop, context.secrets, limit)

    async def root(self) -> str | None:
        """The folder's path as the agent's tools know it. None until they have a clone."""
        return self.folder

    def changed(self) -> None:
        """A tool that runs in the daemon has written in the folder."""

    async def forget(self, context: Context) -> None:
        """The call's result is on disk, so its job's files can go."""
        await asyncio.to_thread(job.forget, context.home, context.job)

    async def save(self, message: str) -> str:
        env = None
        if request := self.work.agent.request:
            with suppress(Refused):  # its environment is lost, and its work must not be
                env = (await self.work.engine.senders.get(request.terms.sender)).env
        return await worktree.save(self.folder, message, env)

    async def existing(self, paths: list[str]) -> list[str]:
        def files() -> list[str]:
            return [path for path in paths if os.path.isfile(os.path.join(self.folder, path))]

        return await asyncio.to_thread(files)
