"""Finding a session in a log, with no daemon. A name or an id is never guessed."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from cli.errors import USAGE, Failure
from events.home.paths import Home, project_of
from events.log.reader import Reader
from events.log.schema import LogError
from projections.state.names import key

MAX_CANDIDATES = 10


class Known(msgspec.Struct):
    """As much of an `AgentView` as finding it takes."""

    name: str
    session: str
    path: str
    updated_at: float


def known_agents(reader: Reader, project: str | None) -> list[Known]:
    """From the index, or from the events themselves when the index is gone."""
    with suppress(LogError):
        return [msgspec.json.decode(view, type=Known) for view in reader.views(project)]
    rows = reader.query(
        """SELECT agent, session, max(json_extract(data, '$.project')),
                  coalesce(max(json_extract(data, '$.at')), 0)
           FROM events WHERE agent IS NOT NULL GROUP BY session, agent"""
    )
    paths = {session: path for _, session, path, _ in rows if path}
    agents = [Known(name, session, paths.get(session, ""), at) for name, session, _, at in rows]
    return [agent for agent in agents if project in (None, agent.path)]


def find_session(reader: Reader, wanted: str, folder: str) -> str:
    """`wanted` is an id, its unique start, `last`, NAME or NAME@PROJECT."""
    ids = reader.sessions(wanted) if wanted and wanted.isascii() else []
    if wanted in ids:
        return wanted
    name, _, project = wanted.partition("@")
    agents = known_agents(reader, None if project else project_of(folder))
    if project:
        agents = [a for a in agents if project == a.path or key(project) == key(Path(a.path).name)]
    if name == "last" and agents:
        return max(agents, key=lambda agent: agent.updated_at).session
    found = [agent.session for agent in agents if key(agent.name) == key(name)] or ids
    if len(found) == 1:
        return found[0]
    if found:
        listed = found[:MAX_CANDIDATES]
        raise Failure(f"{wanted!r} fits several sessions: {', '.join(listed)}.", USAGE, listed)
    missing = "no session yet" if name == "last" else f"no session or agent {wanted!r}"
    raise Failure(f"There is {missing} here. `orq sessions --everywhere` lists all.", USAGE)


def open_session(wanted: str, folder: str) -> tuple[Reader, str]:
    """A session of the user's log or, failing that, the one in the exported file of that name."""
    try:
        reader = Reader(Home().log)
        return reader, find_session(reader, wanted, folder)
    except (Failure, LogError):
        if not os.path.isfile(path := os.path.join(folder, wanted)):
            if os.sep in wanted and "@" not in wanted:
                raise Failure(f"There is no file {wanted}.", USAGE) from None
            raise
    reader = Reader(Path(path))
    if len(ids := reader.sessions()) != 1:
        raise Failure(f"{wanted} holds {len(ids)} sessions. `orq export` writes one.", USAGE)
    return reader, ids[0]
