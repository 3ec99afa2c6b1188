"""Commits that are made on the event loop never hold it up, and never starve the checkpoint."""

import asyncio
import sqlite3
import time
from contextlib import closing

from events.log import writer
from events.log.writer import Log


async def opened(path):
    log = Log(path, on_problem=lambda _: None)
    await log.open("1")
    return log


def test_an_unsynced_commit_waits_for_a_lock_off_the_loop(tmp_path):
    async def scenario():
        log = await opened(tmp_path / "events.db")
        with closing(sqlite3.connect(log.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            batch, began = log.batch, time.monotonic()
            batch.add("bodies", "name", b"body")
            await asyncio.sleep(0.05)
            assert time.monotonic() - began < writer.LOCKED_WAIT_SECONDS / 2
            assert not batch.committed.is_set() and not log.problem
            other.execute("COMMIT")
            await log.flushed()
            assert other.execute("SELECT count(*) FROM bodies").fetchall() == [(1,)]
        await log.close()

    asyncio.run(scenario())


def test_a_long_run_of_unsynced_commits_is_still_checkpointed(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "UNSYNCED", writer.UNSYNCED._replace(wal_autocheckpoint=10))

    async def scenario():
        log = await opened(tmp_path / "events.db")
        empty = log.path.stat().st_size
        for number in range(writer.MAX_QUICK_COMMITS + 1):
            log.batch.add("bodies", str(number), bytes(5000))
            await log.flushed()
        assert log.path.stat().st_size > empty
        await log.close()

    asyncio.run(scenario())


def test_batches_of_any_size_are_written_in_order_by_a_few_statements():
    used = set()
    for size in range(1, 600):
        batch = writer.Batch()
        for number in range(size):
            batch.add("bodies", number, number)
        statements = list(batch.statements())
        assert [value for _, values in statements for value in values[::2]] == list(range(size))
        assert all(sql.count("?") == len(values) for sql, values in statements)
        used |= {sql for sql, _ in statements}
    assert len(used) < 20
