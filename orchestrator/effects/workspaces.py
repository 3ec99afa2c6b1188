"""Where an agent's tools run: the project's folder, a worktree of it, or a clone on a worker."""

from orchestrator.effects.local import Local
from orchestrator.engine.engine import Engine, Work
from projections.state.session import Session


def workspace(work: Work) -> Local:
    if not work.agent.profile.remote:
        return Local(work)
    from orchestrator.effects.remote import Remote

    return Remote(work)


def resume(engine: Engine, sessions: list[Session]) -> None:
    for session in sessions:
        for agent in session.agents.values():
            if agent.profile.remote and agent.request:
                from orchestrator.effects.remote import adopt

                engine.spawn(adopt(engine, session, agent))
