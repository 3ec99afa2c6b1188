"""The log's format. `events` and `bodies` are the truth; `agents` is an index of them."""

import sqlite3
from pathlib import Path

FORMAT = 1

# Large pages: a row is often half of a default page, which would waste the other half.
CREATE = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    data TEXT NOT NULL,
    chain BLOB,
    type TEXT AS (CASE WHEN json_valid(data) THEN json_extract(data, '$.type') END),
    agent TEXT AS (CASE WHEN json_valid(data) THEN json_extract(data, '$.agent') END)
);
CREATE INDEX events_by_session ON events (session);
CREATE TABLE bodies (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TRIGGER events_no_update BEFORE UPDATE ON events
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_no_delete BEFORE DELETE ON events
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER bodies_no_update BEFORE UPDATE ON bodies
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER bodies_no_delete BEFORE DELETE ON bodies
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""

CREATE_INDEX = (
    """CREATE TABLE agents (
        session TEXT, name TEXT, project TEXT, busy INTEGER, view BLOB,
        PRIMARY KEY (session, name)
    ) WITHOUT ROWID""",
    "CREATE INDEX agents_by_project ON agents (project)",
    "CREATE INDEX agents_busy ON agents (session) WHERE busy",
)


class LogError(Exception):
    """The log cannot be opened, read or written. The message is for the user."""


def unreadable(path: Path, error: sqlite3.Error) -> LogError:
    return LogError(f"The log {path} cannot be read ({error}). It was left untouched.")


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise LogError(
            f"The log {path} has format {version}, and this orq reads up to {FORMAT}. "
            "It was left untouched: upgrade orq."
        )
