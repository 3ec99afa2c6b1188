"""What a team tool is given: the caller's place in its session.

A tool that submits commands does so last, with no `await` after them. They then commit together
with its observation, so a crash leaves all of the call or none of it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from events.values import Plan
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from orchestrator.rules.decide import Command
from orchestrator.rules.team import stranger
from projections.state.names import key
from projections.state.session import Agent, Call, Session
from tools import catalog
from tools.tool import A, Context, Outcome, Tool


class TeamContext(NamedTuple):
    engine: Engine
    session: Session
    agent: Agent
    sender: Sender
    context: Context
    call: Call

    @property
    def how_to_wait(self) -> str:
        if self.agent.profile.attached:
            return "Call esperar to wait"
        return "Once your own part is done, reply without a call to wait"

    def submit(self, command: Command) -> None:
        self.engine.submit(self.session, command)

    def colleague(self, name: str) -> Agent:
        wanted = key(name)
        for colleague in self.agent.colleagues:
            if key(colleague.name) == wanted:
                return colleague
        raise Refused(stranger(self.agent, name))


def team_tool(
    name: str,
    description: str,
    arguments: type[A],
    inspect: Callable[[A, TeamContext], Awaitable[Plan]],
    run: Callable[[A, Plan, TeamContext, asyncio.Event], Awaitable[Outcome]],
) -> Tool[A, TeamContext]:
    """The tool that the catalog declares under that name."""
    declared = catalog.TEAM[name]
    subject, paths = declared.subject, declared.paths
    return Tool(
        name, declared.kind, description, arguments, inspect, run, subject=subject, paths=paths
    )
