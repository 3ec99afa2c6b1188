"""The installed command, from a script: pipes on every side."""

import json
import os
import signal
import subprocess

import pytest
from harness import call, error, held, until

from cli.client.api import Client
from cli.commands.send import submit

NASTY = "a\x1b[2Jb\x1b]0;t\x07\r\x9b[/x] list[str]"
OBEYED = set("\x1b\x07\r\x9b")


def test_stdout_is_the_result_alone_and_comes_after_the_wake(orq, model):
    team = [{"nombre": name, "tarea": "look"} for name in ("Bruno", "Carla")]
    model.on("go", call("abrir", colegas=team), "waiting", "DONE")
    model.on("look", "seen")
    sending = orq.spawn("send", "Ana", "go", "--verbose", "--no-stdin")  # stdin stays open
    assert sending.wait() == 0
    assert sending.stdout.read() == "DONE\n"
    assert "    │ [Carla] ← text seen\n" in sending.stderr.read()
    tree = [line.split("  ")[0] for line in orq.run("agents").stdout.splitlines()[1:]]
    assert tree == ["Ana", "├─ Bruno", "└─ Carla"]


@pytest.mark.parametrize(
    ("reply", "flags", "status", "told"),
    [
        (call("leer", ruta="."), ["--max-turns", 1], 4, "limit"),
        (error(401, "bad key"), [], 1, "bad key"),
        (call("escribir", ruta="x", contenido="new"), [], 3, "+new"),
        ("fine", ["--check", "exit 7", "--max-turns", 1], 4, "last command exited 7: exit 7"),
        ("unused", ["--budget", -1], 2, "budget"),
        ("unused", ["--budget", "nan"], 2, "--budget should be a finite number"),
    ],
)
def test_a_request_that_is_not_done_has_its_own_exit_status(orq, model, reply, flags, status, told):
    model.on("go", reply, "end")
    done = orq.run("send", "go", *flags, status=status)
    assert done.stdout == ""
    assert told in done.stderr


def test_a_question_outlives_the_client_and_wait_ends_as_send_would(orq, model):
    model.on("go", call("escribir", ruta="x", contenido="new"), lambda r: r.results[0])
    assert orq.json("send", "Ana", "go", "--detach")["status"] == "accepted"
    assert orq.json("wait", "Ana", status=3)["status"] == "waiting"
    assert "wants to write x" in orq.run("send", "Ana", "queued behind it", status=3).stderr
    orq.run("cancel", "Ana", "--request", 2)
    [question] = orq.json("questions")
    orq.run("answer", question["id"], "no", "--why", "wrong file")
    assert "wrong file" in orq.wait({"session": question["session"], "request": 1})["text"]
    orq.run("answer", question["id"], "yes", status=1)
    assert not (orq.project / "x").exists()


def test_a_near_name_or_a_name_alone_sends_nothing(orq, model):
    model.on("", "ok")
    orq.send("hi", "Bruno")
    assert orq.json("send", "Brun", "hi", status=2)["candidates"] == ["Bruno"]
    assert "task is missing" in orq.run("send", "bruno", status=2).stderr
    assert "agent comes first" in orq.run("send", "fix it", "Bruno", status=2).stderr
    assert [(name, view["request"]) for name, view in orq.agents().items()] == [("Bruno", 1)]


def test_a_task_on_stdin_loses_its_bom_and_a_piped_result_is_exact(orq, model, tmp_path):
    model.on("año", NASTY)
    words = ("-C", orq.project, "send", "-")
    done = orq.run(*words, input="\ufeffaño".encode(), text=False, cwd=tmp_path)
    assert done.stdout.decode() == NASTY + "\n"
    assert not OBEYED & set(done.stderr.decode())
    assert [view["task"] for view in orq.agents().values()] == ["año"]


@pytest.mark.parametrize("words", [[" "], ["a", "b", "c"], ["go", "-C", "missing"], ["\udcff"]])
def test_bad_usage_gets_one_line_and_starts_no_daemon(own_orq, words):
    assert own_orq.run("send", *words, status=2).stderr.count("\n") == 1
    assert not own_orq.home.folder.exists()


def test_a_closed_stdin_is_an_empty_one(orq):
    assert "empty" in orq.run("send", "-", status=2, preexec_fn=lambda: os.close(0)).stderr


def test_a_report_says_why_work_is_held_up_and_keeps_its_order_in_one_file(orq, model):
    model.on("go", error(429, "Overloaded", retry_after=3600))
    orq.submit("go", "Ana")
    until(lambda: orq.agents()["Ana"]["state"] == "retrying")
    lines = orq.run("sessions", "Ana", stderr=subprocess.STDOUT).stdout.splitlines()
    assert "Overloaded" in lines[2] and "The whole trace" in lines[-1]


def test_control_characters_are_shown_and_never_obeyed(orq, model):
    orq.write("nasty.txt", NASTY)
    model.on("go", call("leer", ruta="nasty.txt"), call("ejecutar", comando=f"touch '{NASTY}'"))
    asked = orq.run("send", "Ana", "go", status=3, text=False, input=b"").stderr.decode()
    assert r"touch 'a\x1b[2Jb\x1b]0;t\x07\r\x9b[/x] list[str]'" in asked
    for words in (["replay", "--full"], ["replay", "--json"], ["agents"], ["sessions", "last"]):
        shown = orq.run(*words, text=False, input=b"").stdout.decode()
        assert "[/x] list[str]" in shown
        assert not OBEYED & set(asked + shown)


