"""Holds a session's log against its hash chain, and against the rules run again on its inputs."""

import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from events.blobs import blob_id
from events.codec import UNREADABLE, decode, encode, link
from events.kinds import Event, ModelTurn, PermissionDecided, QuestionAsked, RequestStopped
from events.log.portable import hashes_in
from events.log.reader import Reader
from events.log.schema import LogError
from orchestrator.engine.ruleset import RULESET
from orchestrator.errors import Refused
from orchestrator.rules.decide import Command, Inspected, stamped
from projections.state.fold import evolve
from projections.state.session import Session

SENSELESS = (LookupError, ValueError, TypeError)


class _Damage(Exception):
    """Something that no version of the rules explains."""


def verify(reader: Reader, id: str, outdated: list[int] | None = None) -> str:
    """The first fault, or nothing. An altered log is never blamed on the rules.

    An input that other rules answered, and that today's would answer otherwise, is no fault. Its
    `seq` is added to `outdated`.
    """
    if outdated is None:
        outdated = []
    try:
        return _altered(reader, id) or _decided_otherwise(reader, id, outdated)
    except _Damage as damage:
        return str(damage)


def _altered(reader: Reader, id: str) -> str:
    chain, checked = b"", set[str]()
    for row in reader.rows(id):
        if (chain := link(chain, row.data)) != row.chain:
            return f"Event {row.seq} breaks the session's hash chain: the log was altered."
        for hash in hashes_in(row.data) - checked:
            checked.add(hash)
            if (body := reader.body(hash)) is not None and blob_id(body) != hash:
                return f"The prompt or file version {hash} of event {row.seq} was altered."
    return ""


def _decided_otherwise(reader: Reader, id: str, outdated: list[int]) -> str:
    session = Session(id)
    for events in _commands(reader, id):
        first = events[0]
        difference = _decide_again(session, events)
        if difference and first.outside and first.ruleset != RULESET:
            outdated.append(first.seq)
        elif difference:
            return difference
    for hash in {agent.profile.prompt.body for agent in session.agents.values()}:
        if reader.body(hash) is None:
            return f"The stored prompt {hash} is missing."
    return ""


def _commands(reader: Reader, id: str) -> Iterator[list[Event]]:
    """Each input, with the events that follow from it. A fork's copied events have no input."""
    events: list[Event] = []
    for row in reader.rows(id):
        try:
            event = decode(row.data)
        except UNREADABLE as error:
            raise _Damage(f"Event {row.seq} cannot be read: {error}") from error
        if event.seq != row.seq:
            raise _Damage(f"Event {row.seq} says that it is event {event.seq}.")
        if event.outside and events:
            yield events
            events = []
        events.append(event)
    if events:
        yield events


def _decide_again(session: Session, events: list[Event]) -> str:
    """Folds all the logged events, and says where today's rules first part from them."""
    first = events[0]
    if not first.outside:
        for event in events:
            _fold(session, event)
        return ""
    decided = stamped(session, command_of(first), first.at, first.seq - 1, ruleset=first.ruleset)
    difference = ""
    for event in events:
        difference = difference or _compare(decided, event, event.seq)
        _fold(session, event)
    return difference or _compare(decided, None, events[-1].seq + 1)


def _compare(decided: Iterator[Event], logged: Event | None, seq: int) -> str:
    try:
        expected = next(decided, None)
    except (Refused, *SENSELESS) as error:
        return f"The rules refuse event {seq}: {error}"
    if isinstance(expected, RequestStopped) and isinstance(logged, RequestStopped):
        expected = replace(expected, usage=logged.usage)
    if expected == logged:
        return ""
    if logged is None:
        return f"The log stops at event {seq - 1}, where the rules go on with {_json(expected)}"
    return f"Event {seq} differs.\nlogged:  {_json(logged)}\ndecided: {_json(expected)}"


def _fold(session: Session, event: Event) -> None:
    if isinstance(event, ModelTurn) and not _answers_this_memory(session, event):
        raise _Damage(
            f"The model call that event {event.seq} answers differs from the one rebuilt."
        )
    try:
        evolve(session, event)
    except SENSELESS as error:
        raise _Damage(f"Event {event.seq} cannot follow those before it: {error!r}") from error


def _json(event: Event | None) -> str:
    return encode(event).decode()[:500]


def command_of(event: Event) -> Command:
    if isinstance(event, PermissionDecided | QuestionAsked) and event.plan is not None:
        return Inspected(event.agent, event.call, event.plan)
    return event


def _answers_this_memory(session: Session, turn: ModelTurn) -> bool:
    agent = session.agents.get(turn.agent)
    return agent is not None and (not agent.native or agent.memory.checksum == turn.sent)


def _passed(session: str, outdated: list[int]) -> str:
    if not outdated:
        return f"Session {session} is intact, and the rules decide it the same way."
    return (
        f"Session {session} is intact: its hash chain, stored files and model calls all match.\n"
        f"Another version of orq decided {len(outdated)} of its steps in a way that this one would "
        f"not, the first at event {outdated[0]}. Those were not checked against the rules; this "
        "version decides all the others the same way."
    )


def main(log: str, session: str) -> int:
    outdated: list[int] = []
    try:
        fault = verify(Reader(Path(log)), session, outdated)
    except (LogError, ValueError) as error:
        fault = str(error)
    print(fault or _passed(session, outdated))
    return 1 if fault else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
