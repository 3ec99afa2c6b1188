"""`integrar`: an isolated colleague's work, merged into the caller's files."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from pydantic import Field

from events.values import Change, Need, Plan
from events.words import some
from orchestrator.errors import Refused
from orchestrator.team.context import TeamContext, team_tool
from projections.state.session import Agent
from tools.files import paths
from tools.git.run import off_loop
from tools.history import worktree
from tools.tool import Arguments, Context, Outcome, ToolError


class Integrar(Arguments):
    agente: str
    marcar: bool = Field(False, description="merge with conflict markers")


def folder_of(agent: Agent) -> str:
    if not agent.profile.branch:
        raise Refused(f"{agent.name} has no worktree: its changes are already in the shared files.")
    if agent.queue:
        raise Refused(f"{agent.name} is still working. Wait for its result first.")
    return agent.profile.folder


def summary(agent: Agent, done: worktree.Integration) -> str:
    lines = [f"{agent.name} has nothing new to integrate."]
    if done.changes:
        paths = ", ".join(change.path for change in done.changes)
        lines = [f"Integrated {agent.name}'s changes to: {paths}"]
    own = agent.profile.folder
    for lead, named in (
        ("Its conflicting lines were merged by hand already, in", done.by_hand),
        ("These now hold conflict markers, to resolve", done.marked),
        (f"These conflict, and stay as they were; its versions are in {own}", done.skipped),
        (f"Ignored or secret, these stay behind in {own}", done.behind),
        ("Not deleted here, since it keeps them at an ignored or secret path", done.not_deleted),
    ):
        if named:
            lines.append(f"{lead}: {some(named)}")
    return "\n".join(lines)


def explained(
    conflict: worktree.Conflicting,
    agent: Agent,
    marking: str,
    is_hidden: Callable[[str], bool] = lambda path: False,
) -> str:
    """`marking` is how the reader asks for markers."""
    return (
        f"{conflict}\n{conflict.hunks(is_hidden)}\n"
        f"`theirs` is {agent.name}'s. The ways on: {marking} merges it all, with markers to "
        f"resolve; or put those lines in by hand, or have {agent.name} take in yours, and then "
        "integrate again."
    )


async def _plan(call: Integrar, caller: TeamContext) -> worktree.Integration:
    colleague, context = caller.colleague(call.agente), caller.context
    folder, undone = folder_of(colleague), caller.session.undone_at
    try:
        return await worktree.plan_integration(
            folder, context.folder, markers=call.marcar, undone=undone
        )
    except worktree.Conflicting as conflict:
        is_hidden = context.denied("read").covers
        raise ToolError(explained(conflict, colleague, "`marcar: true`", is_hidden)) from None


async def inspect(call: Integrar, caller: TeamContext) -> Plan:
    planned = await _plan(call, caller)
    needs = await asyncio.to_thread(needs_of, planned.changes, caller.context)
    return Plan(needs=needs, preview=planned.diff)


def needs_of(changes: Sequence[Change], context: Context) -> tuple[Need, ...]:
    """Blocking."""
    return tuple(_need(change.path, context) for change in changes)


def _need(path: str, context: Context) -> Need:
    """What an edit of that file would need."""
    paths.check_writable(place := paths.Place(context.folder, path), context)
    need = paths.need("integrar", "change", place)
    return need if need.guard else replace(need, rule="integrar")


async def run(call: Integrar, plan: Plan, caller: TeamContext, stop: asyncio.Event) -> Outcome:
    colleague, context = caller.colleague(call.agente), caller.context
    folder, allowed = folder_of(colleague), {need.subject for need in plan.needs}
    # After a crash, the markers that it wrote would conflict with the work once more.
    if not await off_loop(worktree.has_begun, folder, context.folder, context.job):
        planned = await _plan(call, caller)
        if not allowed.issuperset(change.path for change in planned.changes):
            raise Refused(
                f"{colleague.name} changed more files since this was allowed. Call it again."
            )
    done = await worktree.integrate(
        folder,
        context.folder,
        context.job,
        seq=caller.engine.log.seq,
        markers=call.marcar,
        undone=caller.session.undone_at,
    )
    return Outcome(summary(colleague, done), changes=done.changes)


TOOL = team_tool(
    "integrar",
    "Merge an aislado colleague's work. A conflict changes nothing.",
    Integrar,
    inspect,
    run,
)
