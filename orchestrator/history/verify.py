"""Holds a session's log against its hash chain, and against the rules run again on its inputs."""

import sys
from pathlib import Path

from events.codec import blob_id, decode, encode, link
from events.kinds import Event, ModelTurn, PermissionDecided, QuestionAsked
from events.log.portable import hashes_in
from events.log.reader import Reader
from events.log.schema import LogError
from orchestrator.errors import Refused
from orchestrator.rules.decide import Command, Inspected, step
from projections.state.fold import evolve
from projections.state.session import Session


def verify(reader: Reader, id: str) -> str:
    """The first thing that differs, or nothing. An altered log is never blamed on the rules."""
    return _altered(reader, id) or _decided_otherwise(reader, id)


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


def _decided_otherwise(reader: Reader, id: str) -> str:
    session = Session(id)
    expected: list[Event] = []
    copied = True  # a fork begins with another session's events, under new names and with no input
    for row in reader.rows(id):
        try:
            event = decode(row.data)
            if isinstance(event, ModelTurn) and not _answers_this_memory(session, event):
                return f"The model request that event {row.seq} answers differs from the M rebuilt."
            if copied := copied and not event.outside:
                evolve(session, event)
                continue
            if not expected:
                expected = list(step(session, command_of(event), event.at, row.seq - 1))[::-1]
        except (Refused, LookupError, ValueError, TypeError) as error:
            return f"The rules now refuse event {row.seq}: {error}"
        if (decided := expected.pop() if expected else None) != event:
            logged = row.data.decode()
            return f"Event {row.seq} differs.\nlogged:  {logged:.500}\ndecided: {_json(decided)}"
    if expected:
        return f"The log ends where the rules go on with {_json(expected[-1])}"
    for hash in {agent.profile.prompt.body for agent in session.agents.values()}:
        if reader.body(hash) is None:
            return f"The stored prompt {hash} is missing."
    return ""


def _json(event: Event | None) -> str:
    return encode(event).decode()[:500]


def command_of(event: Event) -> Command:
    if isinstance(event, PermissionDecided | QuestionAsked) and event.plan is not None:
        return Inspected(event.agent, event.call, event.plan)
    return event


def _answers_this_memory(session: Session, turn: ModelTurn) -> bool:
    agent = session.agents.get(turn.agent)
    return agent is not None and (not agent.native or agent.memory.checksum == turn.sent)


def main(log: str, session: str) -> int:
    try:
        difference = verify(Reader(Path(log)), session)
    except (LogError, ValueError) as error:
        difference = str(error)
    print(difference or f"Session {session} is intact, and the rules decide it the same way.")
    return 1 if difference else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
