"""Fills a real disk under a real daemon, at each kind of write.

test_log.py runs it as `full_disk.py DISK`, in a mount namespace where DISK is small.
"""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from crashing import Forked
from harness import ApiError, ModelServer, Orq, call, held, until

FREELY = {"yes": True, "sandbox": "off"}  # not every system lets namespaces nest
LARGE_BYTES = 3_000_000


@contextlib.contextmanager
def filled(disk, room=0):
    with open(disk / "filler", "wb", buffering=0) as filler:
        filler.write(bytes(shutil.disk_usage(disk).total))  # as much of it as fits
        filler.truncate(filler.tell() - room)
    try:
        yield
    finally:
        (disk / "filler").unlink()


def problem(orq):
    return orq.api("GET", "/status")["problem"]


def a_new_request_is_refused_whole(orq, model, disk):
    orq.start()
    with filled(disk), pytest.raises(ApiError, match=r"No space left.*nothing was sent"):
        orq.submit("go", "Ana")
    assert orq.agents() == {} and not any((orq.home.folder / "requests").iterdir())


def nothing_runs_until_its_turn_is_logged_even_across_a_crash(orq, model, disk):
    turn = held(["long " * 40_000, call("ejecutar", comando="echo x >> n")])
    model.on("count", turn, "done")
    sent = orq.submit("count", "Bruno", **FREELY)
    turn.reached()
    with filled(disk):
        turn.release()
        assert "disk is full" in until(lambda: problem(orq))
        orq.daemon.crash()
        assert "disk is full" in until(lambda: problem(orq))
        assert not (orq.project / "n").exists()
    until(lambda: not problem(orq))
    assert (orq.wait(sent)["text"], orq.read("n")) == ("done", "x\n")


def a_command_that_ends_meanwhile_keeps_its_status(orq, model, disk):
    line = "echo x >> m; until [ -e go ]; do sleep 0.02; done; touch over; exit 3"
    model.on("wait", call("ejecutar", comando=line), lambda request: request.results[0])
    sent = orq.submit("wait", "Carla", **FREELY)
    until(lambda: (orq.project / "m").exists() and orq.read("m"))
    with filled(disk):
        orq.write("go", "")
        until(lambda: any(orq.home.folder.glob("jobs/*/status.new")))
    until(lambda: orq.events(sent, "result_returned"))
    assert (orq.wait(sent)["text"], orq.read("m")) == ("[exit 3]", "x\n")


def what_does_not_fit_fails_cleanly_and_the_agent_goes_on(orq, model, disk):
    orq.write("large.txt", text := "start\n" + os.urandom(LARGE_BYTES // 2).hex())
    calls = [
        call("leer", ruta="large.txt", lineas=1),
        call("editar", ruta="large.txt", viejo="start", nuevo="begin"),
        call("abrir", colegas=[{"nombre": "Eva", "aislado": True}]),
        call("ejecutar", comando="touch small"),
    ]
    model.on("edit", calls, "done")
    before = {*os.listdir(orq.project), "small"}
    with filled(disk, room=LARGE_BYTES // 3):
        sent = orq.submit("edit", "Diego", **FREELY)
        until(lambda: orq.events(sent, "result_returned"))
    _, edited, opened, ran = model.asked("edit")[-1].results
    assert "No space left" in edited and opened.startswith("Error")
    assert ran == "[exit 0]" and orq.wait(sent)["files"] == ["small"]
    assert orq.read("large.txt") == text and set(os.listdir(orq.project)) == before
    assert orq.send("edit", "Diego", **FREELY)["status"] == "done"
    assert orq.read("large.txt").startswith("begin") and "Eva" in orq.agents()


def a_backup_that_does_not_fit_leaves_no_file(orq, model, disk):
    before = os.listdir(disk)
    with filled(disk):
        [line] = orq.run("backup", disk / "copy.db", status=1).stderr.splitlines()
    assert "full" in line and os.listdir(disk) == before


def main(disk):
    model = ModelServer()
    orq = Orq(Forked(disk / "own"), model, disk)
    orq.commit()
    try:
        for case in (
            a_new_request_is_refused_whole,
            nothing_runs_until_its_turn_is_logged_even_across_a_crash,
            what_does_not_fit_fails_cleanly_and_the_agent_goes_on,
            a_backup_that_does_not_fit_leaves_no_file,
            a_command_that_ends_meanwhile_keeps_its_status,
        ):
            print(case.__name__, flush=True)
            case(orq, model, disk)
    finally:
        print([request.results for request in model.requests[-3:]])
        orq.daemon.stop()
    orq.daemon.verify()
    assert orq.daemon.sql("PRAGMA integrity_check") == [("ok",)] and not model.faults


if __name__ == "__main__":
    main(Path(sys.argv[1]))
