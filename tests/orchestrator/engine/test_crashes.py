"""A killed daemon loses nothing and repeats nothing."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from crashing import benchmark
from forking import CHECKOUT
from harness import ApiError, broken, call, error, held, needs, reply_of, until

from cli.commands.admin import service
from events.home.paths import Home
from tools.history import worktree
from tools.jobs.job import jobs_in

SMALL = {"model__window": 5000, "team__tools": "on"}
WAITS = "echo 2 >> n; until [ -e go ]; do sleep 0.02; done; echo end"


def first_result(request):
    return request.results[0]


def opens(*names):
    return call("abrir", colegas=[{"nombre": name, "tarea": f"{name}'s job"} for name in names])


def states(orq):
    return {name: view["state"] for name, view in orq.agents().items()}


def lines_in(orq, path):
    return orq.read(path).split() if (orq.project / path).exists() else []


def wrappers(orq):
    """The processes that watch this daemon's commands."""
    running = [job for job in jobs_in(str(orq.home.folder)) if job.running]
    return [int(job.read("started")) for job in running]


def test_a_short_soak_finds_no_fault(tmp_path):
    needs("bwrap")
    runs, in_flight, faults = benchmark("soak").soak(tmp_path, kills=8, seed=0)
    assert not any(faults.values()), faults
    assert runs and in_flight["any request"] >= 4


def test_the_request_after_a_crash_is_the_one_that_the_crash_cut(mortal, model):
    """After two compactions, with signed thinking, and whatever changed on disk meanwhile."""
    for n in range(24):
        mortal.write(f"f{n}.txt", f"file {n} " * 200)
    reads = [[call("leer", ruta=f"f{2 * n + k}.txt") for k in (0, 1)] for n in range(12)]
    signed = [
        {"type": "thinking", "thinking": "a \n", "signature": "S1"},
        {"type": "redacted_thinking", "data": "D"},
        {"type": "thinking", "thinking": "", "signature": "S2"},
    ]
    cut = {"compact": held("done"), "think": held("done")}
    model.on("compact", *reads, cut["compact"])
    thought = reply_of(call("leer", ruta="f0.txt"), blocks=signed)
    model.on("think", broken("drop", reply_of("", thinking="unsigned")), thought, cut["think"])
    model.summaries(*(f"SUMMARY-{n}." for n in range(20)))
    sent = [mortal.submit("compact", "Ana", **SMALL), mortal.submit("think", "Bruno")]
    for reply in cut.values():
        reply.reached()
    mortal.kill()
    mortal.write("AGENTS.md", "New rules.")
    mortal.start()
    for reply in cut.values():
        reply.reached(2)
        reply.release()
    assert [mortal.wait(one)["text"] for one in sent] == ["done", "done"]
    compacted, thinking = (model.asked(task)[-2:] for task in cut)
    assert compacted[0].data == compacted[1].data and thinking[0].data == thinking[1].data
    assert len(mortal.events(sent[0], "memory_compacted")) >= 2
    assert compacted[1].data.count(b"SUMMARY-") == 1
    assert thinking[1].messages[1].blocks[:-1] == signed and b"unsigned" not in thinking[1].data


def test_a_new_interpreter_sends_the_same_prompt_and_only_appends(mortal, model):
    mortal.write("AGENTS.md", "Old rules.")
    model.on("first", call("leer", ruta="."), "done")
    model.on("second", "done")
    mortal.send("first", "Ana")
    mortal.kill()
    mortal.write("AGENTS.md", "New rules.")
    mortal.write("new.txt", "")
    mortal.run("send", "Ana", "second")  # it starts a daemon, which has another hash seed
    before, after = (request.json for request in model.requests[-2:])
    assert (after["system"], after["tools"]) == (before["system"], before["tools"])
    assert "New rules." in model.requests[-1].text
    assert model.requests[-1].usage["cache_read_input_tokens"] >= model.requests[-2].tokens
    assert all(1 <= request.data.count(b'"cache_control"') <= 4 for request in model.requests)


def test_a_parent_is_woken_once_wherever_the_crash_falls(mortal, model):
    last, turn, woken = held("Ivo says"), held("waiting"), held("done")
    model.on("waits", opens("Eva", "Ivo", "Uma"), "waiting", woken)
    model.on("is slow", opens("Noa", "Leo"), turn, "done")
    model.on("Ivo's job", last)
    for name in ("Eva", "Uma", "Noa", "Leo"):
        model.on(f"{name}'s job", f"{name} says")
    waits, slow = mortal.submit("waits", "Ana"), mortal.submit("is slow", "Bruno")
    until(lambda: [*states(mortal).values()].count("idle") == 4)
    until(lambda: states(mortal)["Ana"] == "waiting")
    turn.reached()
    mortal.daemon.crash()  # Ana lacks one result; Bruno has all, and is still in his turn
    last.release()
    turn.release()
    woken.reached()
    mortal.daemon.crash()  # Ana has been woken, and has not answered
    woken.release()
    for sent, names in ((waits, ["Eva", "Ivo", "Uma"]), (slow, ["Noa", "Leo"])):
        assert mortal.wait(sent)["text"] == "done"
        [wake] = mortal.events(sent, "parent_woken")
        assert [line[:3] for line in wake["text"].splitlines() if line.endswith(" says")] == names
        assert len(mortal.events(sent, "model_turn", sent["agent"])) == 3


