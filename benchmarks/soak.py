"""SIGKILL to a real daemon at random moments of team runs. Exits 1 on any fault.

Run: python -P benchmarks/soak.py [--kills 1000] [--seed 0]

Each daemon is forked from a process that has done the imports and nothing else, so a kill lands on
work and not on an import. Most come after a random number of new events and a random delay; one in
ten comes while the daemon is starting and taking up what the last one left.
"""

import itertools
import os
import random
import sys
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from crashing import Forked, TeamRun, patiently, run_benchmark, script_the_team, tally
from harness import PATIENCE_SECONDS, ModelServer, Orq, call

from orchestrator.history.verify import verify

RUNS_AT_ONCE = 2
MAX_EVENTS_BETWEEN_KILLS = 16
MAX_DELAY_SECONDS = 0.03
SHARE_WHILE_STARTING = 0.1
KEPT_REQUESTS = 500
SERVER = "echo served >> starts; exec python3 -u -m http.server 3000 --bind 127.0.0.1"
CLIENT = "curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:3000/starts"
END_SECONDS = 10
IN_FLIGHT = """
SELECT data ->> 'name' FROM events AS called
WHERE type = 'tool_called' AND session IN (SELECT session FROM agents WHERE busy) AND NOT EXISTS (
    SELECT 1 FROM events WHERE session = called.session AND seq > called.seq
    AND type = 'tool_returned' AND agent = called.agent AND data ->> 'call' = called.data ->> 'call'
) UNION SELECT 'any request' FROM agents WHERE busy
"""


def kill_often(daemon, kills, dice):
    """What was in flight at how many of the kills, and how often a daemon made no progress."""
    in_flight, stalls, start_seconds = Counter(), 0, 0.1
    for done in range(1, kills + 1):
        if done > 1 and dice.random() < SHARE_WHILE_STARTING:
            daemon.launch()
            time.sleep(dice.uniform(0, start_seconds))
            in_flight["a start"] += 1
        else:
            began = time.monotonic()
            daemon.start()
            start_seconds = time.monotonic() - began
            stalls += not logs_more(daemon, dice.randint(0, MAX_EVENTS_BETWEEN_KILLS))
            time.sleep(dice.uniform(0, MAX_DELAY_SECONDS))
        daemon.kill()
        with daemon.read() as reader:  # read-only, so the next daemon finds the WAL as it was left
            in_flight.update(name for (name,) in reader.query(IN_FLIGHT))
        if done % 50 == 0:
            print(f"{done} kills", file=sys.stderr, flush=True)
    return in_flight, stalls


def logs_more(daemon, events):
    goal = daemon.api("GET", "/status")["seq"] + events
    deadline = time.monotonic() + PATIENCE_SECONDS
    while daemon.api("GET", "/status")["seq"] < goal:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def serve_once(daemon, model, folder, name):
    """A server starts once, answers a later request, and ends with a cancel. Gives the faults."""
    user = Orq(daemon, model, folder, name)
    for text in ("start the server", "try the server"):
        sent = patiently(user.post, "/requests", {"yes": True}, text=text, agent="Sol", key=text)
        answer = patiently(user.wait, sent)["text"]
    patiently(user.act, "cancel", "Sol")
    return {
        "background commands lost or repeated": answer != "served\n[exit 0]",
        "background commands that outlived a cancel": len(patiently(user.get, "/jobs")),
    }


def try_thrice(daemon, model, folder, name):
    """Of three attempts that would all pass, one reaches the project, once. Gives the faults."""
    user = Orq(daemon, model, folder, name)
    user.write("won.txt", "")
    user.commit()
    settings = {"yes": True, "check": "grep -q won won.txt"}
    sent = patiently(user.post, "/requests", settings, text="race", key="race", tries=3)
    view = patiently(user.wait, sent)
    winners = [attempt for attempt in view["attempts"] if attempt["state"] == "integrated"]
    counts = (len(winners), len(user.events(sent, "files_changed")), user.read("won.txt"))
    with daemon.read() as reader:
        is_wrong = view["status"] != "done" or len(view["attempts"]) != 3
        is_wrong = is_wrong or bool(verify(reader, sent["session"]))
    return {
        "tries unfinished or wrong": is_wrong,
        "tries without one winner, integrated once": counts != (1, 1, "won\n"),
    }


def processes_left(folder):
    """Those that name the folder or run in it, once all have had time to end."""
    deadline = time.monotonic() + END_SECONDS
    while True:
        found = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = os.fsdecode((process / "cmdline").read_bytes())
                found += f"{folder}/" in words + os.readlink(process / "cwd")
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


def soak(folder, kills, seed):
    """The runs, what the kills interrupted, and the count of each fault."""
    daemon, model = Forked(folder), ModelServer()
    model.requests = deque(maxlen=KEPT_REQUESTS)
    script_the_team(model)
    model.on("start the server", call("ejecutar", comando=SERVER, fondo=True), "started")
    model.on("try the server", call("ejecutar", comando=CLIENT), lambda r: r.results[0])
    model.on("race", call("ejecutar", comando="echo won >> won.txt"), "raced")
    of_others = Counter()
    runs, numbers, enough = [], itertools.count(1), threading.Event()

    def play():
        while not enough.is_set():
            runs.append(TeamRun(daemon, model, folder, f"run{next(numbers)}").play())
            of_others.update(serve_once(daemon, model, folder, f"server{next(numbers)}"))
            of_others.update(try_thrice(daemon, model, folder, f"tries{next(numbers)}"))

    try:
        with ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
            players = [pool.submit(play) for _ in range(RUNS_AT_ONCE)]
            try:
                in_flight, stalls = kill_often(daemon, kills, random.Random(seed))
            finally:
                enough.set()
            daemon.start()
            for player in players:
                player.result()
    finally:
        daemon.stop()
        model.close()
    own = {"daemons that stalled": stalls, "processes left": processes_left(folder)}
    return runs, in_flight, tally(runs, daemon, model) | dict(of_others) | own


if __name__ == "__main__":
    run_benchmark(soak, __doc__, "kills", 1000)
