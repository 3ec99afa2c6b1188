"""Real orq against a scripted model. conftest.py serves these as `model`, `orq` and `own_orq`."""

import asyncio
import contextlib
import fcntl
import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import pytest

from cli.demo.scripted.request import Invalid
from cli.demo.scripted.script import Reply, Script
from cli.demo.scripted.server import ScriptedModel
from events.home.paths import Home
from events.log.reader import Reader

BIN = Path(sys.executable).parent
TOOLS = Path(os.environ.get("ORQ_TEST_TOOLS") or Path.home() / ".cache/orq-test-tools")
IN_CI = os.environ.get("CI") == "true"
PATIENCE_SECONDS = 180  # a command that a test expects to be ended must sleep for longer
KEPT_VARIABLES = ("PATH", "TMPDIR", "COVERAGE_PROCESS_START", "COVERAGE_PROCESS_CONFIG")


def needs(*programs):
    """Call it inside a test or fixture, with names on PATH or paths."""
    missing = [
        str(program)
        for program in programs
        if not (os.path.exists(program) if os.path.isabs(program) else shutil.which(program))
    ]
    if missing:
        (pytest.fail if IN_CI else pytest.skip)(f"needs {', '.join(missing)}")


def until(condition, seconds=PATIENCE_SECONDS):
    """Waits for `condition()` to be true, and returns it."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"still false after {seconds} s: {condition}")
        time.sleep(pause := min(pause * 1.5, 0.1))
    return value


def scrubbed(home):
    """An environment with no key, proxy or setting of whoever runs the tests."""
    Path(home).mkdir(parents=True, exist_ok=True)
    kept = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    return kept | {
        "PATH": f"{BIN}{os.pathsep}{kept.get('PATH', os.defpath)}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
    }


# Replies


def call(tool, /, **arguments):
    return Reply(calls=[{tool: arguments}])


def error(status, message="", *, retry_after=None, **fields):
    """An HTTP error, served once; as a task's last reply, served for ever."""
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Reply(status=status, text=message, error=fields, headers=headers, once=True)


def broken(how="drop", reply="This reply never reaches its end."):
    """A stream cut by `drop`, `end`, `stall` or an error type, served once."""
    return once(reply, cut=how)


def once(reply, **fields):
    """For a reply that does not enter M, such as an empty one: the next one has the same turn."""
    return reply_of(reply, once=True, **fields)


def reply_of(reply, **fields):
    """Text, a Reply, or a list of both as one turn. `fields` are Reply's: stop, usage, thinking."""
    if isinstance(reply, str):
        reply = Reply(text=reply)
    elif isinstance(reply, list | tuple):
        parts = [reply_of(part) for part in reply]
        calls = [one for part in parts for one in part.calls]
        reply = Reply(text="".join(part.text for part in parts), calls=calls)
    return msgspec.structs.replace(reply, **fields) if fields else reply


class Held(Reply):
    arrivals: list = []
    gate: threading.Event = msgspec.field(default_factory=threading.Event)

    async def ready(self):
        self.arrivals.append(time.monotonic())
        while not self.gate.is_set():
            await asyncio.sleep(0.01)

    def reached(self, times=1):
        """Waits until the model has been asked for this reply."""
        until(lambda: len(self.arrivals) >= times)

    def release(self):
        self.gate.set()


def held(reply):
    """A reply that waits for `.release()`."""
    return Held(**msgspec.structs.asdict(reply_of(reply)))


def step_of(reply):
    return (lambda request: reply_of(reply(request))) if callable(reply) else reply_of(reply)


