"""Where an agent's tools run: the project's folder, or a worktree of it."""

import asyncio
import os

from events.values import Plan
from orchestrator.engine import Work
from tools import catalog, jobs, pipeline, worktree
from tools.tool import Context, Outcome


class Local:
    def __init__(self, work: Work) -> None:
        self.folder = work.agent.profile.folder

    async def inspect(self, tool: str, arguments: bytes, context: Context) -> Plan | Outcome:
        return await pipeline.inspect(catalog.TOOLS[tool], arguments, context, context.secrets)

    async def run(
        self, tool: str, arguments: bytes, plan: Plan, context: Context, stop: asyncio.Event
    ) -> Outcome:
        secrets, limit = context.secrets, context.max_output_bytes
        return await pipeline.run(
            catalog.TOOLS[tool], arguments, plan, context, stop, secrets, limit
        )

    async def forget(self, context: Context) -> None:
        """The call's result is on disk, so its job's files can go."""
        await asyncio.to_thread(jobs.forget, context.home, context.job)

    async def save(self, message: str) -> str:
        return await worktree.save(self.folder, message)

    async def existing(self, paths: list[str]) -> list[str]:
        def files() -> list[str]:
            return [path for path in paths if os.path.isfile(os.path.join(self.folder, path))]

        return await asyncio.to_thread(files)


def workspace(work: Work) -> Local:
    return Local(work)
