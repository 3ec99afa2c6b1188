"""Who is free: the agent that gets a task sent to nobody by name, and the request to steer."""

from collections.abc import Reversible

from projections.state.session import Agent, Request, Session
from projections.wire.api import AgentView


def newest_free(views: Reversible[AgentView], agent_type: str) -> AgentView | None:
    """Of a project's agents, oldest first. Colleagues and those in a worktree are never chosen."""
    for view in reversed(views):
        users_own = not view.parent and not view.branch
        if users_own and view.state == "idle" and view.type == agent_type:
            return view
    return None


def is_free(session: Session, agent: Agent) -> bool:
    """Asked again of the loaded agent, since another task may have reached it meanwhile."""
    return not (agent.busy or agent.dismissed or session.damaged)


def steerable(agent: Agent) -> Request | None:
    """Words for a request that is ending, or that answers another project, must wait their turn."""
    request = agent.request
    if not request or request.stop or request.origin.line or request.compacts or request.tries:
        return None
    return request
