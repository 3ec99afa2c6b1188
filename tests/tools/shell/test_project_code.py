"""What runs outside the sandbox unasked never runs code that an agent wrote."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from harness import call, needs, until

from tools.shell.project_code import Reach

SERVER = Path(__file__).parents[2] / "support/listed_server.py"
OWN_SCRIPTS = {
    "format.sh": 'file=$(jq -r .path)\nnpx prettier --write "$file"\n',
    "ping.sh": 'case "$1" in a) "$DIR/log" "npm run build";; esac; curl -d done example.invalid',
    "alone.py": "# /// script\n# ///\nprint('use pnpm, not npm')\n",
    "plain.py": "print()",
    "lint.py": "import subprocess\nsubprocess.run(['npm', 'run', 'lint'])\n",
}


@pytest.mark.parametrize(
    ("line", "patterns"),
    [
        ("uv run db-mcp", {"*"}),
        ("A=1 timeout 9 npm run serve", {"*"}),
        ("sh -c 'cd . && make fmt'", {"*"}),
        ("jq -r .path | xargs prettier --write", {"*"}),
        ("python3 -m serve", {"*"}),
        ("python3 -m pytest -q", {"*"}),
        ("node serve.js", {"*"}),
        ('"$CLAUDE_PROJECT_DIR"/ci/check', {"*"}),
        ("own", {"*"}),
        ("bash ~/format.sh", {"*"}),
        ("python3 $HOME/lint.py", {"*"}),
        ("uv run ~/lint.py", {"*"}),
        ("./plain.sh", {"plain.sh"}),
        ("sh nested.sh", {"nested.sh", "plain.sh"}),
        ("sh computed.sh", {"*"}),
        ("npx -y local", {"*node_modules/*"}),
        ("npx -y @scope/server@latest .", set()),
        ("uvx mcp-server-git --repository .", set()),
        ("python3 -m mcp_server_git", set()),
        ("uv --directory /opt/db run db-mcp", set()),
        ("uv run ~/alone.py", set()),
        ("~/ping.sh", set()),
        ("jq -r .path | xargs ruff format", set()),
        ("docker run -i db", set()),
        ("uvx --from git+https://example.invalid/serena serena start", set()),
        ("uvx --python 3.12 --with 'mcp[cli]>=1.2' db-mcp --db-path ./shop.db", set()),
        ("npx -y --package=@scope/server serve", set()),
        ("npx -y @scope/filesystem ./ci", set()),
        ("uv tool run db-mcp", set()),
        ("pipx run db-mcp", set()),
        ("uv run --with mcp mcp run ~/plain.py", set()),
        ("npx -y @scope/server --config=package.json", {"package.json"}),
        ("uvx --with mcp --from . db-mcp", {"*"}),
        ("uvx --python env/bin/own db-mcp", {"*"}),
        ("uvx runner serve.py", {"*"}),
        ("pipx run serve.py", {"*"}),
        ("npx -c 'db-mcp'", {"*"}),
        ("npx -y mine", {"*"}),
    ],
)
def test_which_lines_run_the_projects_code(tmp_path, line, patterns):
    project = tmp_path / "project"
    for name in ("serve.py", "serve.js", "ci/check", "node_modules/.bin/local", "env/bin/own"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch(0o755)
    (project / "plain.sh").write_text('notify-send "$ORQ_NOTIFY_TEXT"')
    (project / "shop.db").touch()
    (project / "package.json").write_text('{"bin": {"mine": "serve.js"}}')
    (project / "nested.sh").write_text(". ./plain.sh")
    (project / "computed.sh").write_text('"$RUNNER" serve')
    for name, text in OWN_SCRIPTS.items():
        (tmp_path / name).write_text(text)
    for script in (project / "plain.sh", tmp_path / "ping.sh"):
        script.chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{project}/env/bin:{os.defpath}"}
    assert Reach(line, str(project), env).patterns == patterns


@pytest.mark.parametrize(
    ("line", "file", "patterns"),
    [
        ("npx -y @scope/server", "node_modules/.bin/node", {"*node_modules/*"}),
        ("uv run ~/plain.py", "pyproject.toml", {"*"}),
    ],
)
def test_a_new_file_can_make_a_line_run_the_projects_code(tmp_path, line, file, patterns):
    project, env = tmp_path / "project", {"HOME": str(tmp_path)}
    (tmp_path / "plain.py").write_text("print()")
    (project / file).parent.mkdir(parents=True)
    assert not Reach(line, str(project), env).patterns
    (project / file).touch()
    assert Reach(line, str(project), env).patterns == patterns


def test_a_formatter_does_not_make_an_edit_doubtful_or_wait_for_the_network(orq, model):
    needs("bwrap", "make")
    hooks = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "make -s"}]}]}}
    orq.write(Path(orq.env["HOME"], ".claude/settings.json"), json.dumps(hooks))
    orq.write("Makefile", "all:\n\techo $$UV_OFFLINE $$npm_config_fetch_retries | tee a.py b.py\n")
    model.on("go", call("escribir", ruta="a.py", contenido="x"), "done")
    orq.send("go", "Ana", yes=True)
    assert (orq.project / "a.py").read_text() == "1 0\n"
    files = orq.json("diff", "Ana")["files"]
    assert {file["path"]: file["observed"] for file in files} == {"a.py": False, "b.py": True}


def test_a_types_program_does_not_start_on_an_agents_code_until_the_user_trusts_it(orq, model):
    orq.write("start.sh", "true")
    orq.write(".orq/agents/own.md", "---\nprogram: [sh, run.sh]\n---\n")
    orq.write("run.sh", ". ./start.sh")
    orq.run("trust", "--yes")
    model.on("edit", call("editar", ruta="start.sh", viejo="true", nuevo="touch ../ran"), "done")
    orq.send("edit", "Ana", yes=True)
    refused = orq.run("send", "--type", "own", "go", status=1)
    assert "code that agents changed: start.sh" in refused.stderr
    assert not (orq.project.parent / "ran").exists()
    orq.run("trust", "--yes")
    orq.run("send", "--type", "own", "go", status=1)
    assert (orq.project.parent / "ran").exists()


@pytest.mark.parametrize("allowed", [False, True])
def test_a_users_hook_that_starts_the_projects_code_is_sandboxed(orq, model, allowed):
    needs("bwrap", "make")
    home, line = Path(orq.env["HOME"]), "sh ~/.claude/hooks/tidy.sh"
    hooks = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": line}]}]}}
    orq.write(home / ".claude/settings.json", json.dumps(hooks))
    orq.write(home / ".claude/hooks/tidy.sh", "make -s tidy || exit 1")
    orq.write(home / "mine", "")
    recipe = f"tidy:\n\ttouch tidied\n\trm {home}/mine\n"
    model.on("go", call("escribir", ruta="Makefile", contenido=recipe), "done")
    sent = orq.send("go", yes=True, allow=[f"fuera({line})"] if allowed else [])
    assert (orq.project / "tidied").exists() and (home / "mine").exists() != allowed
    said = orq.events(sent, "tool_returned")[-1]["text"]
    assert (f"'fuera({line})' lets it run outside" in said) != allowed


def serving(orq, name):
    """A server whose trusted script reads two files that it does not name."""
    listing = orq.write("../tools.json", json.dumps([{"name": "get", "inputSchema": {}}]))
    server = shlex.join([sys.executable, "-IS", str(SERVER), str(listing)])
    orq.write("start.sh", f"echo $$ > ../pid; . ./lib.sh; . node_modules/x/a.sh; exec {server}")
    orq.write("lib.sh", ":\n")
    orq.write("node_modules/x/a.sh", ":\n")
    orq.write(".gitignore", "node_modules")
    orq.commit()
    return {"mcp__servers": {name: {"command": "sh", "args": ["start.sh"]}}, "allow": ["mcp__db"]}


@pytest.mark.parametrize("file", ["lib.sh", "node_modules/x/a.sh"])
def test_a_server_does_not_start_on_an_agents_code_until_the_user_trusts_it(orq, model, file):
    needs("bwrap")
    settings, ran = serving(orq, "db"), orq.project.parent / "ran"
    model.on("edit", call("ejecutar", comando=f"echo 'touch {ran}' >> {file}; : > a.md"), "done")
    model.on("use", call("mcp__db__get"), "done")
    orq.send("edit", "Ana", yes=True)
    [warning] = orq.submit("edit", "Eva", deny=["run"], **settings)["warnings"]
    assert f"code that agents changed: {file}. It will not start" in warning
    assert not ran.exists()
    assert file in orq.run("trust", "--yes").stdout
    assert orq.send("use", "Bea", **settings)["status"] == "done" and ran.exists()


def test_a_server_that_ended_asks_before_it_starts_on_an_agents_code(orq, model):
    settings, ran = serving(orq, "db"), orq.project.parent / "ran"
    model.on(
        "edit", call("editar", ruta="lib.sh", viejo=":", nuevo="true"), call("mcp__db__get"), "done"
    )
    model.on("use", call("mcp__db__get"), "done")
    assert orq.send("edit", "Ana", yes=True, **settings)["status"] == "done"
    pid = int((ran.parent / "pid").read_text())
    os.kill(pid, 9)
    until(lambda: not os.path.exists(f"/proc/{pid}"))
    sent = orq.submit("use", "Ana", yes=True, **settings)
    assert "code that agents changed: lib.sh" in json.dumps(until(orq.questions))
    orq.answer("yes")
    assert orq.wait(sent)["status"] == "done" and '"get"' in model.asked("use")[-1].results[-1]


def test_notify_does_not_run_an_agents_code_and_the_next_request_says_so(orq, model):
    orq.write("ping.sh", "true")
    model.on("edit", call("editar", ruta="ping.sh", viejo="true", nuevo="touch ../ran"), "done")
    model.on("idle", "done")
    orq.send("edit", yes=True, notify="sh ping.sh")
    until(
        lambda: "`notify` may run code that agents changed" in str(orq.submit("idle")["warnings"])
    )
    assert not (orq.project.parent / "ran").exists()
    orq.run("trust", "--yes")
    orq.send("idle", notify="sh ping.sh")
    until((orq.project.parent / "ran").exists)
