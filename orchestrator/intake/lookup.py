"""From a name that the user typed to a project, an agent or a session. None is ever guessed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from events.home.paths import project_of
from events.log import find
from events.names import key
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import Unknown, damaged
from projections.state.session import Agent, Session
from projections.wire.api import AgentView

T = TypeVar("T")


def project_at(folder: str) -> str:
    if not (folder.startswith("/") and "\0" not in folder and Path(folder).is_dir()):
        raise Unknown(f"There is no folder {folder}.")
    return project_of(folder)


async def locate(engine: Engine, folder: str, name: str = "") -> tuple[Project, str]:
    """The project and the bare name that `NAME` or `NAME@PROJECT` means in `folder`.

    `last`, or the id of one of the project's sessions, stands for that session's first agent.
    """
    project, name, _ = await locate_and_read(engine, folder, name, lambda _: None)
    return project, name


async def locate_and_read(
    engine: Engine, folder: str, name: str, read: Callable[[str], T]
) -> tuple[Project, str, T]:
    """Also gives `read(the project's path)`, which may block: one trip to a thread serves both."""
    name, at, other = name.partition("@")
    named = await engine.roster.named(other) if at else None

    def look() -> tuple[str, T]:
        path = named.path if named else project_at(folder)
        return path, read(path)

    path, found = await asyncio.to_thread(look)
    project = await engine.roster.of(path)
    return project, await _bare_name(engine, project, name.strip()), found


async def _bare_name(engine: Engine, project: Project, name: str) -> str:
    if name in project or not find.may_be_session(name):
        return name
    await engine.log.flushed()
    id = await asyncio.to_thread(find.session_in_project, engine.reader, name, project.path)
    first = (v.name for v in project.agents.values() if v.session == id and not v.parent)
    return next(first, name)


async def agent_at(engine: Engine, folder: str, name: str) -> tuple[Session, Agent]:
    project, name = await locate(engine, folder, name)
    try:
        return await loaded(engine, project.find(name))
    except Unknown as error:
        raise Unknown(
            f"{error}{await moved_hint(engine, project, name)}", error.candidates
        ) from None


async def vanished(engine: Engine) -> list[Project]:
    """The projects that have agents, and whose folders are gone."""
    paths = await asyncio.to_thread(find.vanished, engine.reader)
    projects = [await engine.roster.of(path) for path in paths]
    return [project for project in projects if project.agents]


async def moved_hint(engine: Engine, here: Project, name: str) -> str:
    """For a name that this project lacks: a sentence to add, if it may have been moved here."""
    for project in await vanished(engine):
        if key(name) in project and (not here.agents or find.alike(project.path, here.path)):
            return f" {find.relocation_advice(project.path)}"
    return ""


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
    here = await asyncio.to_thread(project_at, folder) if folder else None
    await engine.log.flushed()
    try:
        return await asyncio.to_thread(find.session, engine.reader, name, here)
    except find.Unresolved as error:
        if here and not error.candidates:
            error.candidates = (await engine.roster.of(here)).near(name)
        raise
