"""The CPU that each feature takes at a usual size and at ten times it, in all of orq's processes.

A scenario is given 1 or 10. Each time that it yields, it names the work done since the last time.
"""

import json
import os
import shlex
import subprocess
import sys
from urllib.request import urlopen

from chat import on_terminal, read_until
from rig import HERE, Figure, call, descendants_cpu, finish, require, scripted

SET_UP = None  # names work that is not counted
LISTED_SERVER = HERE.parent / "tests/support/listed_server.py"


def source(lines, name="rate"):
    return "".join(f"{name}_{n} = compute({n}, 'old', unit={n % 7})\n" for n in range(lines))


def fill(orq, files):
    for path, text in files.items():
        orq.write(path, text)
    orq.commit()


def work(orq, task, *calls, agent="Ana", **settings):
    orq.model.on(task, *calls, "Done.")
    return finish(orq, task, agent, yes=True, **settings)


def cli(orq, *lines):
    for line in lines:
        orq.run(*shlex.split(line))
        yield f"`orq {line}`"


def canvas(orq, **actions):
    server = orq.spawn("canvas", "--no-open", "--json")
    url = json.loads(server.stdout.readline())["url"]
    yield SET_UP
    for action, asked in actions.items():
        urlopen(url.replace("/?", f"/api/{action}?"), json.dumps(asked).encode()).read()
        yield f"the canvas's {action}"
    server.terminate()
    server.wait()
    yield SET_UP


def changed_files(orq, scale):
    """100 changed files"""
    fill(orq, {f"src/p{n // 20}/m{n}.py": source(20, f"m{n}") for n in range(100 * scale)})
    yield SET_UP
    work(orq, "Rewrite", call("ejecutar", comando="sed -i 1s/old/new/ src/*/*.py"))
    yield "the command that changes them"
    yield from cli(orq, "diff Ana", "replay Ana --html ../run.html", "land Ana --branch b")
    yield from canvas(orq, review={"agent": "Ana"})
    yield from cli(orq, "undo Ana -y", "send Eva --new --worktree --yes Rewrite", "integrate Eva")
    orq.git("checkout", "-q", ".")
    yield from cli(orq, "send --tries 2 --check 'grep -q new src/p0/m0.py' --yes Rewrite")
    yield from cli(orq, "backup ../orq.db", "gc --all --keep 0 -y", "forget Ana -y")
    elsewhere = {"ORQ_HOME": str(orq.project.parent / "restored")}
    orq.run("restore", "../orq.db", env=elsewhere)
    orq.run("daemon", "stop", env=elsewhere)
    yield "`orq restore`"


def shared_files(orq, scale):
    """20 files that the user edits too"""
    fill(orq, {f"m{n}.py": source(20, f"m{n}") for n in range(20 * scale)})
    subprocess.run("sed -i '1i mine' m*.py", shell=True, cwd=orq.project, check=True)
    work(orq, "Rewrite", call("ejecutar", comando="sed -i 9s/old/new/ m*.py"))
    subprocess.run("sed -i '1i more' m*.py", shell=True, cwd=orq.project, check=True)
    yield SET_UP
    yield from cli(orq, "land Ana --branch b", "undo Ana -y")
    yield from cli(orq, "send --tries 2 --check 'grep -q new m0.py' --yes Rewrite")


def big_file(orq, scale):
    """a file of 3,000 lines"""
    fill(orq, {"big.py": source(3000 * scale)})
    read = call("leer", ruta="big.py", lineas=20)
    yield SET_UP
    work(orq, "Miss", read, call("editar", ruta="big.py", viejo=source(8, "rato"), nuevo="x"))
    yield "an edit that misses, with its hint"
    work(orq, "Find", call("buscar", patron="Compute"), call("buscar", patron="old", contexto=2))
    yield "two searches"
    work(orq, "Edit", read, call("editar", ruta="big.py", viejo="unit=3", nuevo="u=3", todas=True))
    yield "an edit of every seventh line"
    orq.write("big.py", "import rates\n" + orq.read("big.py"))
    yield from cli(orq, "diff Ana", "why big.py:5", "replay Ana --html ../run.html", "undo Ana -y")


