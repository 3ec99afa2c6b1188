"""A request from receipt to result: turns, limits, the pipeline, queueing and `--check`."""

import json
import os
import re
import stat

import pytest
from harness import ApiError, call, held, needs, once, reply_of, until


def reading(request):
    """A different call on each turn, so that only the limit under test stops it."""
    return call("leer", ruta=f"f{request.turn}.txt")


def kinds(orq, sent):
    return [event["type"] for event in orq.events(sent)]


def test_a_request_runs_until_a_turn_asks_for_no_tool(orq, model):
    orq.write("a.txt", "hello")
    model.on("go", call("leer", ruta="a.txt"), lambda request: f"it says {request.results[0]}")
    assert orq.run("send", "Ana", "go").stdout == "it says hello\n"
    assert kinds(orq, orq.agents()["Ana"]) == [
        *("agent_opened", "request_received", "request_started", "model_turn"),
        *("permission_decided", "tool_called", "tool_returned", "model_turn", "result_returned"),
    ]


@pytest.mark.parametrize(
    ("limit", "turns", "named"),
    [
        ({"max_turns": 3}, 3, "--max-turns"),
        ({"max_tokens": 2500}, 3, "--max-tokens"),
        ({"budget": 0.003}, 2, "--budget"),
    ],
)
def test_a_limit_stops_the_request_and_the_next_goes_on_from_there(orq, model, limit, turns, named):
    usage = {"input_tokens": 1000, "output_tokens": 0}
    usage |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    model.on("go", lambda request: reply_of(reading(request), usage=usage))
    model.on("carry on", "ok")
    result = orq.send("go", "Ana", **limit)
    assert (result["status"], len(model.asked("go"))) == ("limit", turns)
    assert named in result["text"]
    assert orq.send("carry on", "Ana")["text"] == "ok"
    assert len(model.requests[-1].json["messages"]) == 2 * turns + 2


def test_the_time_limit_stops_a_turn_in_flight(orq, model):
    model.on("go", held("never"))
    result = orq.send("go", timeout=0.2)
    assert result["status"] == "limit" and "--timeout" in result["text"]


def test_a_model_with_no_known_price_gets_a_token_limit(orq, model):
    model.on("go", lambda request: reply_of(reading(request), usage={"output_tokens": 10**7}))
    result = orq.send("go", model__name="home-made", model__window=50_000)
    assert result["status"] == "limit" and "--max-tokens" in result["text"]


def test_the_same_call_and_result_warns_at_three_and_stops_at_six(orq, model):
    model.on("go", call("leer", ruta="missing"), forever=True)
    assert orq.send("go")["status"] == "limit"
    assert ["three times" in r.text for r in model.requests] == [n == 3 for n in range(6)]


def test_the_same_call_with_a_changing_result_is_never_stopped(orq, model):
    def poll(request):
        orq.write("counter", str(request.turn))
        return call("leer", ruta="counter") if request.turn < 10 else "done"

    model.on("go", poll)
    assert orq.send("go")["status"] == "done"


def test_an_empty_or_cut_off_reply_is_never_a_result(orq, model):
    write = call("escribir", ruta="x", contenido="x")
    bad = [once([]), once(write, stop="max_tokens"), once("half an ans", stop="max_tokens")]
    model.on("twice", *bad[:2], "whole")
    model.on("thrice", *bad, "whole")
    assert orq.send("twice", yes=True)["text"] == "whole"
    result = orq.send("thrice", new=True, yes=True)
    assert result["status"] == "failed" and "No answer" in result["text"]
    assert not (orq.project / "x").exists()


@pytest.mark.parametrize(("stop", "said"), [("refusal", "refused"), ("novel", "'novel'")])
def test_a_refusal_or_an_unknown_stop_fails_the_request_and_stays_out_of_m(orq, model, stop, said):
    model.on("go", once("partial", stop=stop))
    model.on("again", "ok")
    result = orq.send("go", "Ana")
    assert result["status"] == "failed" and said in result["text"]
    orq.send("again", "Ana")
    assert b"partial" not in model.requests[-1].data


