"""Takes back what a rule had folded before it raised. Only a bug leads here, so it may be slow."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from msgspec import Struct

from events.codec import decode
from events.log.reader import Reader
from events.log.writer import Batch
from projections.state.fold import fold
from projections.state.session import Session


def roll_back(session: Session, reader: Reader, unwritten: Iterable[Batch]) -> None:
    """Makes the session what the log says, with the batches that are still on their way to it."""
    logged = Session(session.id, chain=session.chain)
    events = {event.seq: event for event in reader.events(session.id, logged.damaged)}
    for batch in unwritten:
        for row in batch.rows.get("events", []):
            _, owner, *_, data = row
            if owner == session.id and isinstance(data, bytes):
                event = decode(data)
                events[event.seq] = event  # the batch may have committed meanwhile
    restore(session, fold(logged, events.values()))


def restore(live: Session, logged: Session) -> None:
    """In place, because running effects and waiting clients hold its agents, requests and calls."""
    pairs: list[tuple[Struct, Struct]] = [(live, logged)]
    pairs += [(live.requests[number], request) for number, request in logged.requests.items()]
    for name, agent in logged.agents.items():
        pairs.append((live.agents[name], agent))
        calls = live.agents[name].calls
        pairs += [(calls[call.id], call) for call in agent.calls.values() if call.id in calls]
    # With this memo, `deepcopy` turns each reference to a logged object into one to its live twin.
    twins: dict[int, Any] = {id(source): target for target, source in pairs}
    for target, source in pairs:
        for field in source.__struct_fields__:
            setattr(target, field, deepcopy(getattr(source, field), twins))
