"""Copies of the log: one session, all of it, or all but some sessions.

Each is a log in one plain file, so `Reader` opens it anywhere. It appears whole or not at all.
"""

import json
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path, PurePath

from events.blobs import blob_id
from events.log import index, schema
from events.log.reader import Reader, Row

PART_BYTES = 4 << 20
_FILES = "CREATE TABLE files (path BLOB NOT NULL, part BLOB NOT NULL)"
# Found in the bytes, so that a damaged or newer event keeps its bodies too.
_HASH = re.compile(rb'"([0-9a-f]{40})"')


def hashes_in(event: bytes) -> set[str]:
    return {hash.decode() for hash in _HASH.findall(event)}


@contextmanager
def exporting(log: Path, session: str, target: Path) -> Iterator[Path]:
    """Gives a copy of one session, which then becomes `target`."""
    with _new_file(target) as copy:
        _copy(log, copy, "session = ?", session)
        yield copy


@contextmanager
def backing_up(log: Path, target: Path) -> Iterator[Path]:
    """Gives a copy of the log, in a scratch folder of its own. It then becomes `target`."""
    Reader(log).close()  # refuses a newer or damaged log
    with _new_file(target) as copy:
        with _connected(log, "ro") as db:
            db.execute("VACUUM INTO ?", (str(copy),))
        yield copy


def rewrite(copy: Path, rows: Iterable[Row], bodies: Mapping[str, bytes | None]) -> None:
    """Replaces these events of a copy, and replaces or removes these bodies. No old byte stays."""
    with _connected(copy) as db:
        db.executescript(index.create())  # it quotes the events
        guards = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        db.execute("BEGIN")
        for name, _ in guards:
            db.execute(f'DROP TRIGGER "{name}"')
        update = "UPDATE events SET data = CAST(? AS TEXT), chain = ? WHERE seq = ?"
        db.executemany(update, ((row.data, row.chain, row.seq) for row in rows))
        db.executemany("DELETE FROM bodies WHERE hash = ?", zip(bodies))
        others = ((blob_id(body), body) for body in bodies.values() if body)
        db.executemany("INSERT OR IGNORE INTO bodies VALUES (?, ?)", others)
        for _, definition in guards:
            db.execute(definition)
        db.execute("COMMIT")
        db.execute("VACUUM")


def attach(copy: Path, files: Iterable[tuple[str, Path | bytes]]) -> None:
    """Puts files, by relative path, in a table that readers of the log pass over."""
    with _connected(copy) as db:
        db.executescript(f"DROP TABLE IF EXISTS files; {_FILES}; BEGIN;")
        for name, content in files:
            with open(content, "rb") if isinstance(content, Path) else BytesIO(content) as file:
                part = file.read(PART_BYTES)
                while True:
                    db.execute("INSERT INTO files VALUES (?, ?)", (os.fsencode(name), part))
                    if not (part := file.read(PART_BYTES)):
                        break
        db.execute("COMMIT")


def extract(backup: Path, folder: Path) -> None:
    """Writes the attached files, if it has any, into an empty folder."""
    with _connected(backup, "ro") as db:
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise schema.unreadable(backup, "it is damaged")
        if ("files",) not in db.execute(schema.TABLES).fetchall():
            return
        for name, part in db.execute("SELECT path, part FROM files ORDER BY rowid"):
            path = PurePath(os.fsdecode(name))
            if path.is_absolute() or ".." in path.parts:
                raise schema.unreadable(backup, f"it names the file {path}")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / path, "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(part)


def install(backup: Path, log: Path) -> None:
    """Makes the backup's events the log. No daemon may run."""
    _swap_in(backup, log, [])


def forget(log: Path, sessions: list[str]) -> set[str]:
    """Swaps in a log without the sessions; no daemon may run. Returns the hashes that it names."""
    return _swap_in(log, log, sessions)


def _swap_in(source: Path, log: Path, without: list[str]) -> set[str]:
    copy = log.with_name(f"{log.name}.new")
    for leftover in log.parent.glob(f"{copy.name}*"):
        leftover.unlink()
    copy.touch(0o600)
    try:
        others = "session NOT IN (SELECT value FROM json_each(?))"
        named = _copy(source, copy, others, json.dumps(without))
        with _connected(source, "rw" if source == log else "ro") as old, _connected(copy) as new:
            # Followers resume after a `seq`, so the forgotten ones are never given out again.
            [(last,)] = old.execute(schema.LAST_SEQ)
            new.execute("INSERT INTO bodies VALUES ('last-seq', ?)", (last,))
            if source == log and old.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise schema.LogError(f"Another program is using {log}. Nothing was removed.")
        for suffix in ("-wal", "-shm"):  # they are empty now, and would not fit the new file
            Path(f"{log}{suffix}").unlink(missing_ok=True)
        _publish(copy, log)
    finally:
        copy.unlink(missing_ok=True)
    return named


def _copy(log: Path, copy: Path, where: str, session: str) -> set[str]:
    with closing(Reader(log)) as reader:  # refuses a newer or damaged log
        version = index.version_in(reader.query(index.DEFINITIONS))
    with _connected(copy) as db:
        tables = schema.CREATE + index.create(version or "")
        db.executescript(f"{tables}PRAGMA journal_mode = DELETE;")
        db.execute("ATTACH ? AS old", (f"{log.as_uri()}?mode=ro",))
        db.execute("BEGIN")
        for table in ("events",) if version is None else ("events", "agents", "keys"):
            db.execute(f"INSERT INTO {table} SELECT * FROM old.{table} WHERE {where}", (session,))
        rows = db.execute("SELECT CAST(data AS BLOB) FROM events")
        named = {hash for (data,) in rows for hash in hashes_in(data)}
        db.executemany("INSERT INTO bodies SELECT * FROM old.bodies WHERE hash = ?", zip(named))
        db.execute("COMMIT")
    return named


@contextmanager
def _connected(path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
    address = f"{path.as_uri()}?mode={mode}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        advice = "It was left untouched. `orq doctor` checks it for damage."
        raise schema.LogError(f"The log was not copied ({error}). {advice}") from error


@contextmanager
def _new_file(target: Path) -> Iterator[Path]:
    if os.path.lexists(target):
        raise FileExistsError(f"{target} already exists. Name a new file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"The folder {target.parent} cannot be written.")
    with tempfile.TemporaryDirectory(prefix=".orq-tmp-", dir=target.parent) as folder:
        (copy := Path(folder, "log").absolute()).touch(0o600)
        yield copy
        _publish(copy, target)


def _publish(copy: Path, target: Path) -> None:
    _sync(copy)
    copy.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    opened = os.open(path, os.O_RDONLY)
    try:
        os.fsync(opened)
    finally:
        os.close(opened)
