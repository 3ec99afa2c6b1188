"""The agents' views as the index holds them: their version, and what to do with a bad row."""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from events.codec import UNREADABLE
from events.log import index
from events.log.reader import Reader
from events.version import VERSION
from projections.state.fold import fold
from projections.state.session import Session
from projections.views.agents import agent_view
from projections.wire.api import AgentView

_decode = msgspec.json.Decoder(AgentView).decode


class Remade(NamedTuple):
    """A row whose view could not be read, with the view that the events give."""

    busy: bool
    seq: int
    view: AgentView


def index_version(view: type = AgentView) -> str:
    """Changes with each release, and with any field of the view at any depth. Nobody bumps it."""
    shape = msgspec.json.encode(msgspec.json.schema(view), order="sorted")
    return f"{VERSION}-{sha256(shape).hexdigest()[:12]}"


def read_views(reader: Reader, project: str) -> tuple[list[AgentView], list[Remade]]:
    """Every view of a project, and those among them that had to be made again."""
    views, remade = [], []
    session = None
    for id, name, busy, seq, data in reader.indexed(project):
        view = _readable(data)
        if not view:
            if not session or session.id != id:
                session = Session(id)
                fold(session, reader.events(id, session.damaged))
            if name not in session.agents:
                continue
            view = agent_view(session, session.agents[name])
            remade.append(Remade(busy, seq, view))
        views.append(view)
    return views, remade


def is_sound(reader: Reader) -> bool:
    """Whether the daemon would use the whole index as it stands."""
    if index.version_in(reader.query(index.DEFINITIONS)) != index_version():
        return False
    return all(_readable(row[-1]) for path in reader.projects() for row in reader.indexed(path))


def _readable(data: bytes | None) -> AgentView | None:
    try:
        return _decode(data or b"")
    except UNREADABLE:
        return None
