"""The log's format. `events` and `bodies` are the truth; `index` has the other tables."""

import sqlite3
from pathlib import Path

from events.errors import Expected

FORMAT = 1
OLDEST_SQLITE = (3, 32)  # for `iif`, and over 999 values in a statement
TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
# `orq forget` notes the last one that it saw, so that none is ever given out twice.
LAST_SEQ = """SELECT max(
    coalesce((SELECT max(seq) FROM events), 0),
    coalesce((SELECT data FROM bodies WHERE hash = 'last-seq'), 0)
)"""

# Small pages: most observations then fill overflow pages whole, and a commit writes few bytes.
CREATE = f"""
PRAGMA page_size = 2048;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    agent TEXT,
    type TEXT,
    chain BLOB,
    data TEXT NOT NULL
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


class LogError(Expected):
    """The log cannot be opened, read or written. The message is for the user."""


def unreadable(path: Path, cause: sqlite3.Error | str) -> LogError:
    return LogError(f"The log {path} cannot be read ({cause}). It was left untouched.")


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise LogError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and orq needs 3.32 or later. "
            "Install orq with another Python, as `uv tool install --managed-python` does."
        )


def check_format(path: Path, version: int) -> None:
    if version < 1:
        raise unreadable(path, "it is not a log of orq's")
    if version > FORMAT:
        raise LogError(
            f"The log {path} has format {version}, and this orq reads up to {FORMAT}. "
            "It was left untouched: upgrade orq."
        )
