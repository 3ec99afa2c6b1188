"""Writes the log: one connection, one task that no caller can cancel, group commit.

Whatever is added without an `await` in between commits together. A batch that cannot be written is
kept and tried again, so nothing that follows it is ever written, started or told before it.

Handing a commit to a thread costs more than a small commit does. So one that waits for neither the
disk nor a lock runs on the event loop, and only the others go to the log's thread.
"""

import asyncio
import sqlite3
from bisect import bisect
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from events.log import index, schema
from events.log.reader import Reader

LOCKED_WAIT_SECONDS = 30
RETRY_SECONDS = 1.0
# Few sizes, since compiling a statement costs more than running it, and each is kept in memory.
STATEMENT_ROWS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 256)
MAX_QUICK_BYTES = 65_536
MAX_QUICK_COMMITS = 100  # in a row; the next may checkpoint
INSERTS = {
    "events": ("INSERT INTO events", "(?, ?, ?, ?, ?, CAST(? AS TEXT))"),
    "bodies": ("INSERT OR IGNORE INTO bodies", "(?, ?)"),
    "agents": ("INSERT OR REPLACE INTO agents", "(?, ?, ?, ?, ?, ?)"),
    "keys": ("INSERT OR IGNORE INTO keys", "(?, ?, ?, ?)"),
}
SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 16000000;
"""


class Mode(NamedTuple):
    """How a commit is made. Each field is a pragma."""

    synchronous: str
    busy_timeout: int  # milliseconds
    wal_autocheckpoint: int  # pages; 0 for never


SYNCED = Mode("FULL", LOCKED_WAIT_SECONDS * 1000, 4000)
UNSYNCED = SYNCED._replace(synchronous="NORMAL")
QUICK = Mode("NORMAL", 0, 0)


@cache
def _insert(table: str, rows: int) -> str:
    verb, row = INSERTS[table]
    return f"{verb} VALUES {', '.join([row] * rows)}"


def _create(path: Path, index_version: str) -> None:
    """A log appears whole, so one that is empty or half made is always a damaged one."""
    draft, wal = path.with_name(f"{path.name}.new"), Path(f"{path}-wal")
    if wal.exists() and wal.stat().st_size:  # the last events of a log that was moved without it
        wal.rename(f"{wal}.{wal.stat().st_mtime_ns}")
    for leftover in (*path.parent.glob(f"{draft.name}*"), wal, Path(f"{path}-shm")):
        leftover.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(f"{schema.CREATE}{index.create(index_version)}PRAGMA wal_checkpoint;")
    except sqlite3.Error as error:
        raise schema.LogError(f"The log {path} cannot be created ({error}).") from error
    draft.replace(path)


class Batch:
    def __init__(self) -> None:
        self.rows: dict[str, list[tuple[object, ...]]] = {}
        self.size = 0  # bytes, about
        self.sync = False  # to disk, not only to the operating system
        self.then: list[Callable[[], None]] = []
        self.committed = asyncio.Event()

    def add(self, table: str, *row: object) -> None:
        self.rows.setdefault(table, []).append(row)
        if isinstance(row[-1], bytes):  # only the last column can be large
            self.size += len(row[-1])

    def statements(self) -> Iterator[tuple[str, list[object]]]:
        for table, rows in self.rows.items():
            start = 0
            while start < len(rows):
                size = STATEMENT_ROWS[bisect(STATEMENT_ROWS, len(rows) - start) - 1]
                part = rows[start : start + size]
                yield _insert(table, size), [value for row in part for value in row]
                start += size


class Log:
    def __init__(self, path: Path, on_problem: Callable[[str], None]) -> None:
        self.path = path
        self.problem = ""  # why it cannot be written just now
        self.seq = 0  # the last one given out
        self._on_problem = on_problem
        self._next: Batch | None = None
        self._last: Batch | None = None
        self._writer: asyncio.Task[None] | None = None
        self._mode: Mode | None = None
        self._quick_commits = 0
        self._thread = ThreadPoolExecutor(1, "log")

    async def open(self, index_version: str) -> None:
        """An index of another version or shape is emptied, for the caller to fill."""
        schema.check_sqlite()
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._thread, self._open, index_version)

    def _open(self, index_version: str) -> None:
        if not self.path.exists():
            _create(self.path, index_version)
        Reader(self.path).close()  # refuses a newer or damaged log before anything can write to it
        self._db = sqlite3.connect(
            self.path, isolation_level=None, timeout=LOCKED_WAIT_SECONDS, check_same_thread=False
        )
        try:
            [(last,)] = self._db.execute(schema.LAST_SEQ)
            if index.version_in(self._db.execute(index.DEFINITIONS)) != index_version:
                self._db.executescript(index.create(index_version))
            self._db.executescript(SETTINGS)
        except sqlite3.Error as error:
            self._db.close()
            raise schema.unreadable(self.path, error) from error
        self.seq, self._mode = max(self.seq, last), None

    async def close(self) -> None:
        with suppress(schema.LogError):
            await self.flushed()
        if self._writer:
            self._writer.cancel()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._db.close)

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
        await asyncio.sleep(0)  # and so does the result of a quick read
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
        self._quick_commits += 1
        may_be_quick = not batch.sync and self._quick_commits <= MAX_QUICK_COMMITS
        if may_be_quick and batch.size <= MAX_QUICK_BYTES:
            with suppress(sqlite3.Error):  # the thread tries again, with patience
                self._run(batch, QUICK)
                return None
        self._quick_commits, mode = 0, SYNCED if batch.sync else UNSYNCED
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._run, batch, mode)
        except sqlite3.Error as error:
            return error
        return None

    def _run(self, batch: Batch, mode: Mode) -> None:
        db = self._db
        statements = list(batch.statements())
        if len(statements) > 1:  # one statement is a transaction already
            statements = [("BEGIN IMMEDIATE", []), *statements, ("COMMIT", [])]
        db.rollback()  # what a failed attempt left
        if mode != self._mode:
            self._mode = None
            db.executescript("".join(f"PRAGMA {k} = {v};" for k, v in mode._asdict().items()))
            self._mode = mode
        for sql, values in statements:
            db.execute(sql, values)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)
