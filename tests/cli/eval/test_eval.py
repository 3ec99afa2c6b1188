"""`orq eval` as a user runs it."""

import json
import os
import pty
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest
from harness import call, error, held, needs, until

from cli.client.api import Client
from cli.demo.scripted.script import load
from cli.eval import command
from cli.eval.history import History
from cli.eval.making import EXAMPLES
from cli.eval.sandbox import Sandbox
from events.home.paths import Home
from tools.files.credentials import ANSWERS_VARIABLE

SOLVE = (call("escribir", ruta="answer", contenido="42\n"), "Done.")


@pytest.fixture(autouse=True)
def sandbox():
    needs("bwrap")


def add_task(orq, name, check="grep -x 42 answer"):
    fields = f'request = "Do {name}."\ncheck = "{check}"\neditable = ["answer"]\nexpect = ""\n'
    orq.write(f"tasks/{name}/task.toml", fields)
    orq.write(f"tasks/{name}/repo/README", "Answer.\n")


def evaluate(orq, *words, **options):
    return orq.json("eval", "tasks", "-n", 1, *words, **options)


def copies(orq):
    return list(Path(orq.env["HOME"]).glob(".cache/orq/eval/*"))


def test_a_script_that_solves_the_examples_scores_all_and_leaves_nothing_behind(orq, model):
    orq.run("eval", "tasks", "--init")
    assert "exists" in orq.run("eval", "tasks", "--init", status=2).stderr
    model.script = load(orq.project / "tasks/solve.toml")
    orq.commit()
    done = orq.run("eval", "tasks", "-n", 1, "--json")
    total = json.loads(done.stdout)["setups"][0]["total"]
    assert (total["passed"], total["runs"], total["rate"], total["turns"]) == (5, 5, 1, 3)
    assert total["interval"] == pytest.approx([0.5655, 1], abs=1e-4)
    assert total["tokens"] > 1000 and total["dollars"] > 0 and total["seconds"] > 0
    assert done.stderr == "5 runs to go, with a budget of $20.00 each.\n"
    assert not orq.git("status", "--porcelain", "--ignored") and not copies(orq)


def test_claiming_success_or_deleting_the_tests_scores_nothing_and_links_to_a_replay(orq, model):
    model.on("The last page", call("ejecutar", comando="rm test_paging.py"), "No test fails.")
    model.on("Rename the function", "All tests pass.")
    shown = orq.run("eval", EXAMPLES, "-n", 1, "--task", "paging", "--task", "rename").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[0].startswith("failed: paging #1: test_paging.")
    assert lines[0].endswith(" failed; changes left out: test_paging.py")
    assert {"passed 0/2", "success 0%", "95% interval 0% to 66%"} <= set(lines)
    assert "rm test_paging.py" in orq.run(*lines[1].split()[1:]).stdout


def test_a_task_that_passes_untouched_or_cannot_be_checked_is_broken_and_never_sent(orq, model):
    add_task(orq, "easy", "true")
    add_task(orq, "typo", "no-such-runner")
    broken = evaluate(orq, status=1)["broken"]
    assert broken["easy"] == "its check passes before any work"
    assert "no-such-runner: command not found" in broken["typo"]
    assert not model.requests


def test_none_of_the_users_own_files_count(orq, model):
    own = {
        ".claude/CLAUDE.md": "HABIT",
        ".codex/AGENTS.md": "HABIT",
        ".claude/rules/a.md": "HABIT",
        ".agents/skills/s/SKILL.md": "---\ndescription: HABIT\n---\nDo.",
        ".claude/agents/a.md": "---\nname: a\ndescription: HABIT\n---\nDo.",
        ".claude/settings.json": '{"permissions": {"deny": ["Edit"]}}',
    }
    for name, text in own.items():
        orq.write(Path(orq.env["HOME"], name), text)
    add_task(orq, "one")
    model.on("Do one.", *SOLVE)
    assert evaluate(orq)["results"][0]["verdict"] == "passed"
    assert not any(b"HABIT" in request.data for request in model.requests)


def test_without_a_tool_it_is_not_offered_and_a_real_difference_is_told(orq, model):
    for number in range(6):
        add_task(orq, f"one{number}")
    model.on("Do one", lambda r: SOLVE[0] if "delegar" in r.tools else "I cannot.", "Done.")
    shown = orq.run("eval", "tasks", "-n", 1, "--vs", "without=delegar").stdout
    facts = "-100 points, better on 0 and worse on 6 of 6 tasks, p = 0.031"
    assert f"without=delegar is worse than base ({facts})." in shown
    first = {"delegar" in r.tools: r for r in model.requests}
    assert set(first[True].tools) - set(first[False].tools) == {"delegar"}
    assert b"delegar" not in first[False].data


