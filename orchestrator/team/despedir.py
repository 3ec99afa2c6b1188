"""`despedir`: dismisses an own colleague. Its memory and its files stay."""

import asyncio
import os

from events.kinds import AgentDismissed
from events.values import Plan
from orchestrator.team.context import TeamContext, team_tool
from projections.state.session import Agent
from tools.tool import Arguments, Outcome, nothing_more


class Despedir(Arguments):
    agente: str


async def run(call: Despedir, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    colleague = caller.colleague(call.agente)
    caller.submit(AgentDismissed(caller.agent.name, agent=colleague.name))
    return Outcome(dismissal(colleague))


def dismissal(agent: Agent) -> str:
    kept = [
        f"{member.name}'s work stays on {member.profile.branch}, in {member.profile.folder}."
        for member in agent.tree
        if member.profile.branch and os.path.isdir(member.profile.folder)  # unless gc took it
    ]
    return " ".join([f"Dismissed {', '.join(member.name for member in agent.tree)}.", *kept])


TOOL = team_tool(
    "despedir",
    "Dismiss your colleague, and theirs.",
    Despedir,
    nothing_more,
    run,
)
