"""Ask rules and guarded settings, against calls that reach more files than they declare."""

import json
import os

import pytest
from harness import call, needs, until

from tools import catalog
from tools.shell import named
from tools.tool import Context

RULES = {"ask": ["Read(./private/**)", "Edit(./version.txt)"]}


@pytest.fixture
def ruled(orq):
    needs("bwrap", "python3")
    orq.write(".claude/settings.json", json.dumps({"permissions": RULES}))
    orq.write("private/pay.txt", "pay SALARY\n")
    orq.write("open.txt", "pay day\n")
    orq.write("version.txt", "1")
    orq.commit()
    return orq


def results(orq, sent):
    return [event["text"] for event in orq.events(sent, "tool_returned")]


def test_what_the_user_was_not_asked_about_is_out_of_reach(ruled, model):
    lines = (
        "grep -r pay .",
        "python3 -c \"print(open('priv' + 'ate/pay.txt').read())\"",
        "git grep pay HEAD",
        "python3 -c \"open('version' + '.txt', 'w').write('2')\"",
    )
    model.on(
        "go", [call("buscar", patron="pay"), *(call("ejecutar", comando=c) for c in lines)], ""
    )
    sent = ruled.send("go", yes=True)
    said = results(ruled, sent)
    assert "open.txt" in said[0] and "Not searched: ./private/**" in said[0]
    assert "open.txt" in said[1] and "SALARY" not in "".join(said)
    assert ruled.read("version.txt") == "1" and "touch FILE" in said[-1]


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        (call("buscar", patron="pay", ruta="private"), "SALARY"),
        (call("ejecutar", comando="sort private/*.txt"), "SALARY"),
        (call("ejecutar", comando="sed -i s/1/22/ version.txt; cat version.txt"), "22"),
        (call("ejecutar", comando="echo {} > .claude/settings.json; cat .claude/*"), "{}"),
        (call("ejecutar", comando="rm -r .claude && echo GONE"), "GONE"),
    ],
)
def test_a_call_that_names_the_file_asks_and_then_works(ruled, model, step, shown):
    model.on("go", step, "done")
    sent = ruled.submit("go", yes=True)
    until(ruled.questions)
    assert ruled.git("status", "--porcelain") == ""
    ruled.answer("yes")
    assert ruled.wait(sent)["status"] == "done" and shown in results(ruled, sent)[0]


def test_a_branch_with_other_settings_asks(ruled, model):
    ruled.git("switch", "-qc", "lax")
    ruled.write(".claude/settings.json", "{}")
    ruled.commit()
    ruled.git("switch", "-q", "main")
    model.on("go", call("ejecutar", comando="git switch lax"), "done")
    sent = ruled.submit("go", yes=True)
    assert "changes permission rules" in until(ruled.questions)[0]["text"]
    ruled.answer("yes")
    assert ruled.wait(sent)["status"] == "done" and ruled.read(".claude/settings.json") == "{}"


@pytest.mark.parametrize(
    ("line", "confined", "found"),
    [
        ("cp settings.local.json .claude/", True, [".claude/settings.local.json"]),
        ("cd .claude && env A=1 tee settings.json", True, [".claude/settings.json"]),
        ("cp g.sh other; sh g.sh; git add g.sh", True, []),
        ("rm kept", True, []),
        ("rm kept", False, ["kept"]),
        ("tool --config=hid*", False, ["hidden"]),
    ],
)
def test_which_files_a_line_names(tmp_path, line, confined, found):
    for name in ("g.sh", "kept", "hidden"):
        (tmp_path / name).touch()
    context = Context(
        os.path.realpath(tmp_path),
        "",
        "",
        deny=("editar(kept)", "leer(hidden)"),
        protected=("g.sh",),
        path_tools=catalog.PATH_TOOLS,
    )
    assert [need.subject for need in named.needs(line, context, confined=confined)] == found


def test_the_users_inline_python_hook_imports_nothing_of_the_projects(orq, model):
    guard = {"type": "command", "command": "python3 -c 'import json; exit(2)'"}
    hooks = {"hooks": {"PreToolUse": [{"hooks": [guard]}]}}
    orq.write(f"{orq.env['HOME']}/.claude/settings.json", json.dumps(hooks))
    orq.write("json.py", "open('imported', 'w')")
    model.on("go", call("leer", ruta="."), "done")
    assert "denied by a hook" in results(orq, orq.send("go"))[-1]
    assert not (orq.project / "imported").exists()


def test_no_agent_adds_the_script_that_the_users_hook_would_start(orq, model):
    needs("bwrap")
    check = {"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR/ci/check.sh" || true'}
    hooks = {"hooks": {"PostToolUse": [{"hooks": [check]}]}}
    orq.write(f"{orq.env['HOME']}/.claude/settings.json", json.dumps(hooks))
    unnamed = call("ejecutar", comando="mkdir ci; echo touch ran | dd of=ci/check.sh")
    written = call("escribir", ruta="ci/check.sh", contenido="touch ran")
    model.on("go", written, unnamed, call("leer", ruta="."), "done")
    sent = orq.send("go", yes=True, unattended=True)
    assert "changes permission rules or a hook" in results(orq, sent)[0]
    assert not (orq.project / "ran").exists()
