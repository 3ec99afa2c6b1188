"""Forks: the same memory and files as at the event, and a life of their own."""

from pathlib import Path

import pytest
from folders import files, sh
from harness import ApiError, call, held, until

from events.reader import Reader
from projections.fold import fold
from projections.session import Session


def write(path, text):
    return call("escribir", ruta=path, contenido=text)


def memories(orq, id, keep):
    reader = Reader(orq.home.log)
    session = fold(Session(id), filter(keep, reader.events(id, [])))
    reader.close()
    assert not session.damaged
    return {a.name: a.memory.messages for a in session.agents.values() if not a.subagent_of}


def test_a_fork_at_any_event_has_the_same_memory_and_files_and_can_go_on(orq, model):
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help"}])
    model.on("go", [call("delegar", encargo="look"), opens], "waiting", "done")
    model.on("look", "seen")
    model.on("help", write("b", "1"), "helped")
    model.on("carry on", "going on", forever=True)
    sent = orq.submit("go", "Ana")
    until(orq.questions)
    orq.answer("yes")
    assert orq.wait(sent)["status"] == "done"
    original = orq.events(sent)
    written = orq.events(sent, "tool_returned", "Bruno")[0]["seq"]
    for seq in (event["seq"] for event in original):
        fork = orq.post("/forks", session="Ana", at=seq)
        then = memories(orq, sent["session"], lambda event, seq=seq: event.seq <= seq)
        now = memories(orq, fork["session"], lambda event: True)
        assert ("b" in files(fork["folder"])) == (seq >= written)
        assert {a["state"] for a in orq.agents(session=fork["session"]).values()} == {"idle"}
        assert then.keys() == fork["names"].keys()
        for old, new in fork["names"].items():
            answers = now[new][len(then[old]) :]  # to the calls that were open
            assert now[new][: len(then[old])] == then[old]
            assert len(answers) < 2 and all(b'"tool_result"' in answer for answer in answers)
            assert orq.send("carry on", new)["text"] == "going on"
    assert orq.events(sent) == original and not orq.questions()


def test_a_fork_has_the_files_of_that_moment_and_leaves_the_original_alone(orq, model):
    orq.write("mine", "then")
    model.on("go", write("a", "1"), write("a", "2"), last := held("done"))
    model.on("other way", write("c", "3"), "forked")
    sent = orq.submit("go", "Ana", yes=True, key="k")
    last.reached()
    until(lambda: any(orq.home.folder.glob("history/folders/*/scan/timeline")))
    first = orq.events(sent, "tool_returned")[0]["seq"]
    orq.post("/forks", session="Ana", at=first)  # so the first snapshot has surely ended
    sh(orq.project, "echo now > mine; touch later")
    fork = orq.json("fork", "Ana", "--at", str(first), "--as", "Eva", "--model", "other-model")
    assert {p: f[1] for p, f in files(fork["folder"]).items()} == {"mine": b"then", "a": b"1"}
    assert orq.send("other way", "Eva", yes=True)["text"] == "forked"
    assert model.asked("other way")[0].json["model"] == "other-model"
    assert "c" not in files(orq.project)
    orq.post("/agents/undo", agent="Eva", request=1)
    assert "a" not in files(fork["folder"]) and orq.read("a") == "2"
    last.release()
    assert orq.wait(sent)["text"] == "done"
    assert orq.submit("go", "Ana", key="k")["session"] == sent["session"]
    again = orq.post("/forks", session="Eva", at=orq.events(fork, "tool_returned")[0]["seq"])
    assert Path(again["folder"], "a").read_text() == "1"


def test_an_isolated_colleagues_work_can_be_integrated_in_the_fork(orq, model):
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help", "aislado": True}])
    model.on("go", opens, "waiting", "done")
    model.on("help", write("b", "1"), "helped")
    sent = orq.send("go", "Ana", yes=True)
    orq.act("integrate", "Bruno")
    fork = orq.post("/forks", session="Ana", at=orq.events(sent, "parent_woken")[0]["seq"])
    assert files(fork["folder"]) == {}
    orq.act("integrate", "Bruno-2")
    assert list(files(fork["folder"])) == ["b"]


def test_a_wrong_fork_is_refused_and_changes_nothing(orq, model):
    model.on("go", "done")
    seq = orq.send("go", "Ana")["seq"]
    for fields, cause in [
        ({"session": "Ana", "at": seq + 1000}, "has no event"),
        ({"session": "Ana", "at": -1}, "has no event"),
        ({"session": "nobody", "at": seq}, "no session nobody"),
        ({"session": "Ana", "at": seq, "name": "ana"}, "is taken"),
    ]:
        with pytest.raises(ApiError, match=cause):
            orq.post("/forks", **fields)
    assert len(orq.agents()) == 1 and "orq/" not in sh(orq.project, "git branch")
