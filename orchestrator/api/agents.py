"""Sending to agents, listing them, and what the user does to one."""

import asyncio
from shlex import quote

from msgspec.structs import replace

from events import kinds as e
from events.values import Line, Profile
from orchestrator.api.http import Handlers, projects_of
from orchestrator.engine.background import backgrounds
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import Refused
from orchestrator.history import integration
from orchestrator.history.spending import spent_since
from orchestrator.intake import lookup, profiles, prompts
from orchestrator.intake import send as intake
from orchestrator.rules import lines
from orchestrator.team import despedir, integrar
from projections.views.agents import agent_view
from projections.views.display import count
from projections.wire import routes
from projections.wire.api import Accepted, Act, AgentView, Done, Integrate, Send, SetMode, Talk
from projections.wire.queries import AgentQuery, AgentsQuery
from tools.history import worktree

handlers = Handlers()


@handlers.serve(routes.SEND)
async def send(engine: Engine, order: Send) -> Accepted:
    return await intake.send(engine, order, _check_programs_budget)


async def _check_programs_budget(engine: Engine, sender: Sender, profile: Profile) -> None:
    from orchestrator.programs import budgets  # a daemon that runs no program loads none of them

    await budgets.check(engine, sender, profile)


@handlers.serve(routes.AGENTS)
async def agents(engine: Engine, query: AgentsQuery) -> list[AgentView]:
    if query.session:
        session = await lookup.session_named(engine, query.session, None)
        views = [agent_view(session, a) for a in session.team]
    else:
        views = [
            view for project in await projects_of(engine, query.folder) for view in project.views()
        ]
    if query.since:
        await engine.log.flushed()
        views = await asyncio.to_thread(spent_since, engine.reader, views, query.since)
    if query.subagents:
        for busy in filter(None, map(engine.loaded.get, {view.session for view in views})):
            views += [
                agent_view(busy, a) for a in busy.agents.values() if a.subagent_of and a.queue
            ]
    return [v for v in views if query.all or v.state != "dismissed"]


@handlers.serve(routes.AGENT)
async def agent(engine: Engine, query: AgentQuery) -> AgentView:
    project, name = await lookup.locate(engine, query.folder, query.name)
    return project.find(name)


@handlers.serve(routes.CANCEL)
async def cancel(engine: Engine, act: Act) -> Done:
    session, agent = await lookup.agent_at(engine, act.folder, act.agent)
    target = next((r for r in agent.queue if act.request in (0, r.id)), None)
    if not target and not act.request:
        staying = [one for a in agent.tree for one in backgrounds(engine).running(session, a.name)]
        for one in staying:
            await asyncio.to_thread(one.stop, "cancelled")
        if staying:
            return Done(f"Ended {agent.name}'s background commands.")
    if not target:
        return Done(f"{agent.name} has nothing to cancel.")
    stopped = e.RequestStopped(target.id, "cancelled", "Cancelled by the user.", agent=agent.name)
    engine.submit(session, stopped)
    return Done(f"Cancelled {agent.name}'s request {target.id}.")


@handlers.serve(routes.MODE)
async def mode(engine: Engine, order: SetMode) -> Done:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    own = [request for request in agent.queue if not (request.parent or request.line)]
    chosen = [request for request in own if order.request in (0, request.id)]
    for request in chosen:
        engine.submit(session, e.ModeChanged(request.id, order.mode, agent=agent.name))
    return Done(f"{count(len(chosen), 'request')} of {agent.name} now in {order.mode} mode.")


@handlers.serve(routes.DISMISS)
async def dismiss(engine: Engine, act: Act) -> Done:
    session, agent = await lookup.agent_at(engine, act.folder, act.agent)
    engine.submit(session, e.AgentDismissed(agent=agent.name))
    return Done(despedir.dismissal(agent))


@handlers.serve(routes.RECALL)
async def recall(engine: Engine, act: Act) -> Done:
    session, agent = await lookup.agent_at(engine, act.folder, act.agent)
    back = engine.submit(session, e.AgentRecalled(agent=agent.name))
    said = "is back, with its whole conversation" if back else "was not dismissed"
    return Done(f"{agent.name} {said}.")


@handlers.serve(routes.CLEAR)
async def clear(engine: Engine, act: Act) -> Done:
    session, agent = await lookup.agent_at(engine, act.folder, act.agent)
    prompt = agent.profile.prompt
    if agent.native:
        sender = await intake.sender_in(engine, session.project, act.env, act.settings)
        kind = profiles.type_named(sender, agent.profile.type)
        within = agent.parent.profile.prompt.tools if agent.parent and agent.parent.native else None
        last = session.own_model(agent.latest) if agent.latest else profiles.NO_MODEL
        folder = agent.profile.folder
        prompt = await profiles.prompt(engine, sender, kind, folder, within, otherwise=last)
    engine.submit(session, e.MemoryCleared(prompt, agent=agent.name))
    return Done(f"{agent.name} starts anew. The log keeps what it knew.")


@handlers.serve(routes.INTEGRATE)
async def integrate(engine: Engine, order: Integrate) -> Done:
    session, agent = await lookup.agent_at(engine, order.folder, order.agent)
    source = integrar.folder_of(agent)
    try:
        done = await integration.integrate(engine, session, agent, source, markers=order.markers)
    except worktree.Conflicting as conflict:
        marking = f"`orq integrate {quote(agent.name)} --markers`"
        raise Refused(integrar.explained(conflict, agent, marking)) from None
    return Done(integrar.summary(agent, done))


@handlers.serve(routes.TALK)
async def talk(engine: Engine, order: Talk) -> Accepted:
    ours, asker = await lookup.agent_at(engine, order.folder, order.agent)
    theirs, peer = await lookup.agent_at(engine, order.folder, order.other)
    line = Line(lines.end_of(ours, asker), lines.end_of(theirs, peer), order.topic.strip())
    lines.check_opening(ours, theirs, line)
    sender = await intake.sender_in(engine, ours.project, order.env, order.settings)
    line = replace(line, topic=sender.masked(line.topic))
    terms = await profiles.terms(engine, sender, asker.native)
    name = await engine.roster.name_of(theirs.project)
    task = prompts.hold_conversation(peer.name, name, line.topic, terms.line_balance)
    async with intake.dropping_if_refused(engine, terms):
        for session, command in lines.opening(ours, theirs, line, task, terms):
            engine.submit(session, command)
    opened = asker.queue[-1]
    return Accepted(ours.id, asker.name, opened.id, opened.seq)