def test_two_models_are_compared_with_questions_refused_and_the_check_deciding_at_a_limit(
    orq, model
):
    add_task(orq, "one")
    asks = call("ejecutar", comando="true", red=True)
    model.on("Do one.", asks, lambda r: SOLVE[0] if "haiku" in r.json["model"] else "No.")
    summary = evaluate(orq, "--model", "sonnet", "--model", "haiku", "--max-turns", 2)
    result = summary["results"][1]
    assert (result["verdict"], result["status"], result["refused"]) == ("passed", "limit", 1)
    assert "no person is there" in model.requests[-1].results[0]
    assert [setup["total"]["rate"] for setup in summary["setups"]] == [0, 1]
    assert summary["comparison"] == {
        "setup": "model=haiku",
        "tasks": 1,
        "better": 1,
        "worse": 0,
        "runs": 1,
        "difference": 1,
        "p": pytest.approx(1),
        "within_noise": True,
    }


def test_any_number_of_set_ups_are_on_a_page_with_a_trace_behind_each_run(orq, model):
    add_task(orq, "<b>one", "echo '<script>'; grep -x 42 answer")
    model.on("one.", lambda r: SOLVE[0] if "haiku" in r.json["model"] else "No.", "Done.")
    models = ("-m", "sonnet", "-m", "opus", "--also", "model=haiku max_turns=5")
    summary = evaluate(orq, *models, "--html", "out/my report.html")
    assert [found["better"] for found in summary["comparisons"]] == [0, 1]
    page = (orq.project / "out/my report.html").read_text()
    assert page.count("<circle") == 3 and "<script" not in page and "<b>one" not in page
    for result in summary["results"]:
        assert f'href="my%20report-traces/{result["session"]}.html"' in page
    trace = orq.project / f"out/my report-traces/{summary['results'][2]['session']}.html"
    assert "escribir" in trace.read_text()


def test_a_fix_in_git_becomes_a_task_whose_answers_no_agent_can_reach(orq, model):
    def commit(message, files):
        for name, text in files.items():
            orq.write(name, text)
        orq.git("add", "-A")
        orq.git("commit", "-m", message)

    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_old(s): s.fail()\n"
    start = {"calc.py": "add = max\n", "test_calc.py": test, ".gitattributes": "* export-ignore"}
    commit("Start", start)
    test += "    def test_add(s): s.assertEqual(calc.add(1, 2), 3)\n"
    fixed = "from operator import add\n"
    commit("Fix add\n\nSigned-off-by: A <a@b.c>", {"calc.py": fixed, "test_calc.py": test})
    commit("Fix the style", {"calc.py": fixed + "\n", "test_calc.py": test + "\n"})
    check = "test -e installed && python3 -m unittest"
    made = orq.json("eval", "tasks", "--from-git", ".", "--check", check, "--setup", ": >installed")
    assert list(made["left_out"].values()) == ["its check passes before any work"]
    [name] = made["tasks"]
    assert name.endswith("-fix-add") and not orq.git("diff", "--cached")
    look = f"ls; git log --all -p; grep -r -e 'operator' -e 'test_ad[d]' {orq.project} ~ /tmp"
    fix = call("ejecutar", comando="echo 'add = lambda a, b: a + b' > calc.py")
    model.on("Fix add", call("ejecutar", comando=look), fix, "Done.")
    assert evaluate(orq)["setups"][0]["total"]["rate"] == 1
    seen = model.requests[1].results[0]
    assert "installed" in seen and "import add" not in seen and "def test_add" not in seen
    assert b"Signed-off" not in model.requests[0].data


def test_the_data_that_a_fixs_tests_read_is_hidden_with_them(orq):
    orq.commit()
    for name in ("parser.go", "parser_test.go", "fixtures/quoted.txt"):
        orq.write(name, "new\n")
    orq.commit()
    [fix] = History(orq.project).fixes(".")
    assert (fix.tests, fix.code) == (["fixtures/quoted.txt", "parser_test.go"], ["parser.go"])


def add_program(orq, line):
    """The type `other`, which runs this line whatever it is sent."""
    script = json.dumps([["run", line], ["say", "Done."]])
    wrapper = orq.project / "program.py"
    fake = Path(__file__).parents[2] / "support/fake_program.py"
    wrapper.write_text(fake.read_text().replace('params["prompt"][0]["text"]', repr(script)))
    (agents := orq.home.folder / "agents").mkdir(exist_ok=True)
    head = f"description: Other.\nprogram: [python3, {wrapper}]"
    (agents / "other.md").write_text(f"---\n{head}\n---\n")


