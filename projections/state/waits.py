"""Who may come to wait on whom, across sessions. A line's message must never close a circle."""

from collections.abc import Mapping

from events.values import Peer
from projections.state.session import Session


def would_circle(sessions: Mapping[str, Session], asker: Peer, peer: Peer) -> bool:
    """A busy agent counts as waiting on all its colleagues, since it can task them at any time."""
    pending, seen = [(peer.session, peer.agent)], set()
    while pending:
        if (place := pending.pop()) == (asker.session, asker.agent):
            return True
        session = sessions.get(place[0])
        if place in seen or not session:
            continue
        seen.add(place)
        agent = session.agents[place[1]]
        if any(not request.line for request in agent.queue):
            pending += [(session.id, colleague.name) for colleague in agent.colleagues]
        for call in agent.calls.values():
            if call.stage == "running" and call.plan.line:
                pending.append((call.plan.line.peer.session, call.plan.line.peer.agent))
    return False
