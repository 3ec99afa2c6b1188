"""An agent's hands without its loop: calls go through the real pipeline, on real files."""

import asyncio
import itertools
import json

from events.values import Plan
from tools import buscar, editar, escribir, leer, pipeline
from tools.tool import Context

TOOLS = {module.TOOL.name: module.TOOL for module in (leer, buscar, editar, escribir)}
KEY = "FAKE-KEY-123456"
_jobs = itertools.count()


class FileAgent:
    def __init__(self, folder, name="Ana", **context):
        self.folder, self.name = folder.resolve(), name
        self.folder.mkdir(parents=True, exist_ok=True)
        context = {"home": str(self.folder.parent / "state"), "secrets": (KEY,)} | context
        self.context = Context(folder=str(self.folder), job="", **context)

    def put(self, path, data):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        return file

    def knows(self, path, data):
        file = self.put(path, data)
        assert not self.call("leer", ruta=path).error
        return file

    def plan(self, tool, **arguments):
        return asyncio.run(self._inspect(tool, arguments))

    def run(self, tool, plan, **arguments):
        return asyncio.run(self._run(tool, plan, arguments))

    def call(self, tool, **arguments):
        return asyncio.run(self.calling(tool, **arguments))

    async def calling(self, tool, **arguments):
        plan = await self._inspect(tool, arguments)
        return await self._run(tool, plan, arguments) if isinstance(plan, Plan) else plan

    async def _inspect(self, tool, arguments):
        context = self.context
        context.job = f"job-{next(_jobs)}"
        data = json.dumps(arguments).encode()
        return await pipeline.inspect(TOOLS[tool], data, context, context.secrets)

    async def _run(self, tool, plan, arguments):
        context, data, stop = self.context, json.dumps(arguments).encode(), asyncio.Event()
        outcome = await pipeline.run(
            TOOLS[tool], data, plan, context, stop, context.secrets, context.max_output_bytes
        )
        context.seen.update(outcome.seen)
        context.writers.update({change.after: self.name for change in outcome.changes})
        return outcome
