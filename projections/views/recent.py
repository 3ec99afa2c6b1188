"""Which agents a list shows, and which it only counts. Folding away changes nothing in the log."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from projections.wire.api import AgentView

RECENT_SECONDS = 7 * 24 * 3600
MAX_RECENT_TEAMS = 10
MIN_TEAMS = 3  # so that a project is not empty after a holiday
AT_REST = ("idle", "dismissed")


def fold_away(
    agents: Sequence[AgentView], now: float, keep: Container[str] = ()
) -> tuple[list[AgentView], list[AgentView]]:
    """One project's agents as (shown, folded), each in the order given.

    A session's agents stay together. Those with work in hand are always shown, as are the sessions
    in `keep`. Of the rest, the most recent are.
    """
    teams = defaultdict[str, list[AgentView]](list)
    for agent in agents:
        teams[agent.session].append(agent)
    updated = {id: max(agent.updated_at for agent in team) for id, team in teams.items()}
    shown = {id for id, team in teams.items() if id in keep or not all(map(_at_rest, team))}
    resting = sorted(teams.keys() - shown, key=lambda id: (-updated[id], id))
    for rank, id in enumerate(resting[:MAX_RECENT_TEAMS]):
        if rank < MIN_TEAMS or now - updated[id] < RECENT_SECONDS:
            shown.add(id)
    return (
        [agent for agent in agents if agent.session in shown],
        [agent for agent in agents if agent.session not in shown],
    )


def conversations(agents: Iterable[AgentView]) -> list[AgentView]:
    """The agents that the user opened and can write to, the one last given a task first."""
    own = [a for a in agents if not a.parent and a.type != "mcp" and a.state != "damaged"]
    return sorted(own, key=lambda agent: (agent.since, agent.opened_at), reverse=True)


def _at_rest(agent: AgentView) -> bool:
    return agent.state in AT_REST
