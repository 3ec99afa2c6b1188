"""From a name that the user typed to a project, an agent or a session. None is ever guessed."""

import asyncio
from pathlib import Path

from events.home.paths import project_of
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import BadInput, damaged
from projections.state import names
from projections.state.session import Agent, Session
from projections.wire.api import AgentView


def project_at(folder: str) -> str:
    if not (folder.startswith("/") and "\0" not in folder and Path(folder).is_dir()):
        raise BadInput(f"There is no folder {folder}.")
    return project_of(folder)


async def locate(engine: Engine, folder: str, name: str = "") -> tuple[Project, str]:
    """The project and the bare name that `NAME` or `NAME@PROJECT` means in `folder`."""
    name, at, other = name.partition("@")
    if at:
        return await engine.roster.named(other), name.strip()
    return await engine.roster.of(await asyncio.to_thread(project_at, folder)), name.strip()


async def agent_at(engine: Engine, folder: str, name: str) -> tuple[Session, Agent]:
    project, name = await locate(engine, folder, name)
    return await loaded(engine, project.find(name))


async def loaded(engine: Engine, view: AgentView) -> tuple[Session, Agent]:
    session = await engine.session(view.session)
    if view.name not in session.agents:
        raise damaged(session.id)
    return session, session.agents[view.name]


async def session_named(engine: Engine, name: str, folder: str | None) -> Session:
    return await engine.session(await session_id(engine, name, folder))


async def session_id(engine: Engine, name: str, folder: str | None) -> str:
    """By its id, its unique start, or, in a folder's project, an agent's name or `last`."""
    if name in engine.loaded:
        return name
    near: list[str] = []
    if folder:
        project, bare = await locate(engine, folder, name)
        if bare == "last" and project.agents:
            return max(project.views(), key=lambda v: v.updated_at).session
        if view := project.agents.get(names.key(bare)):
            return view.session
        near = project.near(bare)
    ids = await asyncio.to_thread(engine.reader.sessions, name)
    if len(ids) == 1:
        return ids[0]
    if ids:
        raise BadInput(f"{len(ids)} sessions start with {name}. Give more of the id.", ids[:20])
    raise BadInput(f"There is no session {name}. `orq sessions` lists them.", near)
