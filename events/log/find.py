"""From what the user typed to a project or a session, with or without a daemon.

Every command resolves names here, so each has one meaning. Nothing is ever guessed.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from events.errors import Expected
from events.log import index
from events.log.reader import Reader
from events.names import LAST, key

MAX_CANDIDATES = 20
# Where an agent's name is expected, fewer digits are more likely a mistyped name than an id.
_ID_START = re.compile(r"[0-9a-f]{4,}")
_OPENED = """
SELECT agent, session, (
    SELECT iif(json_valid(data), json_extract(data, '$.project'), NULL) FROM events
    WHERE session = opening.session ORDER BY seq LIMIT 1
) FROM events AS opening NOT INDEXED
WHERE seq > ? AND type IN ('agent_opened', 'delegation_spawned') AND agent NOT LIKE '%#%'
"""


class Unresolved(Expected):
    """The name fits no one thing. `candidates` are what may be meant."""

    def __init__(self, message: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class Ambiguous(Unresolved):
    """The name fits all of `candidates`."""


class KnownAgent(NamedTuple):
    name: str
    session: str
    project: str


def agents(reader: Reader, project: str | None = None) -> list[KnownAgent]:
    """Every agent but the subagents. What the index lacks is read from the events."""
    rows, indexed = [], 0
    if index.version_in(reader.query(index.DEFINITIONS)) is not None:
        [(indexed,)] = reader.query("SELECT coalesce(max(seq), 0) FROM agents")
        sql = "SELECT name, session, project FROM agents"
        if project is None:
            rows = reader.query(sql)
        else:
            rows = reader.query(f"{sql} WHERE project = ?", (project,))
    found = map(KnownAgent._make, dict.fromkeys(rows + reader.query(_OPENED, (indexed,))))
    return [agent for agent in found if agent.project and project in (None, agent.project)]


def project(wanted: str, paths: Iterable[str]) -> str:
    """The one of `paths` that has this name, or is this path."""
    found = sorted({p for p in paths if wanted == p or key(wanted) == key(PurePath(p).name)})
    if not found:
        raise Unresolved(f"No project named {wanted} has agents.")
    if len(found) > 1:
        raise Ambiguous(f"Several projects are named {wanted}. Use {' or '.join(found)}.", found)
    return found[0]


def vanished(reader: Reader) -> list[str]:
    """The projects whose folders are gone."""
    return sorted(path for path in {a.project for a in agents(reader)} if not os.path.isdir(path))


def alike(old: str, new: str) -> bool:
    """Whether a folder may have been renamed where it is, or moved under its name."""
    return PurePath(old).parent == PurePath(new).parent or PurePath(old).name == PurePath(new).name


def moved_to(reader: Reader, here: str) -> list[str]:
    """Advice about each project that may have been moved to `here`."""
    return [relocation_advice(old) for old in vanished(reader) if alike(old, here)]


def relocation_advice(old: str) -> str:
    return (
        f"The folder {old} has agents, and is gone. If it was moved, "
        f"run `orq relocate {shlex.quote(old)}` in its new place."
    )


def session(reader: Reader, wanted: str, here: str | None) -> str:
    """`wanted` is, in this order: an id, `last`, an agent's name, or the start of an id.

    Names and `last` are those of the project `here`, or of the one named after an `@`.
    """
    name, at, other = wanted.partition("@")
    if at:
        here = project(other, {agent.project for agent in agents(reader)})
    ids = reader.sessions(name) if name and name.isascii() else []
    if wanted in ids:
        return wanted
    known = agents(reader, here) if here else []
    if here and key(name) == LAST:
        return _latest(reader, known)
    for agent in known:
        if key(agent.name) == key(name):
            return agent.session
    if at:
        ids = _starting(name, known) if name else []
    if not ids:
        message = f"There is no session {wanted}. `orq sessions --everywhere` lists all."
        advice = moved_to(reader, here) if here and not known else []
        raise Unresolved(" ".join([message, *advice]))
    return _only(name, ids)


def may_be_session(name: str) -> bool:
    """Whether a name that no agent has could stand for a session's first agent."""
    return key(name) == LAST or bool(_ID_START.fullmatch(name))


def session_in_project(reader: Reader, name: str, here: str) -> str | None:
    """For a name that `may_be_session`. None leaves it free to be a new agent's."""
    known = agents(reader, here)
    if key(name) == LAST:
        return _latest(reader, known)
    ids = _starting(name, known)
    return _only(name, ids) if ids else None


def _latest(reader: Reader, known: list[KnownAgent]) -> str:
    """By the events, since the index does not keep up with a busy agent."""
    if not known:
        raise Unresolved("There is no session yet here. `orq sessions --everywhere` lists all.")
    return reader.newest({agent.session for agent in known})


def _starting(start: str, known: list[KnownAgent]) -> list[str]:
    return sorted({agent.session for agent in known if agent.session.startswith(start)})


def _only(start: str, ids: list[str]) -> str:
    if len(ids) > 1:
        message = f"{len(ids)} sessions start with {start}. Give more of the id."
        raise Ambiguous(message, ids[:MAX_CANDIDATES])
    return ids[0]
