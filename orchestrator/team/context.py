"""What a team tool is given: the caller's place in its session.

A tool that submits commands does so last, with no `await` after them. They then commit together
with its observation, so a crash leaves all of the call or none of it.
"""

from typing import NamedTuple

from events.values import Need, Plan
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from orchestrator.rules.decide import Command
from orchestrator.rules.team import stranger
from projections.state.names import key
from projections.state.session import Agent, Call, Session
from tools.tool import Context


class TeamContext(NamedTuple):
    engine: Engine
    session: Session
    agent: Agent
    sender: Sender
    context: Context
    call: Call

    def submit(self, command: Command) -> None:
        self.engine.submit(self.session, command)

    def colleague(self, name: str) -> Agent:
        wanted = key(name)
        for colleague in self.agent.colleagues:
            if key(colleague.name) == wanted:
                return colleague
        raise Refused(stranger(self.agent, name))


def team_need(caller: TeamContext) -> Need:
    """Asks nobody, but a rule can still deny it."""
    return Need(caller.call.name, "team", free=True)


async def unasked(arguments: object, caller: TeamContext) -> Plan:
    return Plan(needs=(team_need(caller),))
