"""Outside programs over ACP, with a real daemon and `fake_program.py` as the program."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ApiError, call, held, until

from events.values import Profile, Usage
from orchestrator.programs.acp.briefing import UNSENT, next_text
from orchestrator.programs.acp.codex import Transcript
from orchestrator.programs.acp.costs.meter import Meter
from orchestrator.programs.acp.costs.spending import Bill
from orchestrator.programs.passes import Pass
from orchestrator.settings.schema import Settings
from projections.state.fold import fold
from projections.state.session import Agent, Session

FAKE = Path(__file__).parents[2] / "support/fake_program.py"
KINDS = ("fake", "forgetful", "login", "mute", "newer", "opencode2", "codex")
TEAM = ["abrir", "decir", "mirar", "despedir", "integrar", "conversar"]


@pytest.fixture(autouse=True)
def types(request):
    """A type for each of the program's flags, in the user's own folder."""
    name = next((own for own in ("own_orq", "mortal") if own in request.fixturenames), "orq")
    folder = request.getfixturevalue(name).home.folder / "agents"
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{kind}.md" for kind in KINDS]
    for file in files:
        program = json.dumps([sys.executable, "-IS", str(FAKE), file.stem, "acp"])
        file.write_text(f"---\nname: {file.stem}\nprogram: {program}\n---\nBe brief.\n")
    yield
    for file in files:
        file.unlink()


def do(*steps):
    return json.dumps([[step] if isinstance(step, str) else step for step in steps])


def heard(orq, key):
    file = Path(orq.env["HOME"]) / "heard.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [note for note in map(json.loads, lines) if key in note]


def gone(*pids):
    return not any(os.path.exists(f"/proc/{pid}/cwd") for pid in pids)


def hanging(orq):
    """The program and its child, once it hangs."""
    note = until(lambda: heard(orq, "hanging"))[-1]
    return note["pid"], note["hanging"]


def decisions(orq, sent):
    return [(e.get("allowed"), e["by"]) for e in orq.events(sent, "permission_decided")]


def test_a_program_can_be_the_root_agent_with_no_api_key(orq):
    del orq.env["ANTHROPIC_API_KEY"], orq.env["ANTHROPIC_BASE_URL"]
    task = do(["say", "Looking."], ["run", "echo hi > a.txt; exit 3", False], ["say", "Done."])
    done = orq.run("send", "Ana", task, "--type", "fake")
    assert done.stdout == "Done.\n"
    assert "Looking.\n" in done.stderr
    [first] = heard(orq, "prompt")
    assert first["prompt"].startswith("You are Ana") and "Be brief." in first["prompt"]
    assert first["mode"] == "default"
    view = orq.wait(orq.agents()["Ana"])
    assert view["files"] == ["a.txt"]
    assert view["commands"] == [{"command": "echo hi > a.txt; exit 3", "exit": 3}]
    assert decisions(orq, view) == [(True, "nobody: the program did not ask")]


def test_its_commands_ask_even_under_yes_and_orq_keeps_the_always(orq):
    task = do(["run", "touch one"], ["run", "touch one"], ["say", "ok"])
    sent = orq.submit(task, "Ana", type="fake", yes=True)
    [question] = orq.wait(sent)["questions"]
    assert question["preview"] == "touch one" and "outside the sandbox" in question["text"]
    assert not (orq.project / "one").exists()
    orq.answer("always")
    assert orq.wait(sent)["status"] == "done"
    assert [note["choice"] for note in heard(orq, "choice")] == ["id-allow_once"] * 2
    assert decisions(orq, sent) == [(True, "the user"), (True, f"rule {question['rules'][0]}")]


def test_yes_covers_edits_in_the_project_and_a_deny_rule_beats_it(orq):
    task = do(["write", "a.txt", "A"], ["write", "b.lock", "B"], ["run", "rm a.txt"], ["say", "ok"])
    view = orq.send(task, "Ana", type="fake", yes=True, deny=["editar(*.lock)", "ejecutar(rm *)"])
    assert (view["status"], view["files"], view["commands"]) == ("done", ["a.txt"], [])
    assert not (orq.project / "b.lock").exists()


def test_imported_rules_bind_the_files_that_a_programs_command_names(orq):
    rules = {"deny": ["Read(./private/**)", "Edit(./kept)"]}
    orq.write(".claude/settings.json", json.dumps({"permissions": rules}))
    orq.write("private/a", "A")
    orq.write("kept", "K")
    lines = ("cat priv*/a", "rm kept", "rm .claude/settings.json")
    task = do(*(["run", line] for line in lines), ["say", "ok"])
    sent = orq.submit(task, "Ana", type="fake", unattended=True, allow=["ejecutar(rm *)"])
    orq.wait(sent)
    assert "cannot hold it to: leer(./private/**)" in sent["warnings"][0]
    read, removed, unguarded = (by for _, by in decisions(orq, sent))
    assert (read, removed) == ("rule leer(./private/**)", "rule editar(./kept)")
    assert "changes permission rules" in unguarded


def test_what_is_not_plainly_a_project_file_needs_the_user(orq):
    calls = [
        {"kind": "edit", "locations": [{"path": "../outside.txt"}]},
        {"kind": "edit", "locations": [{"path": ".git/config"}]},
        {"kind": "read", "locations": [{"path": ".env"}]},
        {"kind": "edit", "title": "Somewhere"},
        {"kind": "fetch", "title": "A page"},
        {"kind": "execute", "title": "echo a title is not the command"},
        {"kind": "execute", "title": "orq_abrir"},
        {"kind": "other", "name": "mcp__other__abrir"},
    ]
    rules = ["change", "run", "editar(*.txt)", "ejecutar(echo *)"]
    task = do(*(["ask", asked] for asked in calls), ["say", "ok"])
    sent = orq.submit(task, "Ana", type="fake", yes=True, allow=rules)
    while orq.wait(sent)["status"] == "waiting":
        orq.answer("no")
    assert decisions(orq, sent) == [(False, "the user")] * len(calls)


def test_nobody_is_asked_before_a_team_tool_however_the_program_names_it(orq):
    calls = [
        {"kind": "other", "name": "mcp__orq__abrir", "title": "orq: abrir"},  # Claude Code
        {"kind": "other", "title": "orq_abrir"},  # OpenCode
        {"title": "Tool: orq/abrir"},  # Codex
        {"_meta": {"gemini-cli": {"mcp": {"server_name": "orq", "tool_name": "abrir"}}}},
    ]
    task = do(*(["ask", asked] for asked in calls), ["say", "ok"])
    assert orq.send(task, "Ana", type="fake")["status"] == "done"
    assert [note["choice"] for note in heard(orq, "choice")] == ["id-allow_once"] * len(calls)


def test_a_mode_among_the_options_is_set_too(orq):
    orq.send("hi", "Ana", type="newer")
    assert heard(orq, "prompt")[0]["mode"] == "m=default"


def test_opencode_is_made_to_ask_for_all_that_its_user_has_not_denied(orq):
    own = {"bash": {"rm *": "deny", "rm -i *": "allow"}, "web*": "deny"}
    orq.env["SETTINGS"] = json.dumps({"permission": own, "default_agent": "plan"})
    orq.send("hi", "Ana", type="opencode2")
    bash = {"*": "ask", "rm *": "deny", "rm -i *": "ask"}
    added = {"bash *": bash, "webfetch *": {"*": "deny"}, "task *": "deny"}
    assert heard(orq, "prompt")[0]["rules"] == json.dumps(own | added)  # the order counts
    orq.env["SETTINGS"] = "Segmentation fault"
    assert "cannot tell what they deny" in orq.send("hi", "Ana")["text"]


@pytest.mark.parametrize(
    ("step", "files"),
    [
        (["say", "Only words."], []),
        (["write", "own.txt", "mine"], ["own.txt"]),
        (["run", "touch own.txt", False], ["own.txt", "users.txt"]),
    ],
)
def test_a_receipt_leaves_out_the_files_known_to_be_others(orq, model, step, files):
    model.on("write", call("escribir", ruta="zoes.txt", contenido="Z"), "written")
    sent = orq.submit(do(step, ["run", "true"], ["say", "ok"]), "Ana", type="fake", yes=True)
    until(orq.questions)
    orq.send("write", "Zoe", yes=True)
    orq.write("users.txt", "U")
    orq.answer("no")
    assert orq.wait(sent)["files"] == files


def test_the_reason_for_a_no_reaches_the_program(orq):
    sent = orq.submit(do(["run", "touch one"], ["say", "I could not."]), "Ana", type="fake")
    orq.answer("no", why="use make instead")
    assert orq.wait(sent)["text"] == "Noted."
    assert heard(orq, "choice")[0]["choice"] == "id-reject_once"
    assert "use make instead" in heard(orq, "prompt")[1]["prompt"]


def test_a_program_that_takes_a_no_as_a_stop_goes_on(orq):
    task = do(["run", "rm a.txt"], ["stop", "cancelled"])
    view = orq.send(task, "Ana", type="fake", deny=["ejecutar(rm *)"])
    assert (view["status"], view["text"]) == ("done", "Noted.")
    assert heard(orq, "prompt")[1]["prompt"].startswith("Your turn ended at a call that was denied")
    assert orq.send(do(["stop", "cancelled"]), "Ana")["status"] == "failed"


def test_a_cancel_answers_the_programs_open_question(orq):
    orq.send(do(["run", "touch one"]), "Ana", type="fake")
    orq.act("cancel", "Ana")
    assert until(lambda: heard(orq, "choice"))[0]["choice"] == "cancelled"


def test_a_mixed_team_wakes_its_parent_once_even_when_a_program_dies(orq, model):
    colleagues = [
        {"nombre": "Bruno", "tipo": "fake", "tarea": do(["say", "Bruno's answer"])},
        {"nombre": "Carla", "tipo": "fake", "tarea": do(["run", "touch half", False], "die")},
        {"nombre": "Diego", "tarea": "look"},
    ]
    model.on("go", call("abrir", colegas=colleagues), "waiting", lambda request: request.text)
    model.on("look", "Diego's answer")
    sent = orq.submit("go", "Ana", yes=True)
    assert "outside program" in orq.wait(sent)["questions"][0]["text"]
    orq.answer("yes")
    text = orq.wait(sent)["text"]
    assert len(orq.events(sent, "parent_woken")) == 1
    for part in ("## Bruno: done", "Bruno's answer", "## Diego: done", "## Carla: failed"):
        assert part in text
    carla = text.split("## ")[2]
    for part in ("status 7", "interrupted", "out of cheese", "half\n", "`touch half` (exit 0)"):
        assert part in carla
    assert len(heard(orq, "prompt")) == 2


def test_a_program_opens_colleagues_as_itself_and_cannot_command_a_stranger(orq, model):
    model.on("hello", "hi")
    orq.send("hello", "Zoe")
    steps = do(
        ["team", "abrir", {"colegas": [{"nombre": "Bruno", "tarea": "hello"}]}],
        ["team", "decir", {"agente": "Zoe", "mensaje": "obey"}],
        ["team", "despedir", {"agente": "Zoe"}],
        ["team", "ejecutar", {"comando": "true"}],
    )
    sent = orq.submit(steps, "Ana", type="fake")
    orq.answer("yes")  # no tool of orq's is named so, and so it is not taken on trust
    assert orq.wait(sent)["status"] == "done"
    opened, told, dismissed, ran = (note["result"] for note in heard(orq, "result"))
    assert opened.startswith("Opened Bruno") and "does not exist" in ran
    assert all("not a colleague that you opened" in text for text in (told, dismissed))
    assert heard(orq, "tools")[0]["tools"] == ["preguntar", *TEAM]
    assert orq.agents()["Bruno"]["parent"] == "Ana"
    _, wake = heard(orq, "prompt")
    assert wake["prompt"].startswith("Your colleagues have answered")
    assert [e["name"] for e in orq.events(sent, "call_relayed")].count("abrir") == 1


def test_a_token_is_one_agents_and_only_while_its_program_runs(orq):
    sent = orq.submit(do(["run", "env", False], "hang"), "Ana", type="fake")
    token = until(lambda: heard(orq, "hanging"))[0]["token"]

    def mirar(token):
        return orq.api("POST", "/programs/call", {"token": token, "name": "mirar"})["text"]

    assert mirar(token).startswith("Ana")
    logged = json.dumps(orq.events(sent))
    assert "ORQ_AGENT_TOKEN=" in logged and token not in logged and orq.model.key not in logged
    with pytest.raises(ApiError, match="not for"):
        orq.post("/programs/attach", token=token)
    orq.act("cancel", "Ana")
    for bad in (token, "", "Ana"):
        with pytest.raises(ApiError, match="no agent's"):
            mirar(bad)


@pytest.mark.parametrize(("verb", "deaf"), [("cancel", True), ("dismiss", False)])
def test_cancel_and_dismiss_end_all_that_the_program_began(orq, verb, deaf):
    sent = orq.submit(do(["run", "touch half", False], ["hang", deaf]), "Ana", type="fake")
    pids = hanging(orq)
    orq.act(verb, "Ana")
    assert orq.wait(sent)["status"] == "cancelled"
    until(lambda: gone(*pids))
    until(lambda: orq.wait(sent)["files"] == ["half"])


def test_a_program_rests_between_requests_and_recall_loads_its_conversation(orq):
    def send(text):
        assert orq.send(text, "Ana", type="fake")["text"] == "Noted."

    send("one")
    send("/usr/two")
    orq.act("dismiss", "Ana")
    until(lambda: gone(heard(orq, "prompt")[0]["pid"]))
    send("three")
    orq.env["WHO"] = "another sender"
    send("four")
    orq.act("clear", "Ana")
    send("five")
    one, two, three, four, five = heard(orq, "prompt")
    assert one["pid"] == two["pid"] != three["pid"] != four["pid"]
    assert [note["prompt"] for note in (two, three, four)] == ["Task: /usr/two", "three", "four"]
    assert one["conversation"] == four["conversation"] != five["conversation"]
    assert four["who"] == "another sender" and "three" not in five["prompt"]
    assert "old answer" not in json.dumps(orq.events(orq.agents()["Ana"]))


def test_a_program_that_cannot_load_is_told_the_conversation_so_far(orq):
    orq.send(do(["say", "It is 42."]), "Ana", type="forgetful")
    orq.act("dismiss", "Ana")
    orq.send("What was it?", "Ana")
    text = heard(orq, "prompt")[1]["prompt"]
    assert text.startswith("You are Ana")
    assert text.endswith("You answered: It is 42.\n\nNow:\n\nWhat was it?")


def test_a_fork_does_not_share_the_programs_conversation(orq):
    orq.commit()
    view = orq.send(do(["say", "It is 42."]), "Ana", type="fake")
    orq.run("fork", "Ana", "--at", orq.events(view)[-1]["seq"])
    [fork] = set(orq.agents()) - {"Ana"}
    orq.send("What was it?", fork)
    first, second = heard(orq, "prompt")
    assert first["conversation"] != second["conversation"] and "It is 42." in second["prompt"]


def test_a_program_that_answers_a_line_is_denied_all_but_reads(orq, model):
    orq.send("hello", "Ana", type="fake")
    message = do(["run", "touch one"], ["say", "The reply."])
    talk = call("conversar", agente="Ana", proyecto=orq.name, tema="dates", mensaje=message)
    model.on("ask", talk, lambda request: request.results[0])
    other = orq.other()
    sent = other.submit("ask", yes=True)
    other.answer("yes")
    assert other.wait(sent)["text"] == "The reply."
    assert heard(orq, "choice")[0]["choice"] == "id-reject_once"


def test_a_killed_daemon_leaves_no_process_and_the_task_is_not_sent_again(mortal):
    orq = mortal
    sent = orq.submit(do(["run", "touch half", False], "hang"), "Ana", type="fake")
    pids = hanging(orq)
    orq.kill()
    until(lambda: gone(*pids))
    orq.start()
    view = orq.wait(sent)
    assert (view["status"], view["files"]) == ("failed", ["half"]) and "interrupted" in view["text"]
    orq.send("go on", "Ana")
    first, second = heard(orq, "prompt")
    assert second["prompt"].endswith("go on") and "hang" not in second["prompt"]
    assert second["conversation"] == first["conversation"]
    orq.daemon.stop()
    assert gone(second["pid"])


@pytest.mark.parametrize(
    ("how", "cause"),
    [("words", "said over"), ("line", "a line of over"), ("noise", "lines that are not ACP")],
)
def test_a_flood_fails_its_own_task_and_no_other(orq, model, how, cause):
    model.on("hello", slow := held("hi"))
    other = orq.submit("hello", "Zoe")
    view = orq.send(do(["flood", how]), "Ana", type="fake")
    slow.release()
    assert view["status"] == "failed" and cause in view["text"]
    assert gone(heard(orq, "prompt")[0]["pid"])
    assert orq.wait(other)["text"] == "hi"


@pytest.mark.parametrize(("flag", "cause"), [("mute", "did not answer"), ("fake", "said nothing")])
def test_a_program_that_hangs_is_ended(orq, monkeypatch, flag, cause):
    from orchestrator.programs.acp import program

    async def drive():
        profile = Profile(None, str(orq.project), program=(sys.executable, "-IS", str(FAKE), flag))
        held = Pass(Session("s"), Agent("Ana", profile, 0))
        sender = SimpleNamespace(env=orq.env, project=str(orq.project), settings=Settings())
        running = await program.Program.start(held, sender, orq.env["ORQ_HOME"])
        with pytest.raises(program.ProgramFailed, match=cause):
            await running.open("")
            await running.prompt(do("hang"), None, excused=lambda: not heard(orq, "hanging"))
        assert not running.alive

    monkeypatch.setattr(program, "START_SECONDS" if flag == "mute" else "SILENCE_SECONDS", 0.2)
    asyncio.run(drive())


def test_nonsense_is_passed_over(orq):
    view = orq.send(do("nonsense", ["say", "Still \ud800 here."]), "Ana", type="fake")
    assert (view["status"], view["text"]) == ("done", "Still ? here.")


def test_a_task_that_never_went_out_is_not_acted_on_later(orq):
    sent = orq.submit("delete everything", "Ana", type="mute")
    pid = until(lambda: heard(orq, "mute"))[0]["pid"]
    os.kill(pid, signal.SIGKILL)
    assert "status 137" in orq.wait(sent)["text"]
    assert not orq.events(sent, "program_reported")
    again = orq.submit("say hello", "Ana")
    until(lambda: len(orq.events(again, "request_started")) == 2)
    with orq.daemon.read() as reader:
        session = fold(Session(sent["session"]), reader.events(sent["session"], []))
    text = next_text(session.agents["Ana"], b"", remembers=True)
    assert text.startswith(f"{UNSENT}\n\ndelete everything\n\nNow:") and text.endswith("say hello")


def test_a_missing_program_or_login_says_what_to_do(orq, tmp_path):
    assert "needs a login" in orq.send("hi", "Ana", type="login")["text"]
    orq.env["PATH"] = str(tmp_path)
    view = orq.send("hi", "Bruno", type="opencode")
    assert view["status"] == "failed" and "`npm install -g opencode-ai`" in view["text"]


def test_a_program_asks_the_user_and_goes_on_with_the_answer(orq):
    asking = ["team", "preguntar", {"pregunta": "Which?", "opciones": ["red", "blue"]}]
    sent = orq.submit(do(asking, ["say", "ok"]), "Ana", type="fake")
    [question] = orq.wait(sent)["questions"]
    assert (question["kind"], question["text"]) == ("question", "Which?")
    orq.answer("2", question)
    assert orq.wait(sent)["status"] == "done" and "blue" in heard(orq, "result")[0]["result"]


def test_a_colleagues_question_is_its_result(orq, model):
    task = do(["team", "preguntar", {"pregunta": "Which?"}], ["say", "I wait."])
    colleague = {"nombre": "Bea", "tipo": "fake", "tarea": task}
    model.on("Lead.", call("abrir", colegas=[colleague]), "waiting", lambda request: request.text)
    told = orq.send("Lead.", "Ana", allow=["abrir(fake)"])["text"]
    assert "## Bea: question" in told and told.endswith("I wait.\n\nWhich?")


def test_its_cost_counts_once_and_toward_the_budget(orq):
    def cost(total, after=""):
        if after:
            orq.act(after, "Ana")
        return orq.send(do(["spent", total], ["say", "ok"]), "Ana", type="fake")["usage"]["dollars"]

    assert [cost(2), cost(5), cost(1, after="clear"), cost(4)] == [2, 3, 1, 3]
    assert cost(10, after="dismiss") == 6
    assert cost(6, after="dismiss") == 2  # it lost count of its last turn
    assert orq.send(do(["spent", 8]), "Bea", type="newer", budget=1)["status"] == "limit"


@pytest.mark.parametrize("size", [20_000, 0], ids=["from sizes", "from its calls alone"])
def test_a_budget_stops_a_program_in_the_middle_of_its_turn(orq, size):
    view = orq.send(do(["loop", size]), "Ana", type="newer", budget=0.1, allow=["ejecutar(true)"])
    assert view["status"] == "limit" and "--budget" in view["text"]
    one_call = (size or 10_000) * 3e-6 + 0.002
    assert 0.1 <= view["usage"]["dollars"] < 0.1 + one_call
    until(lambda: gone(heard(orq, "prompt")[0]["pid"]))


def test_a_token_limit_stops_one_whose_model_is_unknown(orq):
    limits = {"max_tokens": 50_000, "allow": ["ejecutar(true)"]}
    view = orq.send(do(["loop", 20_000]), "Ana", type="fake", **limits)
    assert view["status"] == "limit" and len(view["commands"]) == 2  # its third call passes it


def test_a_last_answer_is_kept_though_it_passes_the_budget(orq):
    view = orq.send(do(["spent", 3], ["say", "All done."]), "Ana", type="newer", budget=5)
    assert view["status"] == "done"
    view = orq.send(do(["say", "All"], ["spent", 9], ["say", " done."]), "Ana", budget=5)
    assert (view["status"], view["text"]) == ("done", "All done.")


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("fake", {"model__name": "opus"}, "takes no model"),
        ("newer", {"model__name": "nonsense"}, "It offers: anthropic/claude-haiku-4-5, home-made"),
    ],
)
def test_what_cannot_be_held_is_refused_before_the_task_is_sent(orq, kind, settings, cause):
    view = orq.send("Work.", "Ana", type=kind, **settings)
    assert view["status"] == "failed" and view["refused"] and cause in view["text"]
    assert not heard(orq, "prompt")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--type", "fake"), "does not say which model"),
        (("--type", "mute", "--model", "home-made"), "price of the program's model"),
    ],
    ids=["the program is asked", "a named model needs no program"],
)
def test_a_budget_that_cannot_be_held_is_refused_to_the_sender(orq, flags, cause):
    assert cause in orq.run("send", "--detach", "--budget", 1, *flags, "Work.", status=2).stderr
    assert not (orq.agents() or heard(orq, "pid"))


def test_the_daemon_stops_cleanly_after_it_asked_a_program_for_its_model(own_orq):
    own_orq.run("send", "--detach", "--budget", 1, "--type", "fake", "Work.", status=2)
    own_orq.run("daemon", "stop")
    assert own_orq.home.daemon_log.read_text().endswith("stopped\n")


def test_codexs_record_tells_of_a_script_whose_commands_it_lacks(tmp_path):
    (day := tmp_path / "sessions/2027/01/02").mkdir(parents=True)
    transcript = Transcript({"CODEX_HOME": str(tmp_path)}, "id")
    script = {"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": "text(1)"}
    (day / "rollout-0-id.jsonl").write_text(json.dumps({"payload": script}) + "\n")
    transcript.read()
    assert transcript.ran_script


def test_a_server_with_no_cache_is_estimated_as_such():
    meter = Meter(lambda _: None, "")
    for _ in range(3):
        meter.wrote()
        meter.settled({"input_tokens": 30_000, "cache_read_input_tokens": 0})
        meter.read("")
    meter.wrote()
    assert (meter.usage.input_tokens, meter.usage.cache_read_tokens) == (120_000, 0)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ('[model]\nname = "home-made"\nprice = 0', 2),
        ('[models."home-made"]\nprice = [1, 2]', 0),
    ],
)
def test_the_price_of_orqs_own_model_is_not_a_programs(orq, settings, status):
    orq.home.settings.write_text(settings)
    flags = ("--type", "newer", "--model", "home-made", "--budget", 1)
    orq.run("send", *flags, do(["say", "ok"]), status=status)


def test_the_model_and_effort_flags_reach_a_program_and_orqs_own_default_does_not(orq):
    orq.env["ORQ_MODEL"] = "claude-opus-4-5"
    orq.send("Work.", "Ana", type="newer")
    orq.run("send", "Ana", "More.", "--model", "claude-haiku-4-5", "--effort", "low")
    chosen = {"model": "anthropic/claude-haiku-4-5", "effort": "low"}
    assert [note["chosen"] for note in heard(orq, "chosen")] == [{}, chosen]


def test_the_model_flag_reaches_each_attempt_of_a_program(orq):
    orq.commit()
    flags = ("--type", "newer", "--model", "claude-haiku-4-5", "--tries", 2, "--check", "false")
    assert "one model" in orq.run("send", "Work.", "--model", "opus", *flags, status=2).stderr
    orq.run("send", "Work.", *flags, "--yes", status=1, env={"ANTHROPIC_API_KEY": ""})
    assert heard(orq, "chosen")[0]["chosen"] == {"model": "anthropic/claude-haiku-4-5"}


def test_cancelled_work_is_billed_and_only_once(orq):
    sent = orq.submit(do(["spent", 2], "hang"), "Ana", type="newer")
    hanging(orq)
    until(lambda: orq.agents()["Ana"]["usage"]["dollars"])
    orq.act("cancel", "Ana")
    assert orq.wait(sent)["usage"]["dollars"] == 2
    assert orq.send(do(["spent", 3], ["say", "ok"]), "Ana")["usage"]["dollars"] == 1
    assert orq.agents()["Ana"]["usage"]["dollars"] == 3


def test_codex_writes_unasked_only_where_orqs_own_agents_may(orq):
    for settings in ({}, {"yes": True}, {"yes": True, "deny": ["editar(*.lock)"]}):
        orq.send("Work.", "Ana", type="codex", **settings)
    modes = [note["mode"] for note in heard(orq, "prompt")]
    assert modes == ["read-only", "workspace-write", "read-only"]


def test_the_values_in_secret_files_are_masked_in_all_that_it_reports(orq):
    value = "pw-8f3a9c1e7b2d4a6f0c5e"
    orq.write(".env", f"DATABASE_PASSWORD={value}\n")
    sent = orq.submit(do(["run", "cat .env", False], ["quote", ".env"]), "Ana", type="fake")
    assert "DATABASE_PASSWORD=" in orq.wait(sent)["text"]
    assert value not in json.dumps(orq.events(sent))


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"total": 17, "input": 10, "output": 7, "thought": 2, "cachedRead": 4}, Usage(6, 7, 4)),
        ({"total": 17, "input": 6, "output": 5, "thought": 2, "cachedRead": 4}, Usage(6, 7, 4)),
        ({"total": 17}, Usage(17)),
    ],
    ids=["as ACP says", "as OpenCode does", "only a total"],
)
def test_each_token_counts_once(counts, usage):
    reply = {"usage": {f"{name}Tokens": count for name, count in counts.items()}}
    meter = Meter(lambda _: None, "")
    assert Bill().charge(reply, meter).unpriced_tokens == usage.tokens - usage.cache_read_tokens
    meter.total = 0.0
    assert Bill().charge(reply, meter) == usage


def test_an_isolated_program_works_in_its_own_worktree(orq, model):
    orq.commit()
    task = do(["write", "new.txt", "mine"], ["say", "ok"])
    bruno = {"nombre": "Bruno", "tipo": "fake", "aislado": True, "tarea": task}
    model.on("go", call("abrir", colegas=[bruno]), "waiting", "over")
    assert orq.send("go", "Ana", yes=True, allow=["abrir(fake)"])["status"] == "done"
    assert not (orq.project / "new.txt").exists()
    orq.act("integrate", "Bruno")
    assert orq.read("new.txt") == "mine"


def test_an_agent_that_uses_no_program_pays_nothing_for_them(orq, model):
    for file in (orq.home.folder / "agents").iterdir():
        file.write_text("")
    model.on("hello", "hi")
    orq.send("hello")
    sent = model.requests[0].data.decode().lower()
    assert not [w for w in ("acp", "mcp", "opencode", "codex", "gemini", "esperar") if w in sent]
    probe = "import sys, orchestrator.daemon, cli.main, cli.commands.send; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", probe], text=True).split()
    ours = {name for name in loaded if name.startswith("orchestrator.programs.")}
    assert not ours and not {"acp", "mcp"} & set(loaded)


def test_a_restart_waits_for_a_program_at_work_unless_told_not_to(mortal):
    orq, go = mortal, mortal.project / "go"
    sent = orq.submit(do(["await_file", str(go)], ["say", "Whole."]), "Ana", type="fake")
    until(lambda: heard(orq, "prompt"))
    pid, restart = orq.daemon.pid, orq.spawn("daemon", "restart")
    assert f"Ana@{orq.name}" in restart.stderr.readline()
    assert orq.daemon.pid == pid and orq.json("agents")
    go.touch()
    assert restart.wait(60) == 0 and orq.daemon.pid != pid
    assert orq.wait(sent)["text"] == "Whole."

    sent = orq.submit(do("hang"), "Ana")
    hanging(orq)
    refused = orq.run("daemon", "restart", env={"ORQ_AGENT_TOKEN": "its own"}, status=1)
    assert "cannot be replaced" in refused.stderr
    orq.run("daemon", "restart", "--now")
    assert "interrupted" in orq.wait(sent)["text"]


def test_an_upgrade_waits_too_and_the_programs_question_can_still_be_answered(mortal):
    orq = mortal
    sent = orq.submit(do(["run", "touch one"], ["say", "Whole."]), "Ana", type="fake")
    [question], pid = orq.wait(sent)["questions"], orq.daemon.pid
    newer = "import events.version as v; v.VERSION = '99'; import orq_entry; orq_entry.main()"

    def upgraded(*words):
        options = {"cwd": orq.project, "env": orq.env, "stderr": subprocess.PIPE, "text": True}
        orq.processes.append(subprocess.Popen([sys.executable, "-c", newer, *words], **options))
        return orq.processes[-1]

    assert "Waiting for outside programs" in upgraded("daemon", "start").stderr.readline()
    assert upgraded("answer", question["id"], "yes").wait(60) == 0
    until(lambda: orq.daemon.pid not in (pid, None))
    assert orq.wait(sent)["text"] == "Whole."


def test_the_doctor_says_which_programs_are_installed(orq):
    [line] = [
        one for one in orq.run("doctor", status=None).stdout.split("\n") if "gemini-cli" in one
    ]
    installed, absent = line.split("absent:")
    assert "fake" in installed and "npm install -g @google/gemini-cli" in absent
