"""`integrar`: an isolated colleague's work, merged into the caller's files."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from events.values import Change, Need, Plan
from orchestrator.errors import Refused
from orchestrator.team.context import TeamContext, team_tool
from projections.state.session import Agent
from tools.files import paths
from tools.history import worktree
from tools.tool import Arguments, Context, Outcome


class Integrar(Arguments):
    agente: str


def folder_of(agent: Agent) -> str:
    if not agent.profile.branch:
        raise Refused(f"{agent.name} is not isolated: its changes are already in the shared files.")
    if agent.queue:
        raise Refused(f"{agent.name} is still working. Wait for its result first.")
    return agent.profile.folder


def summary(name: str, changes: Sequence[Change]) -> str:
    if not changes:
        return f"{name} has nothing new to integrate."
    return f"Integrated {name}'s changes to: {', '.join(change.path for change in changes)}"


async def inspect(call: Integrar, caller: TeamContext) -> Plan:
    folder = folder_of(caller.colleague(call.agente))
    changes, diff = astuple(await worktree.plan_integration(folder, caller.context.folder))
    needs = await asyncio.to_thread(lambda: tuple(_need(c.path, caller.context) for c in changes))
    return Plan(needs=needs, preview=diff)


def _need(path: str, context: Context) -> Need:
    """What an edit of that file would need."""
    paths.check_writable(place := paths.Place(context.folder, path), context)
    need = paths.need("integrar", "change", place)
    return need if need.guard else replace(need, rule="integrar")


async def run(call: Integrar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    colleague, into = caller.colleague(call.agente), caller.context.folder
    folder = folder_of(colleague)
    allowed = {need.subject for need in plan.needs}
    if not allowed.issuperset(
        c.path for c in (await worktree.plan_integration(folder, into)).changes
    ):
        raise Refused(f"{colleague.name} changed more files since this was allowed. Call it again.")
    changes = await worktree.integrate(folder, into, caller.context.job)
    return Outcome(summary(colleague.name, changes), changes=changes)


TOOL = team_tool(
    "integrar",
    "Merge an aislado colleague's work into your files. A conflict changes nothing.",
    Integrar,
    inspect,
    run,
)
