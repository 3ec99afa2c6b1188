"""Reads the log, with or without a daemon. Every query is short, so the WAL can be recycled."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec

from events.codec import UNREADABLE, decode, readable
from events.kinds import Event
from events.log.schema import TABLES, LogError, check_format, unreadable

PAGE_ROWS = 500
PAGE_BYTES = 1_000_000  # and one row more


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
        if not path.stat().st_size:  # SQLite would take it for a new one, and delete its WAL
            raise unreadable(path, "the file is empty")
        self._turn = threading.Lock()
        try:
            self.db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise unreadable(path, error) from error
        check_format(path, self.query("PRAGMA user_version")[0][0])
        self.query(TABLES)  # a damaged file fails here, not in the middle of someone's work

    @property
    def in_use(self) -> bool:
        """Whether a query would have to wait for another thread's."""
        return self._turn.locked()

    def close(self) -> None:
        with self._turn:
            self.db.close()

    @contextmanager
    def _cursor(self, sql: str, values: Sequence[object]) -> Iterator[sqlite3.Cursor]:
        """One at a time: a query that overlapped another would see the log as that one does."""
        try:
            with self._turn, closing(self.db.execute(sql, values)) as cursor:
                yield cursor
        except sqlite3.Error as error:
            raise unreadable(self.path, error) from error

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._cursor(sql, values) as cursor:
            return cursor.fetchall()

    def page(self, where: str, values: Sequence[object], after: int) -> list[Row]:
        sql = (
            "SELECT seq, session, CAST(data AS BLOB), chain FROM events "
            f"WHERE {where} AND seq > ? ORDER BY seq LIMIT {PAGE_ROWS}"
        )
        rows, size = [], 0
        with self._cursor(sql, (*values, after)) as cursor:
            for row in starmap(Row, cursor):
                rows.append(row)
                if (size := size + len(row.data)) > PAGE_BYTES:
                    break
        return rows

    def rows(self, session: str, after: int = 0) -> Iterator[Row]:
        while page := self.page("session = ?", (session,), after):
            yield from page
            after = page[-1].seq

    def events(self, session: str, damaged: list[int]) -> Iterator[Event]:
        """The events that can be read. The `seq` of each other one is added to `damaged`."""
        for row in self.rows(session):
            try:
                yield decode(row.data)
            except UNREADABLE:
                damaged.append(row.seq)

    def latest(
        self, session: str, agent: str | None, count: int, before: int | None = None
    ) -> list[bytes]:
        """The last `count` events of a session, or of one of its agents, oldest first."""
        sql = (
            "SELECT CAST(data AS BLOB) FROM events WHERE session = ?1 "
            "AND (?2 IS NULL OR agent = ?2) AND seq < ?4 ORDER BY seq DESC LIMIT ?3"
        )
        rows = reversed(
            self.query(sql, (session, agent, count, 2**62 if before is None else before))
        )
        return [data for (data,) in rows if readable(data)]

    def chain(self, session: str) -> bytes:
        sql = "SELECT chain FROM events WHERE session = ? ORDER BY seq DESC LIMIT 1"
        return next((chain for (chain,) in self.query(sql, (session,))), None) or b""

    def last_seq(self) -> int:
        """0 for an empty log."""
        return int(self.query("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def body(self, hash: str) -> bytes | None:
        found = self.query("SELECT CAST(data AS BLOB) FROM bodies WHERE hash = ?", (hash,))
        return found[0][0] if found else None

    def sessions(self, start: str = "") -> list[str]:
        """The ids that begin with `start`."""
        sql = "SELECT DISTINCT session FROM events WHERE session >= ? AND session < ?"
        return [session for (session,) in self.query(sql, (start, start + "\U0010ffff"))]

    def newest(self, sessions: Iterable[str]) -> str:
        """The one of `sessions` that has the latest event."""
        sql = (
            "SELECT value FROM json_each(?) "
            "ORDER BY (SELECT max(seq) FROM events WHERE session = value) DESC LIMIT 1"
        )
        return str(self.query(sql, (msgspec.json.encode(list(sessions)).decode(),))[0][0])

    def indexed(self, project: str) -> list[tuple[str, str, bool, int, bytes | None]]:
        """Session, name, busy, seq and encoded view, as each agent last began or ended work."""
        sql = (
            "SELECT session, name, busy, seq, CAST(view AS BLOB) FROM agents "
            "WHERE project = ? ORDER BY rowid"
        )
        return self.query(sql, (project,))

    def unsettled(self) -> list[str]:
        """The sessions that have work outstanding, or events that the index has not seen."""
        sql = (
            "SELECT session FROM agents WHERE busy UNION SELECT session FROM events NOT INDEXED "
            "WHERE seq > (SELECT coalesce(max(seq), 0) FROM agents)"
        )
        return [session for (session,) in self.query(sql)]

    def keyed(self, project: str, key: str) -> tuple[str, int] | None:
        """The session and request that were sent with `key`."""
        sql = "SELECT session, request FROM keys WHERE project = ? AND key = ?"
        return next(iter(self.query(sql, (project, key))), None)

    def sent_by(self, sender: str) -> str | None:
        """The session that has a request with this sender's terms. It may read the whole log."""
        sql = (
            "SELECT session FROM events WHERE type = 'request_received' AND instr(data, ?) "
            "ORDER BY seq DESC LIMIT 1"
        )
        return next((id for (id,) in self.query(sql, (f'"sender":"{sender}"',))), None)

    def projects(self) -> list[str]:
        return [project for (project,) in self.query("SELECT DISTINCT project FROM agents")]
