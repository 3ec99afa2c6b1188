"""Lines: one pair, one topic, and a balance that only the user refills."""

from msgspec.structs import replace

from events.values import Line
from projections.state.names import key
from projections.state.session import LineKey, Session


def line_key(line: Line) -> LineKey:
    asker, peer = line.asker, line.peer
    return asker.session, asker.agent, peer.session, peer.agent, key(line.topic)


def record(session: Session, line: Line) -> None:
    session.lines[line_key(line)] = line


def spend(session: Session, line: Line) -> None:
    current = session.lines[line_key(line)]
    record(session, replace(current, spent=current.spent + 1))


def lines_of(session: Session, agent: str) -> list[Line]:
    return [
        line
        for line in session.lines.values()
        if not line.closed
        and any(end.session == session.id and end.agent == agent for end in (line.asker, line.peer))
    ]