class ModelServer(ScriptedModel):
    """Records requests. An invalid one, or one that rewrites its past, fails the test."""

    def __init__(self):
        super().__init__(Script())
        self.requests, self.faults, self.prefixes = [], [], set()
        self.strict = True
        self.in_flight = self.peak = 0
        self.key = f"dummy-key-{secrets.token_hex(6)}"
        self.loop = asyncio.new_event_loop()
        self.url = self.loop.run_until_complete(self.start())
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": self.key}

    def env_for(self, api, name="claude-sonnet-5-6"):
        """Variables that make orq ask this server in another protocol."""
        openai = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.key}
        return self.env | openai | {"ORQ_MODEL_API": api, "ORQ_MODEL": name}

    def on(self, task, *replies, agent="", forever=False):
        """One reply a turn. A last one that is a function of the request answers for ever."""
        steps = [step_of(reply) for reply in replies]
        self.script.add(task, steps, agent, forever or callable(steps[-1]))

    def summaries(self, *replies):
        """Answers to compactions, in order. The last repeats."""
        self.script.summaries = [step_of(reply) for reply in replies]

    def asked(self, task):
        return [request for request in self.requests if request.task == task]

    def admit(self, data, headers, path):
        try:
            return super().admit(data, headers, path)
        except Invalid as fault:
            self.faults.append(f"The API would refuse a request: {fault}")
            raise

    def answer(self, request):
        self.check_it_extends(request)
        try:
            return super().answer(request)
        except Exception as fault:
            self.faults.append(f"A reply function raised {fault!r}")
            return Reply(status=400, text=repr(fault)), ""
        finally:
            request.at = time.monotonic()
            self.requests.append(request)

    def check_it_extends(self, request):
        """What came before the model's last turn must be exactly what the model was sent then."""
        places = request.places
        ends = [a.bound for a, b in pairwise(places) if a.role != b.role == "assistant"]
        opening = next(place.bound for place in places if place.role == "user")
        summarised = request.wants_summary or any(r.wants_summary for r in self.requests)
        compacted = summarised and opening not in self.prefixes
        if ends and ends[-1] not in self.prefixes and not compacted:
            self.faults.append(f"Request {len(self.requests)} does not extend an earlier one")
        self.prefixes.update((opening, places[-1].bound, *ends[-1:]))

    async def messages(self, http):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            return await super().messages(http)
        finally:
            self.in_flight -= 1

    def close(self):
        asyncio.run_coroutine_threadsafe(self.stop(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


# orq


class ApiError(Exception):
    def __init__(self, status, problem):
        super().__init__(f"{status}: {problem['error']}")
        self.status, self.error = status, problem["error"]
        self.candidates, self.usage = problem.get("candidates", []), problem.get("usage")


class Daemon:
    """An ORQ_HOME, and whichever daemon serves it."""

    def __init__(self, folder):
        self.home = Home(folder / "state")
        self.env = scrubbed(folder / "daemon-home") | {"ORQ_HOME": str(self.home.folder)}
        self.verified = set()

    def api(self, method, path, body=None, **query):
        connection = http.client.HTTPConnection("orq")
        with contextlib.closing(connection), self.home.socket_address() as address:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE_SECONDS)
            connection.sock.connect(address)
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, data)
            response = connection.getresponse()
            answer = json.loads(response.read())
        if response.status != 200:
            raise ApiError(response.status, answer)
        return answer

    @property
    def pid(self):
        try:
            return self.api("GET", "/status")["pid"]
        except OSError:
            return None

    def command(self, *words):
        done = subprocess.run(
            [BIN / "orq", "daemon", *words],
            env=self.env,
            cwd=self.env["HOME"],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr

    def start(self):
        if self.pid:
            return
        if "COVERAGE_PROCESS_CONFIG" in self.env:  # `orq daemon` would not pass it on
            line = ["setsid", "-f", sys.executable, "-Pm", "orchestrator.daemon"]
            subprocess.run(line, env=self.env, stdout=subprocess.DEVNULL, check=True)
            until(lambda: self.pid)
        else:
            self.command()

    def kill(self):
        """SIGKILL, as in a crash."""
        if pid := self.pid:
            os.kill(pid, signal.SIGKILL)
            until(lambda: self.gone() or self.pid not in (pid, None))

    def gone(self):
        with contextlib.suppress(FileNotFoundError), open(self.home.lock) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def stop(self):
        """Ends running commands too."""
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):
                self.api("POST", "/shutdown", end_commands=1)
            until(self.gone)
        finally:
            if not self.gone():
                os.kill(int(self.home.lock.read_text().split()[0]), signal.SIGKILL)

    def read(self):
        return contextlib.closing(Reader(self.home.log))

    def verify(self):
        """Every session not yet looked at must follow from its own inputs."""
        from orchestrator.history.verify import verify

        if self.home.log.exists():
            with self.read() as reader:
                sessions = set(reader.sessions()) - self.verified
                self.verified |= sessions
                faults = {session: verify(reader, session) for session in sessions}
            assert not any(faults.values()), faults


