"""A call's two effects: finding out what it would do, and, once allowed, doing it."""

from typing import Any

from msgspec.structs import replace

from events.kinds import ToolReturned
from events.rule import MCP_PREFIX
from orchestrator.effects import commands, hooks
from orchestrator.effects.counting import with_line_counts
from orchestrator.effects.workspaces import workspace
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Work
from orchestrator.engine.senders import Sender
from orchestrator.intake import guidance, profiles
from orchestrator.mcp import on_demand
from orchestrator.rules import limits
from orchestrator.rules.decide import Inspected
from orchestrator.settings.saved import with_saved_rules
from orchestrator.team import catalog as team
from orchestrator.team.context import TeamContext
from projections.state.session import Call, Session
from tools import catalog, pipeline
from tools.history import snapshots
from tools.jobs.audience import audience
from tools.tool import Context, Outcome, Tool

GONE = Outcome(
    "Error (function): this tool's server is not available now. `orq doctor` says why.", error=True
)


def job_name(session: Session, call: Call) -> str:
    return f"{session.id}-{call.seq}"


async def inspect(work: Work, call: Call) -> None:
    sender, context = await _surroundings(work, call)
    if call.name in catalog.TOOLS:
        found = await workspace(work).inspect(call.name, commands.input_of(work, call), context)
    elif other := await _elsewhere(work, sender, call, context):
        found = await pipeline.inspect(other[0], call.input, other[1], sender.secrets)
    else:
        found = GONE
    if isinstance(found, Outcome):
        _observe(work, call, found, sync=False)
    else:
        plan = await with_saved_rules(work.engine.home, work.session.project, found)
        inspected = Inspected(work.agent.name, call.id, plan)
        work.engine.submit(work.session, inspected, sync=False)


async def run(work: Work, call: Call) -> None:
    sender, context = await _surroundings(work, call)
    if call.by == "hook":
        await hooks.run(work, call, sender, context)
        return
    instructions = await guidance.news(work.agent, call, sender) if call.by == "model" else {}
    if call.name in catalog.TOOLS:
        audience.set(commands.audience_of(work, call))
        outcome = await workspace(work).run(call.name, call.input, call.plan, context, work.stop)
        if outcome.facts and outcome.facts.background:
            jobs = backgrounds(work.engine)
            await jobs.adopt(work.session, work.agent, sender, context.job, call.seq)
    elif other := await _elsewhere(work, sender, call, context):
        (tool, caller), limit = other, context.max_output_bytes
        served = call.name.startswith(MCP_PREFIX)  # by an MCP server, which may write anywhere
        if served and not work.resumed:
            await snapshots.begin(context)
        outcome = await pipeline.run(
            tool, call.input, call.plan, caller, work.stop, sender.secrets, limit
        )
        if served:
            outcome = await snapshots.end(context, outcome)
        if outcome.changes:
            workspace(work).changed()
    else:
        outcome = GONE
    if outcome.changes and work.agent.queue[0].parent:
        outcome = await with_line_counts(outcome, work)
    _observe(work, call, outcome, sync=work.agent.must_sync(call), instructions=instructions)
    has_job = call.kind == "run" and call.name in catalog.TOOLS
    if has_job or (call.kind == "change" and work.agent.profile.remote):
        await work.engine.log.batch.committed.wait()
        await workspace(work).forget(context)


async def _surroundings(work: Work, call: Call) -> tuple[Sender, Context]:
    session, agent = work.session, work.agent
    request = agent.queue[0]
    sender = await work.engine.senders.get(request.terms.sender)
    return sender, replace(
        sender.context(agent.profile.folder, str(work.engine.home.folder), job_name(session, call)),
        seen=agent.seen,
        made=agent.made,
        writers=session.writers,
        deny=request.terms.deny if not agent.is_users_command(call) else (),
        ask=request.terms.ask if not agent.is_users_command(call) else (),
        protected=request.terms.protected,
        remote=agent.profile.remote,
        isolated=agent.profile.folder != session.project,
        resumed=work.resumed,
        max_output_bytes=limits.observation_bytes(session, agent),
        agent=f"{session.id}-{agent.owner.name}",
        numbered=bool(agent.subagent_of),
        path_tools=request.terms.path_tools,
    )


async def _elsewhere(
    work: Work, sender: Sender, call: Call, context: Context
) -> tuple[Tool[Any, Any], Any] | None:
    """A tool that runs in the daemon wherever the agent's files are, and what it is given."""
    if call.name in team.TOOLS:
        return team.TOOLS[call.name], TeamContext(
            work.engine, work.session, work.agent, sender, context, call
        )
    served = on_demand.callable_by(
        await profiles.mcp_tools(work.engine, sender),
        work.agent.profile.prompt.tools,
        work.agent.queue[0].terms,
    )
    return next(((tool, context) for tool in served if tool.name == call.name), None)


def _observe(
    work: Work, call: Call, outcome: Outcome, sync: bool, instructions: dict[str, str] | None = None
) -> None:
    for body in outcome.bodies:
        work.engine.store(body)
    returned = ToolReturned(
        call.id,
        outcome.text,
        outcome.error,
        outcome.image,
        outcome.exit,
        outcome.seen,
        outcome.changes,
        outcome.usage,
        outcome.facts,
        instructions=instructions or {},
        agent=work.agent.name,
    )
    work.engine.submit(work.session, returned, sync)
