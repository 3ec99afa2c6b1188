"""Every logged change to a file, by its path, without reading the sessions."""

import sqlite3
from typing import NamedTuple

from events.home.paths import Home
from events.log.derived import Derived

# All in SQL, which runs without Python's lock: a first build slows no agent.
# A fork's copy of an event has the original's time and call, and is left out.
_ADD = """
INSERT OR IGNORE INTO changes
SELECT json_extract(value, '$.path'), json_extract(data, '$.at'),
    coalesce(json_extract(data, '$.call'), json_extract(data, '$.why')), seq, session,
    coalesce(json_extract(value, '$.before'), ''), coalesce(json_extract(value, '$.after'), '')
FROM (
    SELECT seq, session, CAST(data AS TEXT) AS data FROM log.events
    WHERE seq > ? AND seq <= ? AND type IN ('tool_returned', 'files_changed')
        AND instr(CAST(data AS TEXT), '"changes":[')
), json_each(iif(json_valid(data), data, '{}'), '$.changes')
WHERE json_extract(value, '$.kind') IS NULL AND json_extract(value, '$.secret') IS NULL
ORDER BY seq
"""
_TABLES = """
CREATE TABLE changes (
    path TEXT, at REAL, call TEXT, seq INTEGER, session TEXT, before TEXT, after TEXT,
    PRIMARY KEY (path, at, call)
) WITHOUT ROWID;
CREATE INDEX changes_by_version ON changes (after)
"""


class Changed(NamedTuple):
    path: str
    seq: int
    session: str
    before: str
    after: str


def of_path(home: Home, path: str) -> list[Changed]:
    """Newest first."""
    return _select(home, "path = ?", path)


def leading_to(home: Home, version: str) -> list[Changed]:
    return _select(home, "after = ?", version)


def _select(home: Home, where: str, value: str) -> list[Changed]:
    sql = f"SELECT path, seq, session, before, after FROM changes WHERE {where} ORDER BY seq DESC"
    return _INDEX.ask(home, lambda db: list(map(Changed._make, db.execute(sql, (value,)))))


def _add(db: sqlite3.Connection, after: int, last: int) -> None:
    db.execute(_ADD, (after, last))


_INDEX = Derived("changes", version=1, tables=_TABLES, add=_add)
