"""The log: it only grows, it is never made anew, and trouble with it loses no work."""

import json
import resource
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from forking import CHECKOUT
from harness import ApiError, call, held, needs, until

from events.log.reader import PAGE_BYTES, Reader
from events.log.schema import FORMAT

linux = pytest.mark.skipif(sys.platform != "linux", reason="prlimit and mount namespaces")


def problem(orq):
    return orq.api("GET", "/status")["problem"]


def append(orq, session, data):
    orq.daemon.sql("INSERT INTO events (session, data) VALUES (?, ?)", session, data)
    return orq.daemon.sql("SELECT max(seq) FROM events")[0][0]


@pytest.fixture
def used(mortal, model):
    """A log with one finished request, whose daemon has stopped."""
    model.on("hello", "hi")
    mortal.sent = mortal.send("hello", "Ana", key="first")
    mortal.daemon.stop()
    return mortal


def test_nothing_in_the_log_can_be_updated_or_deleted(used):
    for table in ("events", "bodies"):
        for statement in (f"UPDATE {table} SET data = ''", f"DELETE FROM {table}"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                used.daemon.sql(statement)


def newer(orq):
    orq.daemon.sql(f"PRAGMA user_version = {FORMAT + 1}")


def halved(orq):
    orq.home.log.write_bytes(orq.home.log.read_bytes()[: orq.home.log.stat().st_size // 2])


def emptied(orq):
    orq.home.log.write_bytes(b"")


def foreign(orq):
    orq.home.log.unlink()
    orq.daemon.sql("VACUUM")


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(newer, "upgrade orq"), (halved, "malformed"), (emptied, "empty"), (foreign, "not a log")],
)
def test_a_newer_or_damaged_log_is_refused_in_one_line_and_left_untouched(used, harm, cause):
    used.verifies = False
    harm(used)
    before = used.home.log.read_bytes()
    used.home.daemon_log.write_text("")
    used.daemon.launch()
    until(lambda: not used.daemon.alive())
    [line] = used.home.daemon_log.read_text().splitlines()
    assert line.startswith("orq: ") and cause in line and "untouched" in line
    assert used.home.log.read_bytes() == before


def test_a_log_that_was_half_made_or_moved_spoils_no_other_and_loses_nothing(mortal, model):
    model.on("hello", "hi")
    mortal.send("hello", "Ana")
    mortal.kill()
    moved = mortal.home.log.rename(mortal.project / "moved.db")  # its WAL stays
    mortal.home.log.with_name("events.db.new").write_text("cut short")
    mortal.send("hello", "Bruno")
    assert list(mortal.agents()) == ["Bruno"]
    [kept] = mortal.home.folder.glob("events.db-wal.*")
    kept.rename(f"{moved}-wal")
    with closing(Reader(moved)) as reader:
        assert reader.query("SELECT agent FROM events WHERE type = 'result_returned'") == [("Ana",)]
    modes = {file.stat().st_mode & 0o777 for file in mortal.home.folder.glob("events.db*")}
    assert modes == {0o600} and mortal.home.folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("table", ["agents", "keys"])
def test_a_dropped_index_is_rebuilt_and_open_work_goes_on(used, model, table):
    model.on("go", slow := held("done"))
    sent = used.submit("go", "Bruno")
    slow.reached()
    before = used.agents()
    used.kill()
    used.daemon.sql(f"DROP TABLE {table}")
    used.start()
    assert used.agents() == before
    assert used.submit("hello", key="first")["seq"] == used.sent["seq"]
    slow.release()
    assert used.wait(sent)["text"] == "done"


def test_a_damaged_event_harms_only_its_own_session(used, model):
    used.verifies = False
    model.on("go", slow := held("done"))
    sent, session = used.submit("go", "Bruno"), used.sent["session"]
    used.kill()
    unknown = json.dumps({"type": "from_the_future", "agent": "Ana"})
    damaged = [append(used, session, data) for data in (unknown, '{"type": "model_t', b"\xff")]
    append(used, "nameless", "{}")
    used.start()
    slow.release()
    assert used.wait(sent)["text"] == "done"
    listed = {view["agent"]: (view["state"], view["damaged"]) for view in used.get("/sessions")}
    assert listed == {"Ana": ("damaged", damaged), "Bruno": ("idle", [])}
    with pytest.raises(ApiError, match="damaged"):
        used.submit("hello", "Ana")
    assert used.send("hello")["agent"] == "Bruno"


def test_forgetting_the_session_that_has_a_damaged_page_mends_the_log(used, model):
    model.on("talk", "MARK " * 3000)
    used.send("talk", "Bruno")
    used.daemon.stop()
    data = bytearray(used.home.log.read_bytes())
    [(size,)] = used.daemon.sql("PRAGMA page_size")
    page = data.index(b"MARK " * 400) // size * size
    data[page : page + size] = b"\xff" * size
    used.home.log.write_bytes(data)
    assert used.daemon.sql("PRAGMA integrity_check") != [("ok",)]
    used.run("forget", "Bruno", "--yes")
    assert used.daemon.sql("PRAGMA integrity_check") == [("ok",)]
    assert used.daemon.sql("SELECT DISTINCT session FROM events") == [(used.sent["session"],)]


def test_an_asker_does_not_wait_for_a_peer_whose_session_is_damaged(mortal, model):
    mortal.verifies = False
    shop, reply = mortal.other(), held("never")
    asks = call("conversar", agente="Luis", proyecto=shop.name, tema="ports", mensaje="which port?")
    model.on("hello", "hi")
    model.on("which port?", reply)
    model.on("go", asks, lambda request: request.results[0])
    peer = shop.send("hello", "Luis")
    sent = mortal.submit("go", "Ana")
    mortal.answer("yes")
    reply.reached()
    mortal.kill()
    append(mortal, peer["session"], "{")
    mortal.start()
    assert "damaged" in mortal.wait(sent)["text"]


def test_requests_wait_out_another_programs_write_lock(mortal, model):
    model.on("", *[call("leer", ruta=".", desde=n) for n in range(1, 6)], "done")
    mortal.start()
    locker = sqlite3.connect(mortal.home.log, isolation_level=None)
    with ThreadPoolExecutor(16) as pool, closing(locker):
        locker.execute("BEGIN IMMEDIATE")
        sends = [pool.submit(mortal.send, "go", f"s{n}", new=True) for n in range(16)]
        until(lambda: len([*(mortal.home.folder / "requests").iterdir()]) == 16)
        assert not any(send.done() for send in sends) and model.requests == []
        locker.execute("ROLLBACK")
        assert [send.result()["text"] for send in sends] == ["done"] * 16
    assert mortal.daemon.sql("SELECT count(*) - max(seq) FROM events") == [(0,)]
    assert len(model.requests) == 16 * 6


@linux
def test_a_log_that_cannot_be_written_stops_effects_tells_the_user_and_loses_nothing(mortal, model):
    turn = held(call("escribir", ruta="x", contenido=""))
    model.on("go", turn, "done")
    model.on("later", "also done")
    mortal.start()
    sending = mortal.spawn("send", "Ana", "go", "--yes", "--no-stdin")
    turn.reached()
    limit, pid = resource.RLIMIT_FSIZE, mortal.daemon.pid
    wal = mortal.home.log.with_name("events.db-wal")
    usual = resource.prlimit(pid, limit)
    resource.prlimit(pid, limit, (wal.stat().st_size, usual[1]))
    with pytest.raises(ApiError, match="held") as refusal:
        mortal.submit("later", "Ana")
    turn.release()
    until(lambda: "cannot be written" in sending.stderr.readline())
    with pytest.raises(ApiError, match="Nothing new starts"):
        mortal.submit("never", "Bruno")
    assert refusal.value.status == 503 and list(mortal.agents()) == ["Ana"]
    assert not (mortal.project / "x").exists()
    resource.prlimit(pid, limit, usual)
    assert (sending.stdout.read(), sending.wait()) == ("done\n", 0)
    until(lambda: model.asked("later"))
    assert (mortal.project / "x").exists() and not problem(mortal)


@linux
def test_a_full_disk_loses_nothing_and_work_goes_on_when_there_is_room(tmp_path):
    needs("bwrap")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(32 << 20), "--tmpfs", tmp_path]
    script = [sys.executable, CHECKOUT / "tests/support/full_disk.py", tmp_path]
    done = subprocess.run([*small, *script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_read_sees_every_commit_before_it_although_another_thread_is_reading(used):
    reading, going_on = threading.Event(), threading.Event()

    def pausing(cursor, row):
        if not reading.is_set():
            reading.set()
            going_on.wait()
        return row

    with used.daemon.read() as reader, ThreadPoolExecutor(2) as pool:
        reader.db.row_factory = pausing
        pool.submit(reader.query, "SELECT seq FROM events")
        reading.wait()
        used.daemon.sql("INSERT INTO bodies VALUES ('new', 'body')")
        later = pool.submit(reader.body, "new")
        threading.Timer(0.1, going_on.set).start()
        assert later.result() == b"body"


def test_large_events_are_read_a_few_at_a_time(used):
    used.verifies = False
    for _ in range(5):
        append(used, "large", "x" * PAGE_BYTES)
    with used.daemon.read() as reader:
        assert len(reader.page("session = ?", ["large"], 0)) == 2
        assert len([*reader.rows("large")]) == 5


def test_listing_a_session_that_does_not_exist_does_not_make_one(orq, model):
    model.on("go", "done")
    id = orq.send("go", "Ana")["session"]
    assert list(orq.agents(session=id[:-1])) == ["Ana"]
    assert orq.get(f"/sessions/{id[:-1]}")["summary"]["session"] == id
    with pytest.raises(ApiError, match="There is no session"):
        orq.agents(session="absent")
