"""A project with a home and a state folder, and `ejecutar` called in it as the engine calls it."""

import asyncio
import itertools
import os
import subprocess

import uvloop
from harness import needs

from events.values import Model, Prompt, Terms
from orchestrator.rules.permitting.permissions import judge
from tools.ejecutar import TOOL, Ejecutar
from tools.tool import Context


def terms(**fields):
    return Terms("sender", Model("model", 1000, 100), Prompt("", {}), **fields)


class Shop:
    def __init__(self, root, repository=True):
        needs("bwrap", "git")
        self.root, self.jobs = root, itertools.count()
        self.project, self.home = root / "project", root / "home"
        self.state = self.home / "state"
        self.project.mkdir()
        self.state.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.test\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        if repository:
            self.host("git init -qb main && echo a > a.txt && git add . && git commit -qm first")

    def host(self, line):
        """Runs a line as the user would, outside the sandbox."""
        return subprocess.check_output(
            ["bash", "-c", line], cwd=self.project, env=self.env
        ).decode()

    def context(self, **fields):
        usual = {"folder": str(self.project), "job": f"job-{next(self.jobs)}", "env": self.env}
        return Context(home=str(self.state), **(usual | fields))

    async def call(self, line, context, stop=None, **arguments):
        call = Ejecutar(comando=line, **arguments)
        plan = await TOOL.inspect(call, context)
        return await TOOL.run(call, plan, context, stop or asyncio.Event())

    def run(self, line, segundos=120, red=False, **fields):
        return uvloop.run(self.call(line, self.context(**fields), segundos=segundos, red=red))

    def ok(self, line, **fields):
        outcome = self.run(line, **fields)
        assert outcome.exit == 0, outcome.text
        return outcome.text.removesuffix("[exit 0]").strip()

    def verdict(self, line, red=False, sandbox=True, readable=(), **rules):
        call = Ejecutar(comando=line, red=red)
        plan = asyncio.run(TOOL.inspect(call, self.context(sandbox=sandbox, readable=readable)))
        return judge(plan, terms(**rules))