def test_a_paused_turn_is_sent_back_as_it_is(orq, model):
    model.on("go", reply_of("so far", stop="pause_turn"), "the rest")
    model.strict, admit, bodies = False, model.admit, []  # it takes this for a prefill
    model.admit = lambda data, *rest: bodies.append(json.loads(data)) or admit(data, *rest)
    orq.send("go")
    paused = {"role": "assistant", "content": [{"type": "text", "text": "so far"}]}
    assert bodies[1]["messages"] == [*bodies[0]["messages"], paused]


def test_each_step_of_the_pipeline_names_itself_and_the_loop_goes_on(orq, model):
    calls = [
        call("volar", a="b"),
        call("leer", colour="a.txt"),
        call("leer", ruta="../outside"),
        call("escribir", ruta="x", contenido="x"),
        call("leer", ruta="missing"),
    ]
    model.on("go", calls, "done")
    assert orq.send("go", deny=["change"])["text"] == "done"
    steps = [re.match(r"Error \((\w+)\)", result)[1] for result in model.requests[-1].results]
    assert steps == ["schema", "schema", "sandbox", "permission", "function"]


def test_a_change_asks_and_each_decision_says_what_made_it(orq, model):
    orq.write("a.txt", "a")
    writes = [call("escribir", ruta=f"{d}/x", contenido="x") for d in ("src", "yes", "no")]
    model.on("go", [call("leer", ruta="a.txt"), *writes], "done")
    sent = orq.submit("go", allow=["escribir(src/**)"])
    [question] = orq.wait(sent)["questions"]
    assert "+x" in question["preview"] and not (orq.project / "yes").exists()
    orq.answer("yes", question)
    with pytest.raises(ApiError, match="no longer open"):
        orq.answer("yes", question)
    orq.answer("no", why="not that folder")
    assert orq.wait(sent)["status"] == "done"
    assert [(e["allowed"], e["by"]) for e in orq.events(sent, "permission_decided")] == [
        (True, "read"),
        (True, "rule escribir(src/**)"),
        (True, "the user"),
        (False, "the user"),
    ]
    assert "not that folder" in model.requests[-1].results[3]
    assert sorted(path.parent.name for path in orq.project.glob("*/x")) == ["src", "yes"]


def test_always_saves_the_rule_for_this_project_outside_the_repository(orq, model):
    model.on(
        "go",
        lambda r: call("escribir", ruta=f"src/{r.agent}", contenido="x") if not r.turn else "ok",
    )
    waiting = [orq.submit("go", name, new=True) for name in ("Ana", "Bruno")]
    until(lambda: len(orq.questions()) == 2)
    orq.answer("always")
    assert [orq.wait(sent)["status"] for sent in waiting] == ["done", "done"]
    assert orq.send("go", "Carla")["status"] == "done"
    assert orq.git("status", "--porcelain") == "?? src/\n"
    assert orq.other().send("go")["status"] == "waiting"


def test_neighbouring_reads_run_at_once_and_observations_keep_the_order_asked(orq, model):
    slow, fast = held("slow"), held("fast")
    write = call("escribir", ruta="x", contenido="written")
    asks = [call("delegar", encargo="first"), call("delegar", encargo="second")]
    model.on("go", [*asks, write, call("leer", ruta="x")], "done")
    model.on("first", slow)
    model.on("second", fast)
    sent = orq.submit("go", yes=True)
    slow.reached()
    fast.release()
    until(lambda: orq.events(sent, "tool_returned"))
    assert not (orq.project / "x").exists()
    slow.release()
    orq.wait(sent)
    first, second, _, read = model.asked("go")[-1].results
    assert (first, second, read) == ("slow", "fast", "written")