def test_questions_from_any_depth_outlive_a_crash_and_are_answered_once(mortal, model):
    needs("bwrap")
    model.on("lead", opens("Eva", "Ivo"), "waiting", "done")
    model.on("Eva's job", opens("Uma"), "waiting", "ok")
    for name in ("Ivo", "Uma"):
        model.on(f"{name}'s job", call("ejecutar", comando=f"echo x >> {name}"), "ok")
    sent = mortal.submit("lead", "Ana")
    until(lambda: len(mortal.questions()) == 2)
    before = mortal.questions()
    mortal.daemon.crash()
    assert mortal.questions() == before
    asked = {("/".join(q["chain"]), q["preview"]): q for q in before}
    mortal.answer("yes", allowed := asked["Ana/Eva/Uma", "echo x >> Uma"])
    mortal.daemon.crash()
    with pytest.raises(ApiError):
        mortal.answer("yes", allowed)
    mortal.answer("no", asked["Ana/Ivo", "echo x >> Ivo"])
    assert mortal.wait(sent)["status"] == "done"
    assert (lines_in(mortal, "Uma"), lines_in(mortal, "Ivo")) == (["x"], [])


def test_a_held_message_and_a_spent_balance_outlive_a_crash(mortal, model):
    shop, reply = mortal.other(), held("8080")
    asks = call("conversar", agente="Luis", proyecto=shop.name, tema="ports", mensaje="which port?")
    model.on("hello", "hello")
    model.on("which port?", reply)
    model.on("go", asks, again := held(asks), first_result)
    shop.send("hello", "Luis")
    sent = mortal.submit("go", "Ana", lines__balance=2)
    mortal.wait(sent)
    mortal.daemon.crash()
    assert model.asked("which port?") == []
    mortal.answer("yes")
    reply.reached()
    mortal.daemon.crash()
    reply.release()
    again.reached()
    mortal.daemon.crash()
    again.release()
    assert "`falta`" in mortal.wait(sent)["text"]
    for user, name in ((mortal, "Ana"), (shop, "Luis")):
        assert [(line["spent"], line["granted"]) for line in user.agents()[name]["lines"]] == [
            (2, 2)
        ]
    assert len(shop.events(shop.agents()["Luis"], "request_received")) == 2


def test_a_pause_outlives_a_crash_and_its_colleagues_go_on_where_they_were(mortal, model):
    model.on("lead", opens("Eva", "Ivo"), "waiting", "done")
    limits = {name: held(error(429, retry_after=3)) for name in ("Eva", "Ivo")}
    for name, limit in limits.items():
        model.on(f"{name}'s job", call("escribir", ruta=name, contenido=""), limit, "ok")
    sent = mortal.submit("lead", "Ana", yes=True)
    until(lambda: states(mortal)["Ana"] == "waiting")
    for limit in limits.values():
        limit.reached()
    for limit in limits.values():
        limit.release()
    until(lambda: len(mortal.events(sent, "model_failed")) >= 2)
    mortal.daemon.crash()
    assert mortal.wait(sent)["text"] == "done"
    for name, limit in limits.items():
        assert model.asked(f"{name}'s job")[-1].at >= limit.arrivals[0] + 3
        assert len(mortal.events(sent, "tool_called", name)) == 1
    [wake] = mortal.events(sent, "parent_woken")
    assert "Eva: done" in wake["text"] and "Ivo: done" in wake["text"]


def test_a_long_pause_is_still_shown_and_can_be_cancelled_after_a_crash(mortal, model):
    model.on("go", error(429, retry_after=3600), "never")
    sent = mortal.submit("go", "Ana")
    retry_at = until(lambda: mortal.agents()["Ana"]["retry_at"])
    mortal.daemon.crash()
    assert (states(mortal)["Ana"], mortal.agents()["Ana"]["retry_at"]) == ("retrying", retry_at)
    mortal.act("cancel", "Ana")
    mortal.daemon.crash()
    assert (mortal.wait(sent)["status"], len(model.requests)) == ("cancelled", 1)


