"""Writes the log: one connection, one task that no caller can cancel, and group commit.

Whatever is added without an `await` in between commits together. A batch that cannot be written is
kept and tried again, so nothing that follows it is ever written, started or told before it.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import aiosqlite

from events.log import schema
from events.log.reader import Reader

LOCKED_WAIT_SECONDS = 30
RETRY_SECONDS = 1.0
MAX_STATEMENT_ROWS = 500
INSERTS = {
    "events": ("INSERT INTO events", "(?, ?, ?, ?, ?, CAST(? AS TEXT))"),
    "bodies": ("INSERT OR IGNORE INTO bodies", "(?, ?)"),
    "agents": ("INSERT OR REPLACE INTO agents", "(?, ?, ?, ?, ?, ?)"),
    "keys": ("INSERT OR IGNORE INTO keys", "(?, ?, ?, ?)"),
}
SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA wal_autocheckpoint = 4000;
PRAGMA journal_size_limit = 16000000;
"""


@cache
def _insert(table: str, rows: int) -> str:
    verb, row = INSERTS[table]
    return f"{verb} VALUES {', '.join([row] * rows)}"


def _create(path: Path) -> None:
    """A log appears whole, so one that is empty or half made is always a damaged one."""
    draft, wal = path.with_name(f"{path.name}.new"), Path(f"{path}-wal")
    if wal.exists() and wal.stat().st_size:  # the last events of a log that was moved without it
        wal.rename(f"{wal}.{wal.stat().st_mtime_ns}")
    for leftover in (*path.parent.glob(f"{draft.name}*"), wal, Path(f"{path}-shm")):
        leftover.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(f"{schema.CREATE}{schema.CREATE_INDEX}PRAGMA wal_checkpoint;")
    except sqlite3.Error as error:
        raise schema.LogError(f"The log {path} cannot be created ({error}).") from error
    draft.replace(path)


class Batch:
    def __init__(self) -> None:
        self.rows: dict[str, list[tuple[object, ...]]] = {}
        self.sync = False  # to disk, not only to the operating system
        self.then: list[Callable[[], None]] = []
        self.committed = asyncio.Event()

    def add(self, table: str, *row: object) -> None:
        self.rows.setdefault(table, []).append(row)

    def statements(self) -> Iterator[tuple[str, list[object]]]:
        for table, rows in self.rows.items():
            for start in range(0, len(rows), MAX_STATEMENT_ROWS):
                part = rows[start : start + MAX_STATEMENT_ROWS]
                yield _insert(table, len(part)), [value for row in part for value in row]


class Log:
    def __init__(self, path: Path, on_problem: Callable[[str], None]) -> None:
        self.path = path
        self.problem = ""  # why it cannot be written just now
        self.seq = 0  # the last one given out
        self._on_problem = on_problem
        self._next: Batch | None = None
        self._last: Batch | None = None
        self._writer: asyncio.Task[None] | None = None
        self._synchronous = True

    async def open(self) -> None:
        schema.check_sqlite()
        if not self.path.exists():
            await asyncio.to_thread(_create, self.path)
        # Refuses a newer or damaged log before anything can write to it.
        await asyncio.to_thread(lambda: Reader(self.path).close())
        self._db = await aiosqlite.connect(
            self.path, isolation_level=None, timeout=LOCKED_WAIT_SECONDS
        )
        try:
            await self._prepare()
        except sqlite3.Error as error:
            await self._db.close()
            raise schema.unreadable(self.path, error) from error

    async def _prepare(self) -> None:
        tables = {name for (name,) in await self._db.execute_fetchall(schema.TABLES)}
        [(last,)] = await self._db.execute_fetchall(schema.LAST_SEQ)
        if not {"agents", "keys"} <= tables:
            await self._db.executescript(schema.CREATE_INDEX)
        await self._db.executescript(SETTINGS)
        self.seq, self._synchronous = max(self.seq, last), True

    async def close(self) -> None:
        with suppress(schema.LogError):
            await self.flushed()
        if self._writer:
            self._writer.cancel()
        await self._db.close()

    @property
    def batch(self) -> Batch:
        """The batch that commits next."""
        if not self._next:
            self._next = self._last = Batch()
            self._writer = self._writer or asyncio.create_task(self._write())
        return self._next

    async def flushed(self) -> None:
        """Returns once all that was added so far is committed. Raises while that cannot be."""
        batch = self._last
        while batch and not batch.committed.is_set():
            if self.problem:
                raise schema.LogError(f"{self.problem} What you sent is held: do not repeat it.")
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS):
                    await batch.committed.wait()

    async def _write(self) -> None:
        await asyncio.sleep(0)  # a call's inspection joins the commit of the turn that asked for it
        while batch := self._next:
            self._next = None
            while error := await self._commit(batch):
                self._report(
                    f"The log {self.path} cannot be written ({error}). Nothing new starts; "
                    "work goes on by itself once it can be."
                )
                await asyncio.sleep(RETRY_SECONDS)
            self._report("")
            batch.committed.set()
            for callback in batch.then:
                asyncio.get_running_loop().call_soon(callback)
        self._writer = None

    async def _commit(self, batch: Batch) -> sqlite3.Error | None:
        try:
            # One trip to aiosqlite's thread. Its public methods would make one for each statement.
            await self._db._execute(self._run, self._db._conn, batch)  # type: ignore[no-untyped-call]
        except sqlite3.Error as error:
            return error
        return None

    def _run(self, db: sqlite3.Connection, batch: Batch) -> None:
        statements = list(batch.statements())
        if len(statements) > 1:  # one statement is a transaction already
            statements = [("BEGIN IMMEDIATE", []), *statements, ("COMMIT", [])]
        db.rollback()  # what a failed attempt left
        if batch.sync != self._synchronous:
            db.execute(f"PRAGMA synchronous = {'FULL' if batch.sync else 'NORMAL'}")
            self._synchronous = batch.sync
        for sql, values in statements:
            db.execute(sql, values)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)
