"""The order of events decides what a fork has, whatever the clock said."""

import time
from pathlib import Path

from harness import call

from tools.history.worktrees import record


def test_a_fork_and_a_redone_integration_go_by_events_when_the_clock_was_set_back(orq, model):
    orq.write("a", "mine\n")
    orq.commit()
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "work, Bruno", "aislado": True}])
    model.on("open Bruno", opens, "waiting", "done")
    model.on("work, Bruno", call("ejecutar", comando="echo 1 > first"), "worked")
    sent = orq.send("open Bruno", "Ana", yes=True)
    before = orq.events(sent)[-1]["seq"]
    orq.act("integrate", "Bruno")
    folder = orq.agents()["Bruno"]["folder"]

    def stamp_integration(seconds):
        known = record.read(folder)
        known.bases[-1] = time.time() + seconds, known.bases[-1][1]
        record.write(folder, known)

    stamp_integration(-3600)  # the clock was set back before it
    fork = orq.post("/forks", session="Ana", at=before)
    assert not Path(fork["folder"], "first").exists()
    orq.act("integrate", "Bruno-2")
    assert Path(fork["folder"], "first").read_text() == "1\n"

    stamp_integration(3600)  # and after it
    orq.post("/agents/undo", agent="Ana", yes=True)
    assert not (orq.project / "first").exists()
    orq.act("integrate", "Bruno")
    assert orq.read("first") == "1\n"