def test_a_request_keeps_its_key_queue_and_environment_across_a_crash(mortal, model):
    needs("bwrap")
    model.on("first", slow := held("one"))
    model.on("second", call("ejecutar", comando="echo $COLOUR"), first_result)
    mortal.env["COLOUR"] = "teal"
    mortal.submit("first", "Ana")
    sent = mortal.submit("second", "Ana", key="nightly", yes=True)
    mortal.daemon.crash()
    assert mortal.submit("second", key="nightly")["seq"] == sent["seq"]
    slow.release()
    assert mortal.wait(sent)["text"] == "teal\n[exit 0]"
    assert model.key in str(model.requests[-1].headers)
    until(lambda: not any((mortal.home.folder / "requests").iterdir()))


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("kill", "end\n[exit 0]"),
        ("restart", "end\n[exit 0]"),
        ("stop", "the daemon's stop ended it"),
        ("reboot", "outcome unknown"),
    ],
)
def test_a_running_command_is_never_run_again(mortal, model, ending, told):
    needs("bwrap")
    commands = [call("ejecutar", comando=line) for line in ("echo 1 >> n", WAITS)]
    model.on("go", commands, lambda request: request.results[1])
    sent = mortal.submit("go", "Ana", yes=True)
    until(lambda: lines_in(mortal, "n") == ["1", "2"])
    if ending in ("restart", "stop"):
        mortal.run("daemon", ending)
    else:
        mortal.kill()
    for pid in wrappers(mortal) if ending == "reboot" else ():
        os.kill(pid, signal.SIGKILL)
    assert ending == "reboot" or bool(wrappers(mortal)) == (ending != "stop")
    mortal.start()
    mortal.write("go", "")
    assert told in mortal.wait(sent)["text"] and lines_in(mortal, "n") == ["1", "2"]


def test_a_time_limit_ends_a_stubborn_command_while_no_daemon_runs(mortal, model):
    needs("bwrap")
    line = "trap '' TERM; echo started; while :; do echo x >> n; sleep 0.01; done"
    model.on("go", call("ejecutar", comando=line, segundos=2), first_result)
    sent = mortal.submit("go", "Ana", yes=True)
    until(lambda: lines_in(mortal, "n"))
    mortal.kill()
    until(lambda: not wrappers(mortal))
    written = mortal.read("n")
    mortal.start()
    assert mortal.wait(sent)["text"].startswith("started\n[timeout")
    assert mortal.read("n") == written


def test_a_command_cannot_answer_its_own_question_through_the_daemon(mortal, model):
    """The user's own CLI, with the state's place spelled out, and even with the network."""
    needs("bwrap")
    model.on("write", call("escribir", ruta="x", contenido=""), "done")
    [question] = mortal.send("write", "Ana")["questions"]
    orq = f"ORQ_HOME={mortal.home.folder} {Path(sys.executable).with_name('orq')}"
    line = f"{orq} daemon status --json; {orq} answer {question['id']} yes"
    model.on("try", call("ejecutar", comando=line, red=True), first_result)
    seen = {"writable": [str(CHECKOUT)], "readable": [sys.base_prefix]}  # wherever these lie
    tried = mortal.send("try", "Bruno", yes=True, allow=["red"], **seen)
    assert '"running":false' in tried["text"].replace(" ", "") and tried["commands"][0]["exit"]
    assert mortal.questions() == [question]


def test_the_service_writes_the_daemons_own_log_and_outlives_a_commands_lack_of_memory(tmp_path):
    unit = service.systemd("orq", Home(tmp_path / "100% mine"))[1].decode().splitlines()
    log = f"StandardOutput=append:{tmp_path}/100%% mine/daemon.log"
    assert {log, "OOMPolicy=continue"} <= set(unit)


def test_an_integration_cut_while_it_writes_leaves_no_draft_in_the_project(mortal):
    mortal.home.create()
    own = asyncio.run(worktree.create(str(mortal.home.folder), str(mortal.project), "Eva", {}))
    Path(own.folder, "new.txt").write_text("new")
    dies = (
        "import os, shutil, sys; from tools.history.worktrees.deliver import _integrate\n"
        "shutil.copyfileobj = lambda *files: os._exit(9)\n"
        "_integrate(*sys.argv[1:], 0, False, {})"
    )
    words = own.folder, str(mortal.project), "job"
    assert subprocess.run([sys.executable, "-c", dies, *words]).returncode == 9
    asyncio.run(worktree.integrate(*words))
    assert sorted(os.listdir(mortal.project)) == [".git", "new.txt"]


def test_a_waiting_question_is_announced_again(mortal, model):
    orq, heard = mortal, mortal.project.parent / "heard"
    model.on("go", call("escribir", ruta="x", contenido="x"), "done")
    orq.submit("go", notify=f"echo $ORQ_NOTIFY_EVENT >> {heard}")
    until(lambda: lines_in(orq, "../heard") == ["question"])
    orq.kill()
    orq.start()
    until(lambda: lines_in(orq, "../heard") == ["question", "question"])


def test_a_result_that_a_crash_left_unannounced_is_announced(mortal, model):
    orq, heard = mortal, mortal.project.parent / "heard"
    model.on("go", last := held("finished"))
    orq.submit("go", notify=f"echo $ORQ_NOTIFY_TEXT >> {heard}")
    last.reached()
    [sender] = (orq.home.folder / "requests").iterdir()
    kept = sender.read_bytes()
    last.release()
    until(lambda: lines_in(orq, "../heard") == ["finished"] and not sender.exists())
    orq.kill()
    for name in (sender.name, "never-logged"):
        sender.with_name(name).write_bytes(kept)  # as a crash just after the result leaves it
    orq.start()
    until(lambda: lines_in(orq, "../heard") == ["finished", "finished"])
    until(lambda: not os.listdir(sender.parent))
