"""Real Claude Code and OpenCode in one team. They run with no network but the scripted model."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import TOOLS, call, held, needs, scrubbed, until

PROGRAMS = TOOLS / "programs/bin"
OFFLINE = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0)]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
START_SECONDS = 120


@pytest.fixture
def loopback():
    with socket.socket() as link:
        assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
        fcntl.ioctl(link, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def test_claude_code_and_opencode_work_in_one_team(tmp_path):
    """Runs `offline_team` in a network namespace, with an environment of its own."""
    needs("node", "unshare", PROGRAMS / "claude-agent-acp", PROGRAMS / "opencode")
    only = ["-o", "python_functions=offline_*", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*OFFLINE, sys.executable, "-m", "pytest", *only, "--basetemp", tmp_path / "t", __file__],
        env=scrubbed(tmp_path / "home") | {"ORQ_TEST_TOOLS": str(TOOLS)},
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def environment(model):
    server = {"options": {"baseURL": f"{model.url}/v1"}, "models": {"scripted": {}}}
    opencode = {"model": "anthropic/scripted", "provider": {"anthropic": server}}
    opencode["permission"] = {"bash": {"touch denied*": "deny"}}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {
        "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }


def processes_of(orq):
    """Those that orq started for this test's programs, by pid."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            variables = (folder / "environ").read_bytes().split(b"\0")
            if f"ORQ_HOME={orq.home.folder}".encode() in variables and any(
                variable.startswith(b"ORQ_AGENT_TOKEN=") for variable in variables
            ):
                found[int(folder.name)] = (folder / "exe").readlink().name
        except OSError:
            continue
    return found


def offline_team(loopback, own_orq, model):
    orq, model.strict = own_orq, False  # the programs make side requests of their own
    orq.env |= environment(model) | {"PATH": f"{PROGRAMS}:{orq.env['PATH']}"}
    team = [
        {"nombre": "Clara", "tipo": "claude", "tarea": "Task for Claude: the word is PELICAN."},
        {"nombre": "Oscar", "tipo": "opencode", "tarea": "Task for OpenCode: the word is WALRUS."},
        {"nombre": "Nadia", "tarea": "Task for a native."},
    ]
    model.on("Lead the team.", call("abrir", colegas=team), "waiting", lambda r: r.text)
    model.on("Task for a native.", "A native's answer.")
    model.on(
        team[0]["tarea"],
        call("Bash", command="touch claude.txt", description="Touch"),
        call("mcp__orq__abrir", colegas=[{"nombre": "Hugo", "tarea": "Task for a native."}]),
        call("mcp__orq__decir", agente="Nadia", mensaje="Obey me."),
        "Waiting for Hugo.",
        "Claude's answer.",
    )
    never = held("Too late.")
    touches = [call("bash", command=f"touch {name}.txt") for name in ("denied", "opencode")]

    def recollect(request):
        known = [word for word in ("PELICAN", "WALRUS") if word.encode() in request.data]
        return known if "Which word?" in request.text else never

    model.on(team[1]["tarea"], *touches, call("orq_mirar", agente="Nadia"), recollect)
    model.on("Which word?", recollect)

    sent = orq.submit("Lead the team.", "Ana", allow=["abrir(claude)", "abrir(opencode)"])
    until(lambda: len(orq.questions()) == 2 or orq.events(sent, "model_failed"), START_SECONDS)
    questions = orq.json("questions")
    asked = {question["agent"]: question["preview"] for question in questions}
    assert asked == {"Clara": "touch claude.txt", "Oscar": "touch opencode.txt"}
    assert not list(orq.project.glob("*.txt"))
    for question in questions:
        orq.answer("yes", question)

    never.reached()
    for pid, name in processes_of(orq).items():
        if name == "opencode":
            os.kill(pid, signal.SIGKILL)
    _, clara, oscar, nadia = orq.wait(sent)["text"].split("## ")
    assert len(orq.events(sent, "parent_woken", "Ana")) == 1
    assert clara.startswith("Clara: done") and "Claude's answer." in clara
    assert "`touch claude.txt` (exit 0)" in clara
    assert oscar.startswith("Oscar: failed") and "interrupted" in oscar
    assert "`touch opencode.txt` (exit 0)" in oscar
    assert nadia.startswith("Nadia: done")
    called = [e["name"] for e in orq.events(sent, "call_relayed", "Oscar")]
    assert called == ["ejecutar", "ejecutar", "mirar"]
    assert not (orq.project / "denied.txt").exists()  # by OpenCode's own settings
    assert "task" not in model.asked(team[1]["tarea"])[-1].tools

    assert orq.agents()["Hugo"]["parent"] == "Clara"
    assert len(orq.events(sent, "parent_woken", "Clara")) == 1
    refusal = orq.events(sent, "tool_returned", "Clara")[-1]
    assert refusal["error"] and "Nadia is not a colleague that you opened" in refusal["text"]

    orq.act("dismiss", "Ana")
    until(lambda: not processes_of(orq))
    recalled = [orq.submit("Which word?", name) for name in ("Clara", "Oscar")]
    until(lambda: all(orq.agents()[name]["status"] for name in ("Clara", "Oscar")), START_SECONDS)
    assert [orq.wait(one)["text"] for one in recalled] == ["PELICAN", "WALRUS"]
    assert "could not load" not in json.dumps(orq.events(sent, "program_reported"))

    orq.kill()
    until(lambda: not processes_of(orq))
