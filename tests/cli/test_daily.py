"""What `send` and the lists do for someone who uses them every day."""

import pytest
from harness import call


def test_progress_reads_as_work_and_ends_in_its_figures(orq, model):
    orq.write("a.py", "x = 1\ny = 2\n")
    edit = call("editar", ruta="a.py", viejo="x = 1", nuevo="x = 3")
    model.on("go", call("leer", ruta="a.py"), edit, call("ejecutar", comando="echo 2 passed"), "ok")
    done = orq.run("send", "go", "--yes", "--check", "true")
    *steps, last = [line.strip() for line in done.stderr.splitlines()[1:]]
    assert steps[:4] == ["read a.py (2 lines)", "edit a.py +1 -1", "1 -x = 1", "1 +x = 3"]
    assert "$ echo 2 passed → 2 passed" in steps and "ok" not in steps and done.stdout == "ok\n"
    assert " · 1 file changed · check passed · $" in last and " · context " in last


def test_diff_and_undo_take_the_last_agent_also_before_a_path(orq, model):
    model.on("go", *(call("escribir", ruta=name, contenido="x") for name in ("a.py", "b.py")), "ok")
    orq.send("go", yes=True)
    assert [file["path"] for file in orq.json("diff", "b.py")["files"]] == ["b.py"]
    orq.run("undo", "b.py")
    assert (orq.project / "a.py").exists() and not (orq.project / "b.py").exists()
    orq.run("undo")
    assert not (orq.project / "a.py").exists()


@pytest.mark.parametrize(("typed", "meant"), [("resume", "chat --continue"), ("fix it", "send")])
def test_a_command_typed_from_habit_names_orqs_own(orq, typed, meant):
    assert f"Use `orq {meant}" in orq.run(typed, status=2).stderr


def test_a_question_says_its_command_once(orq, model):
    model.on("go", call("ejecutar", comando="touch one two"))
    assert orq.run("send", "go", status=3).stderr.count("touch one two") == 1


@pytest.mark.parametrize(
    "words",
    [["review this"], ["review this", "-"], ["-", "review this"], ["Ana", "review this", "-"]],
)
def test_a_pipe_goes_with_the_task(orq, model, words):
    model.on("review this", "ok")
    assert "Added stdin" in orq.run("send", *words, input="+a patch\n").stderr
    assert "+a patch" in model.requests[0].text and list(orq.agents()) == ["Ana"]


def test_stdin_can_be_left_alone_and_a_silent_one_is_not_waited_for(orq, model):
    model.on("go", "ok")
    silent = orq.spawn("send", "go")
    orq.run("send", "go", "--no-stdin", input="the next line of a loop")
    assert silent.wait() == 0 and "Nothing came on stdin" in silent.stderr.read()
    assert not any("loop" in request.text for request in model.requests)


def test_a_file_from_anywhere_is_attached_or_named_as_missing(orq, model, tmp_path):
    model.on("go", "ok")
    (notes := tmp_path / "notes.txt").write_text("from outside", encoding="utf-16")
    assert "nope.png" in orq.run("send", "go", "--attach", "nope.png", status=2).stderr
    orq.run("send", "go", "--attach", notes)
    assert ["from outside" in request.text for request in model.requests] == [True]


def test_no_name_is_a_new_agent_and_continue_is_the_latest(orq, model):
    model.on("", lambda request: "ok")
    assert "no conversation" in orq.run("send", "-c", "hi there", status=2).stderr
    assert [orq.json("send", "hi there")["agent"] for _ in range(2)] == ["Ana", "Bruno"]
    orq.send("again", "Ana")
    assert orq.json("send", "--continue", "and more")["agent"] == "Ana"
    orq.run("send", "--continue", "Bruno", "which one", status=2)


def test_lists_count_the_old_and_dismiss_takes_several_or_an_age(orq, model):
    model.on("", lambda request: "ok")
    names = [orq.send(f"task {n}", new=True)["agent"] for n in range(13)]
    orq.send("a later message", names[-1])
    listed = orq.run("agents").stdout
    assert "and 3 older agents" in listed and "task 12" in listed and "task 2\n" not in listed
    assert len(orq.json("agents")) == len(orq.json("sessions")) == 13
    orq.run("dismiss", names[0], "Nobody", status=2)
    orq.run("dismiss", *names[1:3])
    orq.run("dismiss", "--older-than", "1h")
    assert list(orq.agents()) == [names[0], *names[3:]]
    assert "30d" in orq.run("cost", "--since", "lately", status=2).stderr
    assert (len(orq.json("cost", "--since", "1h")), orq.json("cost", "--since", "2999-01-01")) == (
        13,
        [],
    )
    orq.run("dismiss", "--older-than", "0m")
    assert not orq.agents()


def test_a_long_write_can_be_read_whole_in_its_question(orq, model):
    lines = [f"line {n} of a long file" for n in range(7000)]
    model.on("go", call("escribir", ruta="big.txt", contenido="\n".join(lines) + "\n"))
    orq.send("go")
    shown = [row.strip() for row in orq.run("questions").stdout.splitlines() if "│" in row]
    assert shown == [f"{number} │ +{line}" for number, line in enumerate(lines, 1)]
    assert "more lines: `orq questions`" in orq.run("sessions", "last").stdout


def test_a_failed_command_shows_what_led_to_its_last_line(orq, model):
    model.on("go", call("ejecutar", comando="printf 'cause\\nbroke\\n'; exit 2"), "ok")
    rows = orq.run("send", "go", "--yes").stderr.splitlines()[1:-1]
    assert rows[0].endswith("→ broke (exit 2)") and rows[1:] == ["    cause"]
