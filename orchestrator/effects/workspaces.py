"""Where an agent's tools run: the project's folder, a worktree of it, or a clone on a worker."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

from msgspec.structs import replace

from events.kinds import FolderMoved, WorkSaved
from orchestrator.effects.local import Local
from orchestrator.engine.engine import Engine, Work
from projections.state.session import Session
from tools.git.run import off_loop
from tools.history import worktree
from tools.history.names import as_text
from tools.tool import ToolError

MAX_NAMED = 100
RENEWED = (
    "[orq] Your worktree was made anew from the present files. Read a file before you edit it."
)


def workspace(work: Work) -> Local:
    if not work.agent.profile.remote:
        return Local(work)
    from orchestrator.effects.remote import Remote

    return Remote(work)


async def renew(work: Work, env: Mapping[str, str]) -> None:
    """A worktree that `orq gc` removed is made again, from its parent's files as they are now.

    Any other learns where the user's branches are.
    """
    source = work.session.project
    for agent in work.agent.chain:
        folder = agent.profile.folder
        is_gone = await off_loop(worktree.was_removed, folder)
        if is_gone and agent.profile.branch:
            await worktree.create(str(work.engine.home.folder), source, PurePath(folder).name, env)
            work.engine.submit(work.session, FolderMoved(folder, folder, agent=agent.name))
            work.engine.tell(work.session, agent.name, RENEWED)
        elif agent is work.agent and agent.profile.branch and agent.turns:
            with suppress(ToolError):  # its tools will say what is wrong with its folder
                await off_loop(worktree.refresh, folder, source, env)
        source = folder


async def with_outlook(work: Work, saved: WorkSaved) -> WorkSaved:
    """Says what integrating the work would come to now."""
    folder, parent = work.agent.profile.folder, work.agent.parent
    into = parent.profile.folder if parent else work.session.project
    try:
        found = await off_loop(worktree.outlook, folder, into, work.session.undone_at)
    except ToolError:
        return saved
    conflicts, behind, off_branch = (tuple(map(as_text, paths[:MAX_NAMED])) for paths in found)
    return replace(saved, conflicts=conflicts, behind=behind, off_branch=off_branch)


def resume(engine: Engine, sessions: list[Session]) -> None:
    for session in sessions:
        for agent in session.agents.values():
            if agent.profile.remote and agent.request:
                from orchestrator.effects.remote import adopt

                engine.spawn(adopt(engine, session, agent))
