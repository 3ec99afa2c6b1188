"""Reads the log, with or without a daemon. Every query is short, so the WAL can be recycled."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from events.codec import decode
from events.kinds import Event
from events.schema import LogError, check_format, unreadable

PAGE_ROWS = 2000


class Row(msgspec.Struct, array_like=True, gc=False):
    seq: int
    session: str
    data: bytes
    chain: bytes | None


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise LogError(f"There is no log at {path} yet. `orq send` starts one.")
        try:
            self.db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise unreadable(path, error) from error
        self.format: int = self.query("PRAGMA user_version")[0][0]
        check_format(path, self.format)

    def close(self) -> None:
        self.db.close()

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self.db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise unreadable(self.path, error) from error

    def page(self, where: str, values: Sequence[object], after: int) -> list[Row]:
        sql = (
            "SELECT seq, session, CAST(data AS BLOB), chain FROM events "
            f"WHERE {where} AND seq > ? ORDER BY seq LIMIT {PAGE_ROWS}"
        )
        return [Row(*row) for row in self.query(sql, (*values, after))]

    def rows(self, session: str, after: int = 0) -> Iterator[Row]:
        while page := self.page("session = ?", (session,), after):
            yield from page
            after = page[-1].seq

    def events(self, session: str, damaged: list[int]) -> Iterator[Event]:
        """The events that can be read. The `seq` of each other one is added to `damaged`."""
        for row in self.rows(session):
            try:
                yield decode(row.data)
            except (ValueError, RecursionError):
                damaged.append(row.seq)

    def body(self, hash: str) -> bytes | None:
        found = self.query("SELECT data FROM bodies WHERE hash = ?", (hash,))
        return found[0][0] if found else None

    def sessions(self, start: str = "") -> list[str]:
        """The ids that begin with `start`."""
        sql = "SELECT DISTINCT session FROM events WHERE session >= ? AND session < ?"
        return [session for (session,) in self.query(sql, (start, start + "\U0010ffff"))]

    def views(self, project: str | None = None) -> list[bytes]:
        """Each agent's encoded `AgentView`, as of the last time it began or ended a request."""
        if project is None:
            return [view for (view,) in self.query("SELECT view FROM agents")]
        sql = "SELECT view FROM agents WHERE project = ?"
        return [view for (view,) in self.query(sql, (project,))]