def test_m_starts_with_the_project_file_and_a_change_to_it_is_appended(orq, model):
    orq.write("CLAUDE.md", "OLD RULES")
    model.on("", "ok", forever=True)
    orq.send("one", "Ana")
    orq.send("two", "Ana")
    orq.write("AGENTS.md", "NEW RULES")
    orq.send("three", "Ana")
    orq.act("clear", "Ana")
    orq.send("four", "Ana")
    one, two, three, four = model.requests
    assert "OLD RULES" in one.system and one.system == two.system == three.system
    assert two.text == "two" and "NEW RULES" in three.text
    assert len(three.json["messages"]) == 5
    assert "NEW RULES" in four.system and len(four.json["messages"]) == 1


def test_requests_queue_in_order(orq, model):
    slow = held("first")
    model.on("one", slow)
    model.on("two", "second")
    model.on("three", "third")
    sent = [orq.submit(text, "Ana") for text in ("one", "two", "three")]
    slow.reached()
    assert orq.agents()["Ana"]["queued"] == 2 and len(model.requests) == 1
    slow.release()
    assert [orq.wait(each)["text"] for each in sent] == ["first", "second", "third"]
    assert [request.task for request in model.requests] == ["one", "two", "three"]


def test_steering_joins_the_running_request_even_during_its_last_turn(orq, model):
    slow = held("too early")
    model.on("go", slow, lambda request: f"heard {request.text}")
    sent = orq.submit("go", "Ana")
    slow.reached()
    for _ in range(2):
        assert orq.submit("use tabs", "Ana", steer=True, key="k")["request"] == sent["request"]
    slow.release()
    assert orq.wait(sent)["text"] == "heard use tabs"


def test_a_cancelled_task_is_marked_as_over_and_its_steering_is_kept(orq, model):
    slow = held("never")
    model.on("delete it all", slow)
    model.on("what is 2+2", "4")
    orq.submit("delete it all", "Ana")
    slow.reached()
    orq.submit("never touch db/", "Ana", steer=True)
    orq.act("cancel", "Ana")
    orq.send("what is 2+2", "Ana")
    steer, note, task = model.requests[-1].messages[-1].texts
    assert (steer, task) == ("never touch db/", "what is 2+2") and "cancelled" in note


def test_wait_follows_the_latest_request_even_while_it_is_queued(orq, model):
    slow = held("first")
    model.on("one", slow)
    model.on("two", "second")
    orq.submit("one", "Ana")
    orq.submit("two", "Ana")
    waiting = orq.spawn("wait", "Ana")
    assert "is queued" in waiting.stderr.readline()
    slow.release()
    assert waiting.communicate()[0] == "second\n"


def test_a_check_that_fails_twice_with_no_work_between_fails_the_request(orq, model):
    needs("bwrap")
    model.on("go", "Done, really.", forever=True)
    assert orq.send("go", check="pytets")["status"] == "failed" and len(model.requests) == 2


def test_a_repeated_key_joins_the_first_request(orq, model):
    model.on("go", "once")
    first = orq.send("go", key="job-7")
    again = orq.submit("go", key="job-7")
    refused = orq.run("send", "another task", "--key", "job-7", status=2).stderr
    assert "Nothing was sent" in refused and "'go'" in refused and not again["warnings"]
    assert (again["session"], again["request"], again["joined"]) == (first["session"], 1, True)
    assert len(model.requests) == 1