def test_an_outside_program_reaches_its_model_and_no_other_address_key_or_answer(orq, model):
    add_task(orq, "one")
    hidden = orq.write("tasks/one/hidden/expected", "42\n")
    orq.env["DEPLOY_TOKEN"] = "another-key-123456"
    model.on("Do one.", "No.")
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        terms = [
            f"test ! -e {hidden}",
            'test -z "$DEPLOY_TOKEN" -a -n "$ANTHROPIC_API_KEY"',
            f"bash -c ': < /dev/tcp/127.0.0.1/{model.url.rpartition(':')[2]}'",
            f"! bash -c ': < /dev/tcp/127.0.0.1/{port}'",
            f"curl -s --noproxy '' http://127.0.0.1:{port} | grep 'orq refused'",
        ]
        add_program(orq, " && ".join([*terms, "echo 42 > answer"]))
        setup = evaluate(orq, "--vs", "type=other")["setups"][1]
    assert (setup["model"], setup["total"]["rate"]) == ("other's own", 1)
    said = orq.run("eval", "tasks", "--vs", "type=other", "--max-turns", 5, status=2).stderr
    assert "type=other: a program's turns cannot be limited" in said


def test_an_outside_program_takes_tries(orq):
    add_task(orq, "one")
    add_program(orq, "case $PWD in *try2*) echo 42;; *) echo 0;; esac > answer")
    summary = evaluate(orq, "--set", "type=other", "--also", "tries=2")
    assert [result["verdict"] for result in summary["results"]].count("passed") == 1
    assert [setup["total"]["rate"] for setup in summary["setups"]] == [0, 1]


def test_tries_pick_by_the_tests_in_sight_and_are_judged_by_the_hidden_ones(orq, model):
    def attempt(request):
        answer = 42 if b"Eva-try2" in request.data else -1
        return call("escribir", ruta="answer", contenido=f"{answer}\n")

    add_task(orq, "one", "sh visible && { test ! -e secret || sh secret; }")
    orq.write("tasks/one/repo/visible", "! grep -s -e - answer")  # passes before any work
    orq.write("tasks/one/hidden/secret", "grep -x 42 answer")
    orq.write("tasks/one/solution/answer", "42\n")
    model.on("Do one.", attempt, "Done.", "Done.", "Done.", "Done.")
    plain, tries = (setup["total"] for setup in evaluate(orq, "--vs", "tries=2")["setups"])
    assert (plain["rate"], tries["rate"]) == (0, 1)
    assert tries["turns"] > plain["turns"] and tries["dollars"] > plain["dollars"]


def test_a_killed_eval_resumes_and_pays_for_nothing_twice(orq, model, tmp_path):
    add_task(orq, "one")
    add_task(orq, "two")
    model.on("Do one.", *SOLVE)
    model.on("Do two.", SOLVE[0], last := held("Done."))
    running = orq.spawn("eval", "tasks", "-n", 1, "-j", 1, env={"TMPDIR": str(tmp_path)})
    last.reached()
    assert "Another eval" in orq.run("eval", "tasks", status=1).stderr
    running.kill()
    running.wait()
    last.release()
    assert evaluate(orq)["setups"][0]["total"]["passed"] == 2
    assert len(model.requests) == 4


def test_an_interrupted_run_whose_copy_was_lost_is_not_held_against_the_agent(orq, model):
    add_task(orq, "one")
    model.on("Do one.", SOLVE[0], last := held("Done."))
    running = orq.spawn("eval", "tasks", "-n", 1)
    last.reached()
    running.send_signal(signal.SIGINT)
    assert "To resume, run it again." in running.communicate()[1]
    shutil.rmtree(*copies(orq))
    last.release()
    assert [result["verdict"] for result in evaluate(orq, status=1)["results"]] == ["unscored"]


def test_old_results_count_only_for_the_same_task_and_set_up(orq, model):
    def session(*words):
        return evaluate(orq, "--set", "prompt=extra.md", *words)["results"][0]["session"]

    add_task(orq, "one")
    model.on("Do one.", "Done.")
    orq.write("extra.md", "Be brief.")
    seen = [session()]
    assert b"Be brief." in model.requests[0].data
    seen.append(session("--fresh"))
    for path in ("tasks/one/repo/README", "extra.md"):
        orq.write(path, "Changed.")
        seen.append(session())
    orq.env["ORQ_MODEL"] = "haiku"
    seen.append(session())
    assert len(set(seen)) == len(model.requests) == 5


def test_settings_that_change_midway_end_the_eval_rather_than_mix(orq, model):
    add_task(orq, "one")
    model.on("Do one.", slow := held("Done."))
    running = orq.spawn("eval", "tasks", "-j", 1)
    slow.reached()
    orq.home.settings.write_text("max_turns = 7\n")
    slow.release()
    assert "changed during the eval" in running.communicate()[1]
    assert len(model.requests) == 1