class Orq:
    """A user in a fresh git project. Settings are dotted keys, with `__` for the dot."""

    def __init__(self, daemon, model, folder, name=""):
        self.daemon, self.model, self.home = daemon, model, daemon.home
        self.name = name or f"ws-{secrets.token_hex(3)}"
        self.project = folder.resolve() / self.name
        self.env = scrubbed(folder / "home") | model.env | {"ORQ_HOME": str(self.home.folder)}
        self.others, self.processes = [], []
        self.verifies = True  # false for a test that damages the log
        self.api, self.start, self.kill = daemon.api, daemon.start, daemon.kill
        self.project.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", "--template=")

    def other(self, name=""):
        """Another project on the same daemon and model."""
        self.others.append(Orq(self.daemon, self.model, self.project.parent, name))
        return self.others[-1]

    def write(self, path, content):
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def read(self, path):
        return (self.project / path).read_bytes().decode()

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.project, env=self.env, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Start")

    def spawn(self, *words, env=None, **options):
        """Starts the installed `orq`. It is killed at the end of the test."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.project, "text": True, "start_new_session": True} | pipes | options
        command = [BIN / "orq", *map(str, words)]
        self.processes.append(subprocess.Popen(command, env=self.env | (env or {}), **options))
        return self.processes[-1]

    def run(self, *words, input="", status=0, **options):
        """Runs the installed `orq` to its end. `status=None` takes any exit status."""
        process = self.spawn(*words, **options)
        out, err = process.communicate(input, timeout=PATIENCE_SECONDS)
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def post(self, path, settings=None, **fields):
        """Posts a `Caller` with more fields."""
        caller = {"folder": str(self.project), "env": self.env, "settings": settings or {}}
        return self.api("POST", path, caller | fields)

    def get(self, path, **query):
        return self.api("GET", path, folder=self.project, **query)

    def submit(self, text, agent="", **settings):
        """Sends without waiting, and returns the `Accepted`."""
        self.start()
        own = {n: settings.pop(n) for n in ("new", "steer", "key", "type") if n in settings}
        dotted = {name.replace("__", "."): value for name, value in settings.items()}
        return self.post("/requests", dotted, text=text, agent=agent, **own)

    def wait(self, sent):
        """The `RequestView`, once the request is over or waits on a question."""
        return self.api("GET", f"/sessions/{sent['session']}/requests/{sent['request']}", wait=1)

    def send(self, text, agent="", **settings):
        return self.wait(self.submit(text, agent, **settings))

    def act(self, verb, agent):
        """`cancel`, `dismiss`, `recall`, `clear` or `integrate`."""
        return self.post(f"/agents/{verb}", agent=agent)

    def agents(self, **query):
        return {view["name"]: view for view in self.get("/agents", **query)}

    def questions(self):
        return self.get("/questions")

    def answer(self, answer, question=None, why=""):
        """Answers `question`, or the first that this project comes to have."""
        question = question or until(self.questions)[0]
        return self.api("POST", f"/questions/{question['id']}", {"answer": answer, "why": why})

    def events(self, sent, type="", agent=""):
        """A session's events as dicts, from the log. `sent` is its id or anything that holds it."""
        with self.daemon.read() as reader:
            rows = reader.rows(sent if isinstance(sent, str) else sent["session"])
            events = [json.loads(row.data) for row in rows]
        return [e for e in events if type in ("", e["type"]) and agent in ("", e["agent"])]

    def leave(self):
        """Ends this user's clients and requests."""
        for other in self.others:
            other.leave()
        for process in self.processes:
            with process:
                process.kill()
        if self.project.exists() and self.daemon.pid:
            until(self.cancel_all)

    def cancel_all(self):
        resting = ("idle", "dismissed", "damaged")
        busy = [name for name, view in self.agents().items() if view["state"] not in resting]
        for name in busy:
            with contextlib.suppress(ApiError):
                self.act("cancel", name)
        return not busy