def test_a_request_has_its_senders_environment_but_not_its_keys(orq, model):
    needs("bwrap")
    orq.env |= {"FLAVOUR": "mint", "DEPLOY_TOKEN": "tok-3141592653"}
    orq.write("cfg", f"{model.key} tok-3141592653")
    slow = held("done")
    model.on("go", [call("ejecutar", comando="env"), call("leer", ruta="cfg")], slow)
    sent = orq.submit(f"go, with {model.key}", yes=True)
    slow.reached()
    [name] = [event["terms"]["sender"] for event in orq.events(sent, "request_received")]
    private = orq.home.folder / "requests" / name
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    slow.release()
    orq.wait(sent)
    until(lambda: not private.exists())
    env = model.requests[-1].results[0]
    assert "FLAVOUR=mint" in env and "DEPLOY_TOKEN" not in env and "ANTHROPIC" not in env
    logged = b"".join(file.read_bytes() for file in orq.home.folder.glob("events.db*"))
    for secret in (model.key.encode(), b"tok-3141592653"):
        assert secret not in logged + model.requests[-1].data


def test_a_project_that_contains_the_home_folder_is_refused(orq):
    orq.env["HOME"] = str(orq.project / "home")
    with pytest.raises(ApiError, match="home folder"):
        orq.submit("go")


def test_cancelling_during_a_command_answers_every_call(orq, model):
    needs("bwrap")
    orq.write("a.txt", "content")
    calls = [
        call("leer", ruta="a.txt"),
        call("ejecutar", comando="echo begun; touch begun; sleep 600"),
        call("escribir", ruta="b.txt", contenido="b"),
    ]
    model.on("go", calls)
    model.on("carry on", "ok")
    sent = orq.submit("go", "Ana", yes=True)
    until((orq.project / "begun").exists)
    orq.act("cancel", "Ana")
    assert orq.wait(sent)["status"] == "cancelled"
    assert orq.send("carry on", "Ana")["text"] == "ok"
    read, ran, unrun = (b["content"] for b in model.requests[-1].json["messages"][2]["content"])
    assert read == "content" and "begun" in ran and "nterrupted" in ran and "not run" in unrun
    assert not (orq.project / "b.txt").exists()


def test_the_check_decides_success_and_its_failure_goes_back_to_the_agent(orq, model):
    needs("bwrap")
    model.on("fix", "All done!", call("escribir", ruta="fixed", contenido=""), "Now it is.")
    model.on("boast", "All done!", forever=True)
    check = "test -f fixed || { echo NOT FIXED; exit 1; }"
    assert orq.send("boast", check=check, max_turns=1)["status"] == "limit"
    result = orq.send("fix", new=True, check=check, allow=["change"])
    assert (result["status"], result["text"]) == ("done", "Now it is.")
    assert [command["exit"] for command in result["commands"]] == [1, 0]
    assert "NOT FIXED" in model.asked("fix")[1].text


def test_the_check_runs_in_the_sandbox(orq, model):
    needs("bwrap")
    model.on("go", "done", forever=True)
    outside = orq.project.parent / "outside"
    orq.send("go", check=f"touch {outside}", max_turns=1)
    assert not outside.exists()


def test_notify_hears_of_questions_and_results_as_text(orq, model):
    heard = orq.project.parent / f"heard-{os.getpid()}"
    model.on("go", call("escribir", ruta="x", contenido="x"), "$(touch pwned)")
    sent = orq.submit("go", notify=f'echo "$ORQ_NOTIFY_EVENT $ORQ_NOTIFY_TEXT" >> {heard}')
    until(lambda: heard.exists() and heard.read_text())
    orq.answer("yes")
    orq.wait(sent)
    until(lambda: "result $(touch pwned)" in heard.read_text())
    assert heard.read_text().startswith("question Ana wants to write x")


@pytest.mark.parametrize(
    ("text", "agent", "cause"),
    [(" \n", "Ana", "empty"), ("x" * 1_000_001, "Ana", "1,000,000"), ("go", "a/b", "name")],
    ids=["empty", "huge", "bad name"],
)
def test_bad_input_is_refused_and_logs_nothing(orq, text, agent, cause):
    with pytest.raises(ApiError, match=cause) as refusal:
        orq.submit(text, agent)
    assert refusal.value.status == (400 if agent == "Ana" else 409) and orq.agents() == {}
