"""`orq fork`: a new, idle session with a team's memory and files as they were at one event."""

import asyncio
import os
import time
from itertools import count

from msgspec.structs import replace

from events import kinds as e
from events.values import Model, Profile
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import Refused, Unknown
from orchestrator.history.copy import copy_into
from orchestrator.history.files import Moment, check_out, files_at
from orchestrator.history.past import Past
from orchestrator.history.scope import names as listed
from orchestrator.intake import profiles
from orchestrator.intake import send as intake
from orchestrator.settings.types import AgentType
from projections.state import names
from projections.state.fold import fold
from projections.state.session import Agent, Session
from projections.wire.history import Fork, Forked
from tools.git.run import off_loop
from tools.history import snapshots
from tools.tool import Context

MAX_SUFFIX_CHARS = 6


async def fork(engine: Engine, past: Past, order: Fork) -> Forked:
    events = _until(past, order.at)
    then = await asyncio.to_thread(fold, Session(past.session.id), events)
    team = then.team
    project = await engine.roster.of(past.session.project)
    model = await _model(engine, project, order)
    with project.promising(_new_names(project, team, order.name.strip())) as given:
        renamed = {agent.name: name for agent, name in zip(team, given, strict=True)}
        id = await engine.unused_id()
        labels = {old: f"{new}-{id}" for old, new in renamed.items()}
        job = f"{past.session.id}-{engine.log.seq + 1}"
        moments = await _moments(past, team, events[-1], job, order.env)
        moved = await _move(past, team, events[-1], moments, labels, order.env)
        inexact = sorted({path for moment in moments.values() for path in moment.inexact})
        session = Session(id)
        copied = copy_into(session, events, renamed, engine.log.seq, round(time.time(), 3))
        engine.append(session, copied, publish=False)  # a copied result or question is no news
        if then.project != project.path:
            engine.submit(session, e.FolderMoved(then.project, project.path, agent=given[0]))
        for agent in team:
            profile = moved[agent.name]
            if model and agent.native:
                profile = replace(profile, model=model)
            engine.submit(session, e.AgentMoved(profile, agent=renamed[agent.name]))
            engine.tell(session, renamed[agent.name], _note(agent, renamed, profile, inexact))
    first = moved[team[0].name]
    return Forked(id, given[0], first.folder, first.branch, renamed, inexact)


def _until(past: Past, seq: int) -> list[e.Event]:
    events = [event for event in past.events if event.seq <= seq]
    if any(damaged <= seq for damaged in past.session.damaged):
        raise Refused(f"Event {min(past.session.damaged)} is damaged. Fork at an earlier one.")
    if not events or events[-1].seq != seq:
        raise Unknown(
            f"Session {past.session.id} has no event {seq}. "
            f"`orq replay {past.session.id} --seq` shows their numbers."
        )
    return events


async def _model(engine: Engine, project: Project, order: Fork) -> Model | None:
    if not order.model:
        return None
    sender = await intake.sender_in(engine, project.path, order.env, order.settings)
    kind = AgentType(name="", model=order.model)
    return (await profiles.profile(engine, sender, kind, project.path)).model


def _new_names(project: Project, team: list[Agent], first: str) -> list[str]:
    """Ana becomes Ana-2, or the first such name that is free."""
    given = [first] if first else []
    taken = set(map(names.key, given))
    for agent in team[len(given) :]:
        stem = agent.name[: names.MAX_NAME_CHARS - MAX_SUFFIX_CHARS].strip()
        tries = (f"{stem}-{number}" for number in count(2))
        given.append(
            next(n for n in tries if (k := names.key(n)) not in project and k not in taken)
        )
        taken.add(names.key(given[-1]))
    return given


async def _moments(
    past: Past, team: list[Agent], event: e.Event, job: str, env: dict[str, str]
) -> dict[str, Moment]:
    moments = {}
    for folder in {past.session.agents[agent.name].profile.folder for agent in team}:
        if await off_loop(os.path.isdir, folder):
            await snapshots.mark(Context(folder, str(past.store.home), job, env))
        moments[folder] = await off_loop(files_at, past, folder, event, env)
    return moments


async def _move(
    past: Past,
    team: list[Agent],
    event: e.Event,
    moments: dict[str, Moment],
    labels: dict[str, str],
    env: dict[str, str],
) -> dict[str, Profile]:
    """Each agent's new profile. Agents that shared a folder share its new worktree."""
    folders = {agent.name: past.session.agents[agent.name].profile.folder for agent in team}
    made: dict[str, str] = {}
    moved = {}
    for agent in team:
        folder, branch = folders[agent.name], ""
        if folder not in made:
            label = labels[agent.name]
            own = await check_out(past.store, folder, label, env, moments[folder].files, event)
            made[folder], branch = own.folder, own.branch
        moved[agent.name] = replace(agent.profile, folder=made[folder], branch=branch, remote=False)
    return moved


def _note(agent: Agent, renamed: dict[str, str], profile: Profile, inexact: list[str]) -> str:
    known = [*agent.colleagues, *filter(None, [agent.parent])]
    others = "".join(f" {other.name} is now {renamed[other.name]}." for other in known)
    differ = f" These are missing, or not as they were then: {listed(inexact)}." if inexact else ""
    return (
        f"[orq] The user forked this session here. You are now {renamed[agent.name]}.{others} "
        f"You work in a copy of the files, in {profile.folder}, with the dependencies but no "
        f"other ignored file.{differ}"
    )
