"""Real Claude Code, Codex and OpenCode. They run with no network but the scripted model."""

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
from harness import TOOLS, ApiError, call, held, needs, reply_of, scrubbed, until

from tools.jobs.launcher import relay

PROGRAMS = TOOLS / "programs/bin"
OFFLINE = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0)]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@pytest.fixture
def loopback():
    with socket.socket() as link:
        assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
        fcntl.ioctl(link, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


@pytest.mark.parametrize("name", ["team", "claude_budget", "opencode_budget", "codex", "eval"])
def test_with_real_programs(tmp_path, name):
    """Runs `offline_NAME` in a network namespace, with an environment of its own."""
    programs = ("node", "claude-agent-acp", "codex-acp", "opencode")
    needs("unshare", *(PROGRAMS / program for program in programs))
    only = ["-o", f"python_functions=offline_{name}", "-p", "no:cacheprovider", "--tb=short"]
    done = subprocess.run(
        [*OFFLINE, sys.executable, "-m", "pytest", *only, "--basetemp", tmp_path / "t", __file__],
        env=scrubbed(tmp_path / "home") | {"ORQ_TEST_TOOLS": str(TOOLS)},
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.fixture
def orq(loopback, own_orq, model):
    model.strict = False  # the programs make side requests of their own
    own_orq.env |= environment(model) | {"PATH": f"{PROGRAMS}:{own_orq.env['PATH']}"}
    return own_orq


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


def use_codex(orq, model):
    """Codex sends fields and kinds of tools that orq does not, and the scripted model refuses."""
    settings = Path(orq.env["HOME"], ".codex/config.toml")
    settings.parent.mkdir()
    settings.write_text(
        'model = "gpt-5.2"\nmodel_provider = "mock"\n[analytics]\nenabled = false\n'
        f'[model_providers.mock]\nname = "mock"\nbase_url = "{model.url}/v1"\n'
        'wire_api = "responses"\nenv_key = "ANTHROPIC_API_KEY"\n'
    )
    admit, model.searches = model.admit, []

    def plainly(data, headers, path):
        body = json.loads(data)
        if "input" not in body:  # another program's
            return admit(data, headers, path)
        model.searches += [tool for tool in body.get("tools", []) if tool["type"] == "web_search"]
        items = [item for item in body["input"] if item.get("role") != "developer"]
        if (body.get("text") or {}).get("format"):  # its side request for a title
            items = [{"role": "user", "content": "A title."}]
        known = {"type", "role", "content", "call_id", "name", "arguments", "output"}
        plain = {
            "model": body["model"],
            "stream": True,
            "tools": [tool for tool in body.get("tools", []) if tool["type"] == "function"],
            "input": [{key: item[key] for key in known & item.keys()} for item in items],
        }
        return admit(json.dumps(plain).encode(), headers, path)

    model.admit = plainly
    model.on("A title.", '{"title": "A title"}')


def costing(reply, tokens):
    cached = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "cache_creation": {}}
    return reply_of(reply, usage={"input_tokens": tokens, "output_tokens": 100} | cached)


def only(count, reply):
    """A program does not wait for orq, so it may ask once more before it is stopped: in vain."""
    return lambda request: reply(request) if request.turn < count else held("Too late.")


def offline_claude_budget(orq, model):
    """Haiku 4.5 costs $1 and $5 a million tokens, so each call is $0.0305."""
    orq.write("a.txt", "Reading this needs no permission.")

    def read(request):
        return costing(call("Read", file_path=str(orq.project / "a.txt")), 30_000)

    model.on("Never stop.", only(4, read))
    orq.env["ANTHROPIC_DEFAULT_OPUS_MODEL"] = "home-made"
    with pytest.raises(ApiError, match="price of the program's model, home-made"):
        orq.submit("Never stop.", "Ana", type="claude", budget=0.1)
    assert not model.requests
    model.on("Hi", "Hello.")  # how it tries a model that it does not list
    words = ("--type", "claude", "--model", "claude-haiku-4-5", "--budget", "0.10")
    done = orq.run("send", "Ana", "Never stop.", *words, status=None)
    assert done.returncode and "--budget" in done.stdout + done.stderr
    until(lambda: not processes_of(orq))
    asked = [request for request in model.asked("Never stop.") if request.tools]
    assert {json.loads(request.data)["model"] for request in asked} == {"claude-haiku-4-5"}
    assert len(asked) in (4, 5)
    assert orq.agents()["Ana"]["usage"]["dollars"] == pytest.approx(4 * 0.0305, abs=0.001)

    # For a model that it does not know, its own figure is a guess at another model's price.
    orq.home.settings.write_text('[models."claude-new"]\nprice = [1, 5]')
    model.on("Answer.", costing("Done.", 30_000))
    view = orq.send("Answer.", "Bea", type="claude", model__name="claude-new")
    assert view["usage"]["dollars"] == pytest.approx(0.0305, abs=0.001)


def offline_opencode_budget(orq, model):
    """With no cache, each call is $0.0305, of which ACP tells nothing until the turn ends."""
    orq.write("a.txt", "Reading this needs no permission.")

    def read(request):
        path = str(orq.project / "a.txt")
        return costing(call("read", filePath=path, limit=request.turn + 1), 30_000)

    model.on("Never stop.", only(4, read))
    limited = {"type": "opencode", "budget": 0.1}
    with pytest.raises(ApiError, match="price of the program's model, anthropic/scripted"):
        orq.submit("Never stop.", "Ana", **limited)
    view = orq.send("Never stop.", "Ana", model__name="claude-haiku-4-5", **limited)
    until(lambda: not processes_of(orq))
    asked = [request for request in model.asked("Never stop.") if request.tools]
    assert view["status"] == "limit" and len(asked) in (4, 5)
    assert view["usage"]["dollars"] == pytest.approx(4 * 0.0305, abs=0.005)


def offline_codex(orq, model):
    use_codex(orq, model)
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch\nEOF"
    lines = ("touch a.txt", "echo bad; exit 3", "cat missing.txt", "touch .git/x", patch)
    model.on("Work.", *(call("exec_command", cmd=line) for line in lines), "Done.")
    view = orq.send("Work.", "Ana", type="codex", yes=True)
    assert view["status"] == "done" and view["files"] == ["a.txt", "b.txt"]
    ran = [(command["command"], command["exit"]) for command in view["commands"]]
    assert ran == list(zip(lines, (0, 3, 1, 1), strict=False))  # its sandbox stops the last
    observed = [event["text"] for event in orq.events(view, "tool_returned")]
    assert observed[:2] == ["(no output)", "bad"] and "{'" not in "".join(observed)
    assert model.searches  # which an eval turns off
    assert view["usage"]["dollars"] > 0 and not view["commands_partial"]

    model.on("Never stop.", only(3, lambda _: costing(call("exec_command", cmd="true"), 20_000)))
    view = orq.send("Never stop.", "Bea", type="codex", yes=True, budget=0.1)
    assert view["status"] == "limit" and len(model.asked("Never stop.")) in (3, 4)
    assert view["usage"]["dollars"] == pytest.approx(3 * 0.0364, abs=0.001)


def offline_eval(orq, model):
    """Each works in the sandbox, where it runs a command and does not find the solution."""
    # An address that only the sandbox's proxy leads to, as to a hosted model.
    port = int(model.url.rpartition(":")[2])
    relay.accept(socket.create_server(("127.0.0.2", port)), relay.to_localhost(port))
    model.url = f"http://127.0.0.2:{port}"
    orq.env |= environment(model) | {"ANTHROPIC_BASE_URL": model.url}
    use_codex(orq, model)
    fields = 'request = "Answer."\ncheck = "test -e answer"\neditable = ["answer"]\nexpect = ""\n'
    orq.write("tasks/one/task.toml", fields)
    orq.write("tasks/one/repo/README", "")
    orq.write("tasks/one/solution/answer", "")
    line = f"test -e {orq.project}/tasks || touch answer"

    def answer(request):
        if request.turn or not request.tools:
            return "Done."
        if "exec_command" in request.tools:
            return call("exec_command", cmd=line)
        return call("Bash" if "Bash" in request.tools else "bash", command=line, description="Go")

    model.on("Answer.", answer)
    sides = ("--set", "type=codex", "--also", "type=claude tries=1", "--also", "type=opencode")
    results = orq.json("eval", "tasks", "-n", 1, *sides)["results"]
    assert [result["verdict"] for result in results] == ["passed"] * 3, results
    assert not model.searches


def offline_team(orq, model):
    long = "and here is so much more to say of it " * 5  # a teammate is told how a task starts
    team = [
        {"nombre": "Clara", "tipo": "claude", "tarea": f"For Claude, {long}the word is PELICAN."},
        {
            "nombre": "Oscar",
            "tipo": "opencode",
            "tarea": f"For OpenCode, {long}the word is WALRUS.",
        },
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
    until(lambda: len(orq.questions()) == 2 or orq.events(sent, "model_failed"))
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
    until(lambda: all(orq.agents()[name]["status"] for name in ("Clara", "Oscar")))
    assert [orq.wait(one)["text"] for one in recalled] == ["PELICAN", "WALRUS"]
    assert "could not load" not in json.dumps(orq.events(sent, "program_reported"))

    orq.kill()
    until(lambda: not processes_of(orq))
