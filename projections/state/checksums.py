"""What each model turn of a session must say that it answers."""

from collections.abc import Iterable
from contextlib import suppress

from events.kinds import Event, ModelTurn
from projections.state.fold import evolve
from projections.state.session import Session


def checksums(id: str, events: Iterable[Event]) -> dict[int, int]:
    """By the turn's `seq`, as far as the events make sense."""
    session, found = Session(id), {}
    with suppress(LookupError, ValueError, TypeError):
        for event in events:
            if isinstance(event, ModelTurn) and (agent := session.agents[event.agent]).native:
                found[event.seq] = agent.memory.checksum
            evolve(session, event)
    return found
