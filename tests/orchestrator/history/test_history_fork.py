"""Forks: the same memory and files as at the event, and a life of their own."""

import shutil
from pathlib import Path

import pytest
from folders import files, sh
from harness import ApiError, call, held, until

from events.log.reader import Reader
from projections.state.fold import fold
from projections.state.session import Session


def write(path, text):
    return call("escribir", ruta=path, contenido=text)


def memories(orq, id, keep):
    reader = Reader(orq.home.log)
    session = fold(Session(id), filter(keep, reader.events(id, [])))
    reader.close()
    assert not session.damaged
    return {a.name: a.memory.messages for a in session.agents.values() if not a.subagent_of}


def test_a_fork_at_any_kind_of_event_has_the_same_memory_and_files_and_can_go_on(orq, model):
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
    for seq in {(event["type"], event["agent"]): event["seq"] for event in original[::-1]}.values():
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
    until(lambda: any(orq.home.folder.glob("history/folders/*/scan/journal")))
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


def test_a_fork_has_what_the_user_changed_between_two_requests(orq, model):
    model.on("one", [write("a", "agent"), write("gone", "1")], "done")
    model.on("two", call("leer", ruta="a"), write("a", "again"), "done")
    orq.send("one", "Ana", yes=True)
    sh(orq.project, "printf user > a; rm gone; echo k > private; chmod 600 private")
    start = files(orq.project)
    sent = orq.send("two", "Ana", yes=True)
    orq.post("/agents/undo", agent="Ana")
    for type in ("request_received", "request_started", "tool_called", "files_changed"):
        fork = orq.post("/forks", session="Ana", at=orq.events(sent, type)[-1]["seq"])
        assert files(fork["folder"]) == start, type


def test_a_fork_rebuilds_a_worktree_that_the_user_has_removed(orq, model):
    orq.write("a", "0")
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "help", "aislado": True}])
    model.on("go", opens, "waiting", "done")
    model.on("help", write("b", "1"), "helped")
    sent = orq.send("go", "Ana", yes=True)
    profile = orq.events(sent, "delegation_spawned")[0]["profile"]
    shutil.rmtree(profile["folder"])
    orq.git("branch", "-D", profile["branch"])
    fork = orq.post("/forks", session="Ana", at=orq.events(sent)[-1]["seq"])
    orq.act("integrate", "Bruno-2")
    assert {p: f[1] for p, f in files(fork["folder"]).items()} == {"a": b"0", "b": b"1"}


def test_a_fork_in_the_middle_of_a_compaction_can_go_on(orq, model):
    orq.write("big", "word " * 1500)
    model.summaries(*["S"] * 20)
    model.on("go", *[call("leer", ruta="big")] * 6, "done")
    model.on("carry on", "going on", forever=True)
    sent = orq.send("go", "Ana", model__window=8000)
    for type in ("compaction_started", "memory_compacted"):
        fork = orq.post("/forks", session="Ana", at=orq.events(sent, type)[0]["seq"])
        assert orq.send("carry on", fork["agent"])["text"] == "going on"


def test_a_fork_of_either_end_of_a_line_has_no_line_and_leaves_it_alone(orq, model):
    shop = orq.other()
    model.on("hello", "hi")
    model.on("carry on", "going on")
    model.on("which port?", reply := held("8080"))
    asks = call("conversar", agente="Luis", proyecto=shop.name, tema="API", mensaje="which port?")
    model.on("go", asks, lambda request: request.results[0])
    luis = shop.send("hello", "Luis")
    ana = orq.submit("go", "Ana")
    orq.answer("yes")
    reply.reached()
    for user, sent in ((orq, ana), (shop, luis)):
        fork = user.post("/forks", session=sent["session"], at=user.events(sent)[-1]["seq"])
        assert user.send("carry on", fork["agent"])["text"] == "going on"
        assert not user.agents()[fork["agent"]].get("lines")
    reply.release()
    assert orq.wait(ana)["text"] == "8080"


def test_a_fork_of_a_worktree_deletes_no_file_that_its_agent_only_had_git_ignore(orq, model):
    orq.write("notes", "mine")
    orq.write("old", "0")
    hides = "git rm -q --cached notes; echo notes > .gitignore; rm old"
    opens = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "hide", "aislado": True}])
    model.on("go", opens, "waiting", "done")
    model.on("hide", call("ejecutar", comando=hides), "hidden")
    sent = orq.send("go", "Ana", yes=True)
    fork = orq.post("/forks", session="Ana", at=orq.events(sent)[-1]["seq"])
    orq.act("integrate", "Bruno-2")
    assert sorted(files(fork["folder"])) == [".gitignore", "notes"]