@pytest.mark.parametrize(
    ("sign", "status"), [(signal.SIGINT, "cancelled"), (signal.SIGHUP, "done")]
)
def test_ctrl_c_cancels_the_request_and_a_closed_terminal_does_not(orq, model, sign, status):
    model.on("go", slow := held("late"))
    words = ("send", "Ana", "go", "--verbose", "--no-stdin")
    sending = orq.spawn(*words, preexec_fn=lambda: signal.signal(sign, signal.SIG_DFL))
    until(lambda: sending.stderr.readline().startswith("request 1"))
    sending.send_signal(sign)
    assert sending.wait() != 0
    slow.release()
    assert orq.wait(orq.agents()["Ana"])["status"] == status


def test_ctrl_c_before_the_acknowledgement_cancels_the_request_too(orq, model, monkeypatch):
    model.on("go", held("late"))
    user = Client(orq.project, orq.home, orq.env)

    def interrupted(*words, **more):
        monkeypatch.undo()
        user.send(*words, **more)
        raise KeyboardInterrupt

    monkeypatch.setattr(user, "send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        submit(user, "go", "", {})
    [agent] = orq.agents().values()
    until(lambda: orq.agents()[agent["name"]]["status"] == "cancelled")
    assert len(orq.events(agent, "request_received")) == 1


def test_a_flag_that_does_not_parse_is_an_error_in_json_too(orq):
    assert "--budget" in orq.json("send", "go", "--budget", "lots", status=2)["error"]


def test_a_piped_chat_keeps_one_conversation(orq, model):
    model.on("", lambda request: f"{len(request.json['messages'])} messages")
    assert orq.run("chat", input="one\r\n \n /two\n").stdout == "1 messages\n3 messages\n"


def test_watch_streams_an_agents_request_from_its_start(orq, model):
    model.on("go", slow := held("late"))
    sent = orq.submit("go", "Ana")
    watching = orq.spawn("watch", "ana", "--json")
    first = json.loads(watching.stdout.readline())
    assert (first["seq"], first["session"]) == (sent["seq"], sent["session"])
    slow.release()
    until(lambda: json.loads(watching.stdout.readline())["type"] == "result_returned")


def test_a_sessions_report_has_what_failed_what_changed_and_the_cost(orq, model):
    team = [{"nombre": "Bruno", "tarea": "write"}, {"nombre": "Carla", "tarea": "break"}]
    model.on("go", call("abrir", colegas=team), "waiting", "all in")
    model.on("write", call("escribir", ruta="b.txt", contenido="b"), "written")
    model.on("break", error(401, "bad key"))
    sent = orq.send("go", "Ana", yes=True)
    parts = [part.split("\n", 1) for part in orq.run("sessions", "ana").stdout.split("\n\n")]
    report = dict(parts)
    assert "Carla" in report["Did not finish (1)"] and "bad key" in report["Did not finish (1)"]
    assert report["Files changed (1)"].split()[:2] == ["b.txt", "Bruno"]
    total = sum(agent["usage"]["dollars"] for agent in orq.json("cost"))
    assert total == pytest.approx(sent["usage"]["dollars"])


def test_a_line_that_the_user_opens_shows_in_both_projects_trees(orq, model):
    other = orq.other()
    asking = call("conversar", agente="Bea", proyecto=other.name, tema="ids", mensaje="Which?")
    model.on("hi", "hello")
    model.on("Which?", "UUIDs")
    model.on("ids", asking, "agreed", agent="Ana")
    orq.send("hi", "Ana")
    other.send("hi", "Bea")
    assert orq.run("talk", "Ana", f"Bea@{other.name}", "ids").stdout == "agreed\n"
    assert f"↔ Bea@{other.name} 2/4" in orq.run("agents").stdout
    assert f"↔ Ana@{orq.name} 2/4" in other.run("agents").stdout


def test_completion_offers_agent_names(orq, model):
    model.on("", "ok")
    orq.send("hi", "Bruno")
    asked = {"_ORQ_COMPLETE": "complete_bash", "COMP_WORDS": "orq wait Br", "COMP_CWORD": "2"}
    assert orq.run(env=asked).stdout.split() == ["Bruno"]


@pytest.mark.parametrize("words", [["send", "go"], ["agents"], ["replay"], ["--help"]])
def test_a_piped_client_imports_nothing_heavy(orq, model, words):
    model.on("", lambda request: "ok")
    orq.send("hi")
    orq.env.pop("COVERAGE_PROCESS_CONFIG", None)  # it has imports of its own
    lines = orq.run(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    imported = {line.rpartition("| ")[2].strip().partition(".")[0] for line in lines}
    assert "click" in imported
    assert not imported & {"anthropic", "aiohttp", "pydantic", "rich", "asyncio", "orchestrator"}
