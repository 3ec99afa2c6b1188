"""An index in a file of its own, which catches up with the log when it is asked something.

So logging an event never waits for it. One that is missing, damaged, of another version or of
another log is made again.
"""

import fcntl
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from events.home.paths import Home
from events.log.reader import Reader
from events.log.schema import LogError

BATCH_EVENTS = 20_000  # to a commit, so that an interrupted build goes on from where it was
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

T = TypeVar("T")


@dataclass(frozen=True)
class Derived:
    """Its statements can read the log as `log.events`."""

    name: str
    version: int  # raise it when `tables` or `add` changes
    tables: str
    add: Callable[[sqlite3.Connection, int, int], None]  # the events after one seq, up to another

    def ask(
        self,
        home: Home,
        query: Callable[[sqlite3.Connection], T],
        on_backlog: Callable[[int], None] | None = None,
    ) -> T:
        """Blocking. `on_backlog` hears how many events wait, before each batch but the last."""
        Reader(home.log).close()  # refuses a missing, newer or damaged log
        home.indexes.mkdir(0o700, exist_ok=True)
        file = home.indexes / f"{self.name}.db"
        with open(file.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                try:
                    return self._ask(file, home.log, query, on_backlog)
                except sqlite3.Error as error:
                    if not (isinstance(error, _Stale) or _is_damage(error)):
                        raise
                for part in home.indexes.glob(f"{file.name}*"):
                    part.unlink()
                return self._ask(file, home.log, query, on_backlog)
            except sqlite3.Error as error:
                raise LogError(f"The index {file} cannot be used: {error}.") from error

    def _ask(
        self,
        file: Path,
        log: Path,
        query: Callable[[sqlite3.Connection], T],
        on_backlog: Callable[[int], None] | None,
    ) -> T:
        file.touch(0o600)
        with closing(sqlite3.connect(file.as_uri(), uri=True, isolation_level=None)) as db:
            db.execute("ATTACH ? AS log", (f"{log.as_uri()}?mode=ro",))
            done = self._progress(db, log)
            [(last,)] = db.execute("SELECT coalesce(max(seq), 0) FROM log.events")
            while done < last:
                if on_backlog and last - done > BATCH_EVENTS:
                    on_backlog(last - done)
                end = min(done + BATCH_EVENTS, last)
                db.execute("BEGIN")
                self.add(db, done, end)
                db.execute("UPDATE progress SET seq = ?, mark = ?", (end, _mark(db, log, end)))
                db.execute("COMMIT")
                done = end
            return query(db)

    def _progress(self, db: sqlite3.Connection, log: Path) -> int:
        [(version,)] = db.execute("PRAGMA user_version")
        if not version and not db.execute("SELECT 1 FROM main.sqlite_master").fetchall():
            db.executescript(
                f"BEGIN; {self.tables}; CREATE TABLE progress AS SELECT 0 AS seq, NULL AS mark;"
                f"PRAGMA user_version = {self.version}; COMMIT"
            )
        elif version != self.version:
            raise _Stale
        [(seq, mark)] = db.execute("SELECT seq, mark FROM progress")
        if seq and mark != _mark(db, log, seq):
            raise _Stale
        return int(seq)


class _Stale(sqlite3.Error):
    pass


def _is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in _DAMAGED or code == sqlite3.SQLITE_ERROR  # the last: a table is missing


def _mark(db: sqlite3.Connection, log: Path, seq: int) -> str:
    """Differs once another log has taken this one's place."""
    sql = "SELECT seq, hex(chain) FROM log.events WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
    return f"{log.stat().st_ino} {db.execute(sql, (seq,)).fetchall()}"
