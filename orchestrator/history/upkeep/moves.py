"""Folders that are no longer where the log says: a moved project, or a restored state folder."""

import os
from pathlib import Path

from events.home.paths import Home
from events.kinds import FolderMoved
from events.log import find
from orchestrator.engine.engine import Engine
from orchestrator.engine.roster import Project
from orchestrator.errors import BadInput, Refused
from orchestrator.history.undoing import store_turn
from orchestrator.intake import lookup
from projections.state import names
from projections.state.session import Session
from projections.wire.history import Relocated
from tools.git.run import off_loop
from tools.history import link, worktree
from tools.history.store import Store


async def relocate(engine: Engine, here: Project, wanted: str) -> Relocated:
    old = await (engine.roster.named(wanted) if wanted else _only_vanished(engine, here))
    if old is here:
        raise BadInput(f"These agents are in {here.path} already.")
    sessions = [await engine.session(id) for id in {view.session for view in old.agents.values()}]
    sessions = [session for session in sessions if not session.damaged]
    team = [agent for session in sessions for agent in session.team]
    if busy := [agent.name for agent in team if agent.queue]:
        raise Refused(f"{busy[0]} is busy. Stop it first: `orq cancel {busy[0]}@{old.path}`.")
    if taken := [agent.name for agent in team if names.key(agent.name) in here]:
        raise Refused(
            f"Both folders have an agent named {', '.join(taken)}, so nothing was changed. Remove "
            f"one with `orq forget {taken[0]}` or `orq forget {taken[0]}@{old.path}`."
        )
    with here.promising([agent.name for agent in team]):
        async with store_turn:
            await off_loop(_move_files, engine.home, old.path, here.path)
        for session in sessions:
            _move(engine, session, old.path, here.path)
    for agent in team:
        del old.agents[names.key(agent.name)]
    return Relocated(old.path, here.path, [agent.name for agent in team])


async def follow_restore(engine: Engine) -> None:
    """Agents whose worktrees `orq restore` made anew are told where those are."""
    if not engine.home.restored.exists():
        return
    ours = str(engine.home.folder / "worktrees")
    for project in await engine.roster.all():
        for view in list(project.agents.values()):
            theirs = os.path.dirname(view.folder)
            if view.folder != view.path and theirs != ours:
                session = await engine.session(view.session)
                if not session.damaged and session.agents[view.name].profile.folder == view.folder:
                    _move(engine, session, theirs, ours)
    await engine.log.flushed()
    engine.home.restored.unlink()


async def _only_vanished(engine: Engine, here: Project) -> Project:
    gone = await lookup.vanished(engine)
    alike = [project for project in gone if find.alike(project.path, here.path)]
    if len(alike) == 1:
        return alike[0]
    if not gone:
        raise BadInput("The folder of every project with agents is still there.")
    paths = [project.path for project in alike or gone]
    raise BadInput("Name the folder that this project was in: `orq relocate OLD`.", paths)


def _move(engine: Engine, session: Session, old: str, new: str) -> None:
    before = {agent.name: agent.profile.folder for agent in session.agents.values()}
    engine.submit(session, FolderMoved(old, new, agent=session.first.name))
    engine.index(session, engine.log.seq)
    for agent in session.agents.values():
        if agent.profile.folder != before[agent.name] and not agent.subagent_of:
            engine.tell(session, agent.name, f"[orq] Your folder is now {agent.profile.folder}.")


def _move_files(home: Home, old: str, new: str) -> None:
    """A repeat finishes it. The private repository stays, since worktrees name it."""
    with link.paused(home.folder):
        Store(home.folder).follow(old, new)
    worktree.follow_project(home.folder, old, new)
    for file in home.of_project(old).glob("*"):
        target = Path(home.of_project(new), file.name)
        if file.is_file() and not target.exists():
            target.parent.mkdir(0o700, exist_ok=True)
            file.rename(target)