def conversation(orq, scale):
    """a conversation of 10 requests"""
    fill(orq, {f"m{n}.py": source(100) for n in range(10)})
    yield SET_UP
    for n in range(10 * scale):
        edit = call("editar", ruta=f"m{n % 10}.py", viejo=f"({n}, 'old'", nuevo=f"({n}, 'new'")
        session = work(orq, f"Step {n}.", call("leer", ruta=f"m{n % 10}.py"), edit)["session"]
        orq.model.requests.clear()
    yield "holding it"
    yield from cli(orq, "diff Ana --all", "why m0.py:1", "search compute", "land Ana --branch b")
    yield from cli(orq, "bisect Ana --check '! grep -q new m7.py'", "replay Ana --html ../run.html")
    yield from canvas(orq, review={"agent": "Ana"}, moment={"session": session})
    with on_terminal(orq, "chat", "Ana") as terminal:
        require(read_until(terminal, f"Step {n}."), "the last answer")
    yield "`orq chat Ana`"
    editor, place = orq.spawn("acp"), {"cwd": str(orq.project), "mcpServers": []}
    asked = {"initialize": {"protocolVersion": 1}, "session/load": place | {"sessionId": session}}
    for method, params in asked.items():
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(message), file=editor.stdin, flush=True)
        require("result" in next(m for m in map(json.loads, editor.stdout) if "id" in m), method)
    editor.communicate()
    yield "loading it over ACP"
    for api in ("chat", "responses"):
        orq.env |= orq.model.env_for(api)
        work(orq, f"Load {api}", agent=api)
        yield SET_UP
        work(orq, f"Go on in {api}", *[call("leer", ruta=f"m{n}.py") for n in range(10)])
        yield f"ten more turns in the protocol `{api}`"
    yield from cli(orq, "undo Ana --all -y", "backup ../orq.db", "gc -y", "forget Ana -y")


def set_up(orq, scale):
    """30 skills, commands, rules and MCP tools, and 3 hooks"""
    tools, about = [], "description: Handles the invoices of one kind of customer"
    for n in range(30 * scale):
        for path in (f"skills/s{n}/SKILL.md", f"commands/c{n}.md"):
            orq.write(f".claude/{path}", f"---\n{about}\n---\nRun it.\n")
        orq.write(f".claude/rules/r{n}.md", f"---\npaths: ['p{n}/**']\n---\nKeep it short.\n")
        tools.append({"name": f"get_{n}", "description": about * 5, "inputSchema": {}})
    server = [str(LISTED_SERVER), str(orq.write("tools.json", json.dumps(tools)))]
    orq.write("orq.toml", f"[mcp.servers.shop]\ncommand = {sys.executable!r}\nargs = {server}\n")
    hooks = [{"type": "command", "command": f"true {n}"} for n in range(3 * scale)]
    hooked = {"PreToolUse": [{"matcher": "Write", "hooks": hooks}]}
    fill(orq, {".claude/settings.json": json.dumps({"hooks": hooked})})
    orq.run("trust", "--yes")
    work(orq, "Start")
    yield SET_UP
    work(orq, "Answer", agent="Eva")
    yield "a first message"
    uses = [call("mcp_call", tool=f"mcp__shop__get_{n}", arguments={}) for n in range(9)]
    work(orq, "Use", call("mcp_find", query="invoices"), *uses, allow=["mcp__shop__*"])
    yield "ten MCP calls"
    work(orq, "Write", *[call("escribir", ruta=f"p{n}/a.txt", contenido="a") for n in range(3)])
    yield "three writes with their hooks"
    yield from cli(orq, "doctor")


def output(orq, scale):
    """20 secrets and 1 MB of output"""
    orq.write(".env", "".join(f"K{n}_TOKEN={os.urandom(16).hex()}\n" for n in range(20 * scale)))
    orq.write("log.txt", source(25_000 * scale))
    work(orq, "Start", call("ejecutar", comando="touch a"))
    yield SET_UP
    work(orq, "Print", call("ejecutar", comando="cat log.txt"))
    yield "the command"
    work(orq, "Serve", call("ejecutar", comando="cat log.txt; sleep 600", fondo=True))
    yield "the command in the background"
    yield from cli(orq, "jobs Ana 1", "jobs Ana 1 --stop", "backup ../orq.db")


def dirty_tree(orq, scale):
    """1,000 untracked files"""
    for n in range(1000 * scale):
        orq.write(f"p{n // 20}/m{n}.py", f"a = {n}\n")
    orq.model.on("the end", "All read.")
    yield SET_UP
    work(orq, "Answer")
    yield "a first message"
    with on_terminal(orq, "chat") as terminal:
        require(read_until(terminal, "new agent"), "the chat to open")
        yield SET_UP
        os.write(terminal, b"@m999")
        require(read_until(terminal, "p49/"), "the file to be offered")
        yield "`@` in the chat"
        with open(terminal, "w", closefd=False) as keys:
            keys.write(f" \x1b[200~{source(1000 * scale)}\x1b[201~ the end\r")
        require(read_until(terminal, "All read."), "the answer")
        yield "pasting and sending as many lines"


def measured(scenario, scale):
    with descendants_cpu() as lap, scripted() as (orq, _):
        laps = [(name, lap() * 1000) for name in scenario(orq, scale)]
    return [(name, spent) for name, spent in laps if name is not SET_UP]


def features():
    for scenario in changed_files, shared_files, big_file, conversation, set_up, output, dirty_tree:
        at_ten_times = dict(measured(scenario, 10))
        for name, usual in measured(scenario, 1):
            detail = f"{at_ten_times[name]:,.0f} ms at ten times the size"
            yield Figure(f"With {scenario.__doc__}: {name}", usual, "ms", detail=detail)
