"""How `orq` starts: beside a project's own modules, and from a shell's completion."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from harness import call

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def test_pythonpath_reaches_the_agents_commands_and_shadows_nothing_of_orq(orq, model):
    for package in ("events", "cli", "tools", "orchestrator", "click", "msgspec"):
        orq.write(f"{package}/__init__.py", "raise SystemExit('shadowed')\n")
    module, function = PROJECT["scripts"]["orq"].split(":")
    script = [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]

    def run(*words):
        env = orq.env | {"PYTHONPATH": "."}
        done = subprocess.run(
            [*script, *words], cwd=orq.project, env=env, capture_output=True, text=True
        )
        assert "shadowed" not in done.stderr and done.stdout, done.stderr
        return done.stdout

    model.on("go", call("ejecutar", comando='echo "path is $PYTHONPATH"'), "done")
    assert run("send", "--yes", "go") == "done\n"
    assert "path is ." in run("replay", "--full")
    run("replay", "--verify")
    run("doctor")


def test_installed_completion_works_in_bash_and_is_installed_once(orq, tmp_path):
    env = {"HOME": str(tmp_path), "SHELL": "/bin/bash"}
    (startup := tmp_path / ".bashrc").write_text("mine=1")
    for _ in range(2):
        orq.run("--install-completion", env=env)
    assert startup.read_text().startswith("mine=1\n") and startup.read_text().count("orq.sh") == 1
    program = Path(sys.executable).with_name("orq")
    typed = f"COMP_WORDS=(orq send --max-t); COMP_CWORD=2; _orq {program}"
    script = f'source {startup}; {typed}; echo "${{COMPREPLY[@]}}"'
    offered = subprocess.check_output(["bash", "-c", script], env=orq.env, text=True)
    assert offered.split() == ["--max-turns", "--max-tokens"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(orq, shell):
    assert f"{shell}_complete" in orq.run("--show-completion", env={"SHELL": shell}).stdout