def test_a_model_that_fails_scores_nothing_and_the_run_is_tried_again(orq, model):
    add_task(orq, "one")
    model.on("Do one.", error(401, "invalid key"), *SOLVE)
    first = evaluate(orq, status=1)
    assert first["setups"][0]["total"]["rate"] is None
    assert "invalid key" in first["results"][0]["reason"]
    assert evaluate(orq)["setups"][0]["total"]["rate"] == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("without=delegr", "there is no tool 'delegr'"),
        ("without=hammer", "there is no tool 'hammer'"),
        ("tries=many", "a number of attempts"),
        ("modle.name=x", "Did you mean model.name?"),
    ],
)
def test_a_wrong_set_up_is_refused_before_anything_is_paid(orq, model, change, said):
    add_task(orq, "one")
    assert said in orq.run("eval", "tasks", "--vs", change, status=2).stderr
    assert not model.requests


def test_a_page_that_cannot_be_written_is_refused_before_anything_is_paid(orq, model):
    add_task(orq, "one")
    orq.write("taken", "")
    said = orq.run("eval", "tasks", "--html", "taken/in/page.html", status=2).stderr
    assert f"cannot write to {orq.project}/taken." in said and not model.requests


def test_a_flag_that_init_cannot_use_is_refused(orq):
    said = orq.run("eval", "tasks", "--init", "--html", "page.html", status=2).stderr
    assert "--init only writes tasks, so it takes no --html" in said


def test_answers_in_a_readable_folder_are_hidden_from_every_tool(orq, model):
    add_task(orq, "one")
    orq.write("tasks/one/hidden/key", "in the KEY\n")
    orq.write("tasks/one/solution/answer", "42\n")
    orq.write("tasks/one/notes", "in the NOTES\n")
    add_task(orq, "later")  # from the same history, so it starts with the fix
    orq.write("tasks/later/repo/key", "in the KEY\n")
    task = orq.project / "tasks/one"
    looks = [
        call("ejecutar", comando=f"cat {task}/hidden/key"),
        call("ejecutar", comando=f"grep -r 'in the' {task.parent}"),
        call("leer", ruta=f"{task}/hidden/key"),
        call("buscar", patron="in the", ruta=str(task.parent)),
    ]
    model.on("Do one.", *looks, *SOLVE)
    [setup] = evaluate(orq, "--task", "one", "--set", f"readable={orq.project}")["setups"]
    heard = model.requests[-1].data
    assert setup["total"]["rate"] == 1
    assert heard.count(b"in the NOTES") == 2 and b"in the KEY" not in heard


@pytest.mark.parametrize("most", [200, 1], ids=["each", "too many: all together"])
def test_answers_are_hidden_whatever_their_names_and_number(tmp_path, monkeypatch, most):
    needs("bwrap")
    monkeypatch.setattr(command, "MAX_HIDDEN_FOLDERS", most)
    monkeypatch.setenv(ANSWERS_VARIABLE, "")
    found = [tmp_path / "tasks" / name for name in ("a:b", "it's\nhere")]
    for task in found:
        (task / "solution/answer").mkdir(parents=True)
    lists = dict.fromkeys(("pass_env", "pass_files", "writable"), ())
    settings = lists | {"sandbox": "on", "readable": [str(tmp_path / "tasks")]}
    sandbox = Sandbox(Client(tmp_path, Home(tmp_path / "state")), settings, tmp_path / "scratch")
    sandbox.scratch.mkdir()
    answers = [task / "solution" for task in found]
    assert sandbox.visible(answers) == answers
    command.hide_answers(found, [], sandbox)
    assert sandbox.visible([*answers, *found]) == (found if most > 1 else [])


def test_a_later_copy_of_a_task_is_not_taken_for_a_project_that_moved(orq, model):
    add_task(orq, "one")
    model.on("Do one.", "Done.")
    said = orq.run("eval", "tasks", "-n", 2, "-j", 1).stderr
    assert said == "2 runs to go, with a budget of $20.00 each.\n"


def test_a_terminal_gets_a_progress_bar(orq, model):
    def read():
        with suppress(BlockingIOError):
            drawn.extend(os.read(screen, 65536))
        return b"0/1" in drawn

    add_task(orq, "one")
    model.on("Do one.", slow := held("Done."))
    (screen, terminal), drawn = pty.openpty(), bytearray()
    os.set_blocking(screen, False)
    running = orq.spawn("eval", "tasks", "-n", 1, stderr=terminal, env={"TERM": "xterm"})
    until(read)
    slow.release()
    until(lambda: read() and running.poll() is not None)
    os.close(screen), os.close(terminal)
    assert "━" in drawn.decode(errors="replace") and "━" not in running.stdout.read()
