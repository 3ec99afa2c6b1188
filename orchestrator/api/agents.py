"""Sending to agents, listing them, and what the user does to one."""

from aiohttp import web
from msgspec.structs import replace

from events import kinds as e
from events.values import Line
from orchestrator.api.http import (
    acted_on,
    body_of,
    committed,
    engine_of,
    flag,
    json,
    projects_of,
    shown,
)
from orchestrator.intake import lookup, profiles, prompts
from orchestrator.intake import send as intake
from orchestrator.rules import lines
from orchestrator.team import despedir, integrar
from projections.views.agents import agent_view
from projections.wire.api import Accepted, Done, Send, Talk
from tools.history import worktree

routes = web.RouteTableDef()


@routes.post("/requests")
async def send(request: web.Request) -> web.Response:
    return json(await intake.send(engine_of(request), await body_of(request, Send)))


@routes.get("/agents")
async def agents(request: web.Request) -> web.Response:
    engine = engine_of(request)
    if id := request.query.get("session"):
        session = await lookup.session_named(engine, id, None)
        views = [agent_view(session, a) for a in session.agents.values() if not a.subagent_of]
    else:
        views = [view for project in await projects_of(request) for view in project.views()]
    if flag(request, "subagents"):
        for busy in filter(None, map(engine.loaded.get, {view.session for view in views})):
            views += [
                agent_view(busy, a) for a in busy.agents.values() if a.subagent_of and a.queue
            ]
    everyone = flag(request, "all")
    return await shown(request, [v for v in views if everyone or v.state != "dismissed"])


@routes.get("/agent")
async def agent(request: web.Request) -> web.Response:
    folder, name = request.query.get("folder", ""), request.query.get("name", "")
    project, name = await lookup.locate(engine_of(request), folder, name)
    return await shown(request, project.find(name))


@routes.post("/agents/cancel")
async def cancel(request: web.Request) -> web.Response:
    session, agent, act = await acted_on(request)
    target = next((r for r in agent.queue if act.request in (0, r.id)), None)
    if not target:
        return await committed(request, Done(f"{agent.name} has nothing to cancel."))
    stopped = e.RequestStopped(target.id, "cancelled", "Cancelled by the user.", agent=agent.name)
    engine_of(request).submit(session, stopped)
    return await committed(request, Done(f"Cancelled {agent.name}'s request {target.id}."))


@routes.post("/agents/dismiss")
async def dismiss(request: web.Request) -> web.Response:
    session, agent, _ = await acted_on(request)
    engine_of(request).submit(session, e.AgentDismissed(agent=agent.name))
    return await committed(request, Done(despedir.dismissal(agent)))


@routes.post("/agents/recall")
async def recall(request: web.Request) -> web.Response:
    session, agent, _ = await acted_on(request)
    back = engine_of(request).submit(session, e.AgentRecalled(agent=agent.name))
    said = "is back, with its whole conversation" if back else "was not dismissed"
    return await committed(request, Done(f"{agent.name} {said}."))


@routes.post("/agents/clear")
async def clear(request: web.Request) -> web.Response:
    engine, (session, agent, act) = engine_of(request), await acted_on(request)
    prompt = agent.profile.prompt
    if agent.native:
        sender = await intake.sender_in(engine, session.project, act.env, act.settings)
        kind = profiles.type_named(sender, agent.profile.type)
        within = agent.parent.profile.prompt.tools if agent.parent and agent.parent.native else None
        prompt = await profiles.prompt(engine, sender, kind, agent.profile.folder, within)
    engine.submit(session, e.MemoryCleared(prompt, agent=agent.name))
    return await committed(request, Done(f"{agent.name} starts anew. The log keeps what it knew."))


@routes.post("/agents/integrate")
async def integrate(request: web.Request) -> web.Response:
    engine, (session, agent, _) = engine_of(request), await acted_on(request)
    await engine.log.flushed()
    into = agent.parent.profile.folder if agent.parent else session.project
    if changes := await worktree.integrate(integrar.folder_of(agent), into):
        owner = agent.parent or agent
        number = owner.latest.id if agent.parent and owner.latest else 0  # for `orq undo`
        engine.submit(session, e.FilesChanged("integrate", changes, number, agent=owner.name))
    return await committed(request, Done(integrar.summary(agent.name, changes)))


@routes.post("/lines")
async def talk(request: web.Request) -> web.Response:
    engine, order = engine_of(request), await body_of(request, Talk)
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
    return await committed(request, Accepted(ours.id, asker.name, opened.id, opened.seq))
