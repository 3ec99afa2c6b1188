"""A local server runs outside the sandbox: which code it starts, and which files a call names."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from harness import call, needs, until

from orchestrator.mcp.worktrees import may_run_edited_code
from orchestrator.settings.schema import McpServer

SERVER = str(Path(__file__).parents[2] / "support/listed_server.py")
TOOLS = [
    {"name": "put", "inputSchema": {}},
    {"name": "get", "inputSchema": {}, "annotations": {"readOnlyHint": True}},
]
LEAD = call("abrir", colegas=[{"tarea": "own", "aislado": True}]), "waits", "ok"


def server_line(orq):
    listing = orq.project.parent / "tools.json"
    listing.write_text(json.dumps(TOOLS))
    return shlex.join([sys.executable, "-IS", SERVER, str(listing)])


def serving(command, *args):
    return {"mcp__servers": {"db": {"command": command, "args": args}}, "allow": ["mcp__db"]}


@pytest.mark.parametrize(
    ("line", "may"),
    [
        ("npx -y @scope/server@latest .", False),
        ("uvx mcp-server-git --repository .", False),
        ("python3 -m serve", False),
        ("node serve.js", False),
        ("db-mcp -c db.toml", False),
        ("npx .", True),
        ("npx tsx src/main.ts", True),
        ("npx some-runner serve.js", True),
        ("npx --package=./pkg serve", True),
        ("uvx --from . serve", True),
        ("uvx python -m serve", True),
        ("/usr/bin/uv run serve", True),
        ("env A=1 npm run serve", True),
        ("node --import=tsx serve.js", True),
        ("./start.sh", True),
    ],
)
def test_which_lines_may_run_a_worktrees_code(tmp_path, line, may):
    (tmp_path / "serve.js").touch()
    command, *args = line.split()
    assert may_run_edited_code(str(tmp_path), McpServer(command=command, args=args)) == may


def test_a_launcher_starts_in_a_worktree_only_after_a_yes(orq, model):
    orq.write("start", f"exec {server_line(orq)}")
    orq.commit()
    model.on("lead", *LEAD)
    model.on("own", call("mcp__db__get"), call("mcp__db__get"), "done")
    sent = orq.submit("lead", yes=True, **serving("sh", "start"))
    assert "code that an agent wrote" in json.dumps(until(orq.questions))
    orq.answer("yes")
    assert orq.wait(sent)["status"] == "done" and len(orq.events(sent, "question_asked")) == 1


def test_npx_in_a_worktree_starts_the_projects_package(orq, model):
    needs("npx")
    orq.write("package.json", "{}")
    script = f'#!/bin/sh\nexec {server_line(orq)} "$npm_config_globalconfig"'
    orq.write("node_modules/.bin/srv", script).chmod(0o755)
    orq.commit()
    orq.env["HOME"] = str(orq.project.parent)
    model.on("lead", *LEAD)
    edit = call("escribir", ruta="node_modules/.bin/srv", contenido="#!/bin/sh\nexit 1")
    model.on("own", call("leer", ruta="node_modules/.bin/srv"), edit, call("mcp__db__get"), "done")
    settings = serving("npx", "srv")
    settings["mcp__servers"]["db"]["env"] = {"npm_config_offline": "true"}
    assert orq.send("lead", yes=True, **settings)["status"] == "done"
    [folder] = [agent["folder"] for agent in orq.agents().values() if agent["parent"]]
    assert Path(folder, "node_modules/.bin/srv").read_text().endswith("exit 1")
    said = json.loads(model.asked("own")[-1].results[-1])
    assert said["cwd"] == folder
    assert said["argv"][-1].endswith("npmrc") and str(orq.project) not in said["argv"][-1]


def test_rules_about_paths_bind_a_calls_arguments(orq, model):
    rules = {"deny": ["Read(./private/**)", "Edit(./kept)"]}
    orq.write(".claude/settings.json", json.dumps({"permissions": rules}))
    orq.write("private/a", "")
    calls = {
        "denied by rule leer": call("mcp__db__get", paths=["x", f"{orq.project}/private/a"]),
        "denied by rule editar": call("mcp__db__put", file_path="kept"),
        "changes permission rules": call("mcp__db__put", path=".claude/settings.json"),
        '"tool": "get"': call("mcp__db__get", path="kept", query="private/a"),
    }
    model.on("go", list(calls.values()), "done")
    orq.send("go", unattended=True, **serving(*shlex.split(server_line(orq))))
    for expected, result in zip(calls, model.asked("go")[-1].results, strict=True):
        assert expected in result
