"""A daemon that is cheap to kill, and a team run that shows whatever was lost or done twice."""

import argparse
import contextlib
import http.client
import os
import re
import runpy
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from forking import CHECKOUT, fork_daemon
from harness import PATIENCE_SECONDS, ApiError, Daemon, Orq, call, until

from orchestrator.history.verify import verify

LOST = (OSError, http.client.HTTPException)  # what a client gets from a daemon that dies
FAULTS = (
    "runs unfinished or wrong",
    "acknowledged requests lost",
    "requests doubled",
    "acknowledged answers lost",
    "commands repeated",
    "commands missed",
    "edits doubled",
    "edits missed",
    "wakes missed",
    "wakes doubled",
    "line messages missed or doubled",
    "compactions missed or doubled",
    "questions missed or doubled",
    "stray files",
    "calls that failed",
    "sessions that fail verify",
)


class Forked(Daemon):
    """A real daemon, started by forking.py."""

    def launch(self):
        """Returns before the daemon is ready."""
        self.home.create()
        self.child = fork_daemon(self.env)

    def start(self):
        if not self.pid:
            self.launch()
            until(lambda: self.pid or not self.alive())
            assert self.pid, self.home.daemon_log.read_text()

    def alive(self):
        with contextlib.suppress(ProcessLookupError):
            return os.kill(self.child, 0) is None

    def kill(self):
        os.kill(self.child, signal.SIGKILL)
        until(lambda: not self.alive() and self.gone())

    def crash(self):
        self.kill()
        self.start()

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.home.log, isolation_level=None)) as db:
            return db.execute(statement, values).fetchall()

    def peak_megabytes(self):
        status = Path(f"/proc/{self.child}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def patiently(action, *arguments, **fields):
    """Tries again for as long as daemons die under it."""
    deadline = time.monotonic() + 5 * PATIENCE_SECONDS
    while True:
        try:
            return action(*arguments, **fields)
        except LOST:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


# The team run. No edit or command of it is harmless to repeat.


def appends(printing):
    return call("ejecutar", comando=f"{printing} >> ran.txt; sleep 0.05; echo ok")


def inserts(word, path="list.txt"):
    return call("editar", ruta=path, viejo="END", nuevo=f"{word}\nEND")


def asks_the_shop(request):
    project = re.search(r"in the project ([\w-]+)", request.system)[1]
    fields = {"agente": "Luis", "tema": "ports", "mensaje": "which port?"}
    return call("conversar", proyecto=f"{project}-shop", **fields)


def script_the_team(model):
    team = [
        {"nombre": "Eva", "tarea": "build the package"},
        {"nombre": "Noa", "tarea": "write the notes", "aislado": True},
        {"tarea": "ask the shop"},
    ]
    finds = call("delegar", encargo="find the version")
    model.on(
        "ship the release",
        [finds, finds],
        call("abrir", colegas=team),
        "waiting",
        [call("integrar", agente="Noa"), call("decir", agente="Eva", mensaje="polish the package")],
        "waiting",
        "shipped",
    )
    model.on("find the version", call("buscar", patron="^version"), lambda r: r.results[0])
    model.on(
        "build the package",
        call("leer", ruta="long.txt"),
        [call("leer", ruta="list.txt"), inserts("one"), appends("echo build"), inserts("two")],
        "built",
    )
    asked_about = appends("""awk 'BEGIN { print "polish" }'""")
    model.on("polish the package", [asked_about, inserts("three")], "polished")
    model.on(
        "write the notes",
        [call("leer", ruta="notes.txt"), inserts("note", "notes.txt")],
        [
            call("escribir", ruta="new.txt", contenido="new\n"),
            call("ejecutar", comando="echo isolated >> new.txt"),
        ],
        "written",
    )
    model.on("ask the shop", asks_the_shop, lambda request: f"port {request.results[0]}")
    model.on("open the shop", "open")
    model.on("which port?", "8080")
    model.summaries("The long file was read.")


class TeamRun:
    """Subagents, a compaction, questions, a line, edits, commands, a worktree and a check."""

    SETTINGS = {
        "allow": ["change", "ejecutar(echo *)", "ejecutar(sleep *)"],
        "model.compact_at": 6000,
        "check": "echo check >> ran.txt",
    }
    COMMANDS = {"ran.txt": ["build", "polish", "check"], "new.txt": ["new", "isolated"]}
    EDITS = {"list.txt": ["one", "two", "three", "END"], "notes.txt": ["note", "END"]}

    def __init__(self, daemon, model, folder, name):
        self.user = Orq(daemon, model, folder, name)
        self.shop = self.user.other(f"{name}-shop")
        self.user.write("long.txt", "version 2\n" + "filler text, line after line\n" * 800)
        for path in self.EDITS:
            self.user.write(path, "END\n")
        self.user.commit()
        self.acknowledged, self.answered, self.forgotten = [], set(), 0
        self.result = {}

    def play(self, **settings):
        with contextlib.suppress(*LOST, ApiError):
            self.ask(self.shop, "Luis", "open the shop", settings)
            self.result = self.ask(self.user, "Ana", "ship the release", self.SETTINGS | settings)
        return self

    def ask(self, user, agent, text, settings):
        sent = patiently(user.post, "/requests", settings, text=text, agent=agent, key=text)
        self.acknowledged.append((sent, text))
        while (result := patiently(user.wait, sent))["status"] == "waiting":
            question = result["questions"][0]
            self.forgotten += question["id"] in self.answered
            with contextlib.suppress(*LOST):
                user.answer("yes", question)
                self.answered.add(question["id"])
        return result

    def faults(self):
        """How many of each, from the files and the log."""
        logs = [self.user.events(sent) for sent, _ in self.acknowledged]
        events = [event for log in logs for event in log]
        kinds = Counter(event["type"] for event in events)
        received = [event for event in events if event["type"] == "request_received"]
        found = Counter({"acknowledged answers lost": self.forgotten})
        for (sent, text), log in zip(self.acknowledged, logs, strict=True):
            kept = any((e["seq"], e.get("text")) == (sent["seq"], text) for e in log)
            found["acknowledged requests lost"] += not kept
        # Two of the user's, two subagents', four colleagues' and the line's.
        found["requests doubled"] = len(received) - 9
        found["line messages missed or doubled"] = abs(sum("line" in e for e in received) - 1)
        found["wakes missed"] = 2 - kinds["parent_woken"]
        found["wakes doubled"] = kinds["parent_woken"] - 2
        found["calls that failed"] = sum(event.get("error") is True for event in events)
        found["commands repeated"], found["commands missed"] = self.surplus_and_lack(self.COMMANDS)
        found["edits doubled"], found["edits missed"] = self.surplus_and_lack(self.EDITS)
        woken = "".join(event["text"] for event in events if event["type"] == "parent_woken")
        found["runs unfinished or wrong"] = int(
            (self.result.get("status"), self.result.get("text")) != ("done", "shipped")
            or not all(word in woken for word in ("built", "written", "port 8080", "polished"))
        )
        found["compactions missed or doubled"] = abs(kinds["memory_compacted"] - 1)
        found["questions missed or doubled"] = abs(kinds["question_asked"] - 2)
        found["stray files"] = len(self.files() - {".git", "long.txt", *self.COMMANDS, *self.EDITS})
        with self.user.daemon.read() as reader:
            self.differences = [verify(reader, sent["session"]) for sent, _ in self.acknowledged]
        found["sessions that fail verify"] = sum(map(bool, self.differences))
        return +found

    def files(self):
        return {path.name for path in self.user.project.iterdir()}

    def surplus_and_lack(self, expected):
        wanted = Counter((path, word) for path, words in expected.items() for word in words)
        written = self.files() & expected.keys()
        found = Counter((path, word) for path in written for word in self.user.read(path).split())
        return (found - wanted).total(), (wanted - found).total()


def tally(runs, daemon, model):
    """The count of each fault. A run that has any is named on stderr."""
    faults = dict.fromkeys(FAULTS, 0)
    for run in runs:
        if found := run.faults():
            print(run.user.name, found, run.result.get("text"), *run.differences, file=sys.stderr)
            faults |= {name: faults[name] + count for name, count in found.items()}
    return faults | {
        "daemon tracebacks": daemon.home.daemon_log.read_text().lower().count("traceback"),
        "invalid model requests": len(model.faults),
        "integrity_check errors": sum(r != ("ok",) for r in daemon.sql("PRAGMA integrity_check")),
    }


def run_benchmark(play, about, counted, default):
    """`play(folder, count, seed)` gives the runs, what happened to them, and each fault's count."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument(f"--{counted}", dest="count", metavar="N", type=int, default=default)
    parser.add_argument("--seed", type=int, default=0)
    options, began = parser.parse_args(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix=f"orq-{play.__name__}-"))
    runs, happened, faults = play(folder, options.count, options.seed)
    print(f"{options.count} {counted} in {time.monotonic() - began:.0f} s")
    print(", ".join(f"{name} {count}" for name, count in happened.most_common()))
    finished = sum(run.result.get("status") == "done" for run in runs)
    print(f"runs finished: {finished} of {len(runs)}")
    for name, count in faults.items():
        print(f"{name}: {count}")
    if any(faults.values()):
        sys.exit(f"The log and the projects are in {folder}.")
    shutil.rmtree(folder)


def benchmark(name):
    """A script of benchmarks/, for a test that runs a short version of it."""
    return SimpleNamespace(**runpy.run_path(str(CHECKOUT / "benchmarks" / f"{name}.py")))
