"""What an agent is told of where it is, and how its check and its tools fit the request."""

import subprocess

import pytest
from harness import call, needs

from orchestrator.intake import small

LEAN = ["leer", "buscar", "editar", "escribir", "ejecutar", "preguntar"]


def test_the_first_message_says_where_the_agent_is_and_the_next_what_changed(mortal, model):
    def today():
        return subprocess.check_output(["date", "+Date: %F"], env=orq.env, text=True)

    orq = mortal
    orq.start()
    began = today()
    for path in ("packages/shop/cart.py", "private/pay.txt", "prod.env", ".venv/pyvenv.cfg"):
        orq.write(path, "x")
    orq.commit()
    for path in ("packages/shop/cart.py", "private/pay.txt", "prod.env"):
        orq.write(path, "changed")
    model.on("look around", "Seen.")
    model.on("look again", "Seen.")
    flags = ("--check", "test -f cart.py", "--deny", "leer(private/**)")
    orq.run("send", "Ana", "look around", *flags, cwd=orq.project / "packages/shop")
    [first] = model.asked("look around")  # the check passed, so it ran in the subfolder
    for fact in (
        f"Root: {orq.project}",
        "subfolder packages/shop",
        "Branch: main",
        "Uncommitted: M packages/shop/cart.py\n",
        "It holds: packages/, .venv/\n",
        ".venv/bin/python",
        "cd packages/shop && test -f cart.py",
        "wait for a person: edits",
    ):
        assert fact in first.text and fact not in first.system
    assert any(day in first.text and day not in first.system for day in (began, today()))
    assert "private" not in first.text and "prod.env" not in first.text
    orq.git("switch", "-qc", "fix")
    orq.send("look again", "Ana", yes=True, unattended=True, deny=["leer(private/**)"])
    later = model.asked("look again")[0].text
    for fact in ("Branch: fix", "no check", "from the root", "Unattended", "denied: the network"):
        assert fact in later
    assert "Root:" not in later and "Uncommitted" not in later


def test_a_crowded_top_names_its_landmarks_and_gives_test_files_one_entry(orq, model):
    for name in ("zoo.py", "pyproject.toml", "src/a.py", *(f"test_{n}.py" for n in range(60))):
        orq.write(name, "x")
    for number in range(5):
        orq.write(f"pay{number}_test.go", "x")
    model.on("look around", "Seen.")
    orq.send("look around", deny=["leer(pay*)"])
    text = model.asked("look around")[0].text
    assert "It holds: pyproject.toml, test_*.py (60), src/, zoo.py\n" in text


def test_looking_runs_no_program_that_the_repository_names(mortal, model):
    orq = mortal
    orq.write("a", "one")
    orq.write(".gitattributes", "* filter=own\n")
    orq.commit()
    orq.git("config", "filter.own.clean", "touch ran; cat")
    orq.write("a", "two")
    model.on("look around", "Seen.")
    orq.send("look around")
    assert "Uncommitted: M a" in model.asked("look around")[0].text
    assert not (orq.project / "ran").exists()


def test_ending_twice_with_a_failing_check_and_no_call_fails_with_words_and_output(orq, model):
    model.on("fix it", "Which one?", call("leer", ruta="."), "Which, then?", "I need to know.")
    sent = orq.send("fix it", check="echo 2 failed; false")
    assert sent["status"] == "failed" and len(model.asked("fix it")) == 4
    assert sent["text"].startswith("I need to know.") and "2 failed\n" in sent["text"]


def test_file_tools_and_commands_share_the_agents_own_tmp(orq, model):
    needs("bwrap")
    calls = [
        call("escribir", ruta="/tmp/try/a.txt", contenido="one\n"),
        call("ejecutar", comando="cat /tmp/try/a.txt > /tmp/b.txt; seq 100000"),
        call("leer", ruta="/tmp/b.txt"),
        call("buscar", patron="^54321$", ruta="/tmp"),
    ]
    model.on("scratch", calls, "Over.")
    sent = orq.send("scratch", yes=True)
    *_, copied, found = model.asked("scratch")[1].results
    assert copied == "one\n" and found.startswith("/tmp/") and ":54321:54321" in found
    assert sent["files"] == []


@pytest.mark.parametrize(
    ("settings", "field", "lean"),
    [
        ({"model__window": 15_999}, "", True),
        ({"model__window": 16_000}, "", False),
        ({"model__window": 15_999, "team__tools": "on"}, "", False),
        ({"model__window": 15_999}, "team: true", False),
        ({}, "team: false", True),
    ],
)
def test_a_small_window_or_a_type_leaves_out_the_teams_tools(orq, model, settings, field, lean):
    orq.write(".claude/agents/kind.md", f"---\nname: kind\n{field}\n---\nWork.\n")
    model.on("small job", "Over.")
    orq.send("small job", type="kind", **settings)
    request = model.asked("small job")[0]
    assert (request.tools == LEAN) == lean and ("abrir" not in request.system) == lean
    plain = lean and "model__window" in settings
    assert request.system.startswith(small.SYSTEM) == plain == request.text.endswith(small.CUE)
    assert ("solo_rutas" not in str(request.body.tools)) == plain


@pytest.mark.parametrize(("window", "lean"), [(15_999, True), (16_000, False)])
def test_clearing_needs_no_key_and_then_fits_the_agents_last_model(orq, model, window, lean):
    model.on("", "Over.", forever=True)
    orq.send("before?", "Ana", model__window=window)
    keyless = {name: value for name, value in orq.env.items() if "ANTHROPIC" not in name}
    orq.post("/agents/clear", agent="Ana", env=keyless)
    orq.send("after?", "Ana", model__window=window)
    request = model.requests[-1]
    assert len(request.json["messages"]) == 1 and (request.tools == LEAN) == lean
