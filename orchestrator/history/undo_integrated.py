"""An undo works in the agent's worktree. If that work was integrated, the project follows."""

import os
from typing import NamedTuple

from events.errors import Expected
from events.kinds import FilesChanged
from orchestrator.engine.engine import Engine
from orchestrator.history import integration
from orchestrator.history.scope import Scope
from projections.state.session import Session
from projections.wire.history import Left, Undone
from tools.history import merge, worktree


class Integrated(NamedTuple):
    """As things were before the undo."""

    into: str
    is_whole: bool  # an integration would bring nothing but what the undo changes
    was_undone_there: bool


def find(scope: Scope) -> Integrated | None:
    """Blocking. None unless the agent has a worktree from which work was integrated."""
    parent, past = scope.agent.parent, scope.past
    into = parent.profile.folder if parent else past.session.project
    has_worktree = worktree.exists(scope.folder) and os.path.isdir(scope.folder)
    is_whole = worktree.is_delivered(scope.folder, into) if has_worktree else None
    if is_whole is None:
        return None
    undone_at = max((event.seq for event in scope.undos().values()), default=0)
    later = (e for e in past.events if isinstance(e, FilesChanged) and e.seq > undone_at)
    return Integrated(into, is_whole, any(event.why == "integrate" for event in later))


def notes(scope: Scope, found: Integrated | None, *, redo: bool) -> list[str]:
    if not found or (redo and not found.was_undone_there):
        return []
    name = scope.agent.name
    if _follows(scope, found, redo=redo):
        return [f"{name}'s work was integrated, so this applies to the project too."]
    return [
        f"This applies only to {name}'s worktree. What was integrated stays in {found.into}, until "
        f"`orq integrate {name}` brings it this and any other new work."
    ]


async def follow(
    engine: Engine, session: Session, scope: Scope, found: Integrated | None, done: Undone
) -> None:
    if not (found and done.files):
        return
    if not _follows(scope, found, redo=done.redone):
        done.notes += notes(scope, found, redo=done.redone)
        return
    name = scope.agent.name
    try:
        # The integration itself would pass over an undone file that has changed there since.
        await worktree.plan_integration(scope.folder, found.into)
        await integration.integrate(engine, session, session.agents[name], scope.folder)
    except Expected as error:
        paths = error.paths if isinstance(error, merge.Conflict) else [f.path for f in done.files]
        done.left += (Left(path, "The project cannot follow in") for path in paths)
        done.notes.append(
            f"Only {name}'s worktree changed. In the project: {error} "
            f"`orq integrate {name}` takes the rest there."
        )
    else:
        done.notes += notes(scope, found, redo=done.redone)


def _follows(scope: Scope, found: Integrated, *, redo: bool) -> bool:
    """A parent's files are the parent's to undo."""
    return found.is_whole and not scope.agent.parent and (found.was_undone_there or not redo)
