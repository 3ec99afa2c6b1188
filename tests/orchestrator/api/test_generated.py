"""Schemathesis, with its default checks, on the API's description.

Generated values name any path and address, so all of it runs with no network, and can write only
to a folder of its own. `SCHEMATHESIS_EXAMPLES=50 pytest -s` makes the long run, of every phase.
"""

import json
import os
import socket
import subprocess
import sys
import threading

from forking import CHECKOUT
from harness import TOOLS, call, needs, scrubbed

SCHEMATHESIS = TOOLS / "schemathesis/bin/schemathesis"
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES")
QUICK = ["--phases", "fuzzing", "-n", "3", "--exclude-path-regex", "^/(shutdown|events)$"]
PORT = 8000  # in a network of its own
SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix)
OPTIONS = (
    *("request", "at", "paths", "all", "redo", "onto", "type", "tries", "models", "attachments"),
    *("steer", "compact", "key", "number", "name", "model", "old", "token", "since", "worktree"),
)


def test_generated_requests_find_no_fault(tmp_path):
    needs("bwrap", SCHEMATHESIS)
    python = (SCHEMATHESIS.with_name("python").resolve()).parents[1]
    shown = (*SYSTEM, CHECKOUT, SCHEMATHESIS.parents[1], python)
    box = ["bwrap", "--unshare-all", "--die-with-parent", "--dev", "/dev", "--proc", "/proc"]
    box += ["--tmpfs", "/tmp", *(word for path in shown for word in ("--ro-bind-try", path, path))]
    only = ["-o", "python_functions=confined", "-p", "no:cacheprovider", "--timeout=0", "-qs"]
    passed = {
        "ORQ_TEST_TOOLS": str(TOOLS),
        "SCHEMATHESIS_EXAMPLES": EXAMPLES or "",
        "TMPDIR": "/tmp",
    }
    done = subprocess.run(
        [*box, sys.executable, "-m", "pytest", *only, "--tb=short", __file__],
        env=scrubbed(tmp_path) | passed,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert "1 passed" in done.stdout


def confined(own_orq, model, tmp_path):
    orq, model.strict = own_orq, False
    env = orq.env | {"REAL_NAMES": json.dumps(real_names(orq, model))}
    env["SCHEMATHESIS_HOOKS"] = str(CHECKOUT / "tests/support/real_names.py")
    # The event stream never ends, so a case waits for its first event.
    (tmp_path / "schemathesis.toml").write_text("max-stream-events = 1\n")
    words = ["run", f"http://127.0.0.1:{port_to(orq.home)}/openapi.json", "--seed", "1"]
    words += ["-n", EXAMPLES] if EXAMPLES else QUICK
    done = subprocess.run([SCHEMATHESIS, *words, "--no-color"], cwd=tmp_path, env=env)
    assert "crashed" not in orq.home.daemon_log.read_text()
    assert done.returncode == 0


def real_names(orq, model):
    """Makes what the routes act on: finished work, a worktree, a server, a question, a peer."""
    orq.write("start.txt", "start\n")
    orq.commit()
    write = call("escribir", ruta="a.txt", contenido="a\n")
    model.on("write", write, "Written.")
    server = f"{sys.executable} -m http.server {PORT} -b 127.0.0.1"
    model.on("serve", call("ejecutar", comando=server, fondo=True), "Serving.")
    model.on("sleep", call("ejecutar", comando="echo up; sleep 3600", fondo=True), "Asleep.")
    model.on("ask", call("preguntar", pregunta="Which?"), "Thanks.")
    model.on("", "Noted.", forever=True)
    plain = {"yes": True, "sandbox": "off", "allow": ["ejecutar"]}
    done = orq.send("write", "Ana", **plain)
    orq.wait(orq.post("/requests", plain, text="write", agent="Bea", worktree=True))
    orq.send("serve", "Cora", **plain)
    orq.send("sleep", "Silvia", **plain)
    [question] = orq.send("ask", "Quim")["questions"]
    (peer := orq.other()).send("greet", "Pia")
    (moved := orq.other()).send("greet", "Mia")
    new_place = moved.project.rename(moved.project.with_name("moved"))
    login = {"server": "docs", "settings": {"mcp.servers": {"docs": {"url": f"{model.url}/mcp"}}}}
    caller = {"folder": str(orq.project), "env": orq.env, "settings": {}}
    token = {"token": orq.post("/programs/attach")["token"]}
    spare = {"agent": orq.send("greet", "Eva")["agent"]}
    return {
        "": caller | {"agent": "Ana", "session": done["session"]},
        "options": OPTIONS,
        "/agent": {"name": "Ana", "folder": caller["folder"]},
        "/agents/bisect": {"check": "test ! -e a.txt", "settings": plain},
        "/agents/integrate": {"agent": "Bea"},
        "/agents/land": {"branch": "landed"},
        "/events": {"after": 0},
        "/forks": {"at": orq.events(done)[-1]["seq"]},
        "/jobs/output": {"agent": "Cora", "folder": caller["folder"]},
        "/lines": spare | {"other": f"Pia@{peer.name}"},
        "/programs/call": token | {"name": "mirar"},
        "/programs/tools": token,
        "/questions/{id}": {"id": question["id"]},
        "/sessions/{session}/requests/{request}": {"request": done["request"]},
        "/trust/write": {"digest": orq.post("/trust/read")["digest"]},
        "/why": {"path": "start.txt", "line": 1},
        **dict.fromkeys(("/requests", "/agents/clear", "/agents/dismiss"), spare),
        **dict.fromkeys(("/logins/start", "/logins/wait", "/logins/end"), login),
        "/jobs/forward": {"agent": "Cora", "port": PORT},
        "/jobs/stop": {"agent": "Silvia"},
        "/projects/relocate": {"folder": str(new_place), "old": str(moved.project)},
        "/questions": {"session": question["session"]},
        "/programs/attach": {"agent": ""},
    }


def port_to(home):
    """Schemathesis speaks only TCP."""
    listener = socket.create_server(("127.0.0.1", 0))

    def copy(source, sink):
        try:
            while data := source.recv(65_536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass  # the other side has left

    def serve():
        while True:
            client, daemon = listener.accept()[0], socket.socket(socket.AF_UNIX)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with home.socket_address() as address:
                daemon.connect(address)
            for sides in ((client, daemon), (daemon, client)):
                threading.Thread(target=copy, args=sides, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]
