"""SIGKILL to a real daemon at random moments of team runs. Exits 1 on any fault.

Run: python -P benchmarks/soak.py [--kills 1000] [--seed 0]

Each daemon is forked from a process that has done the imports and nothing else, so a kill lands on
work and not on an import. Most come after a random number of new events and a random delay; one in
ten comes while the daemon is starting and taking up what the last one left. An undo and a gc log
little or nothing, so half of those get a kill of their own, at a random part of their usual time.
"""

import itertools
import json
import os
import random
import sys
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from crashing import LOST, Forked, TeamRun, patiently, run_benchmark, script_the_team, tally
from harness import PATIENCE_SECONDS, ModelServer, Orq, call, until

from orchestrator.history.verify import verify

RUNS_AT_ONCE = 2
MAX_EVENTS_BETWEEN_KILLS = 16
MAX_DELAY_SECONDS = 0.03
SHARE_WHILE_STARTING = 0.1
KEPT_REQUESTS = 500
SERVER = "echo served >> starts; exec python3 -u -m http.server 3000 --bind 127.0.0.1"
CLIENT = "curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:3000/starts"
END_SECONDS = 10
HOOKS = {"PreToolUse": "before", "PostToolUse": "after"}
CHANGES = "for n in $(seq 40); do echo changed >> $n.txt; done; rm gone.txt; echo new > new.txt"
IN_FLIGHT = """
SELECT data ->> 'name' FROM events AS called
WHERE type = 'tool_called' AND session IN (SELECT session FROM agents WHERE busy) AND NOT EXISTS (
    SELECT 1 FROM events WHERE session = called.session AND seq > called.seq
    AND type = 'tool_returned' AND agent = called.agent AND data ->> 'call' = called.data ->> 'call'
) UNION SELECT 'any request' FROM agents WHERE busy
UNION SELECT 'a question' FROM events WHERE type = 'question_asked'
AND seq IN (SELECT max(seq) FROM events
    WHERE session IN (SELECT session FROM agents WHERE busy) GROUP BY session)
"""


class Targets:
    """Calls that are under way, and that the killer aims at."""

    def __init__(self):
        self.under_way, self.seconds = {}, {"an undo": 0.2, "a gc": 0.5}

    @contextmanager
    def of(self, name):
        began = time.monotonic()
        self.under_way[threading.get_ident()] = name
        try:
            yield
            self.seconds[name] = time.monotonic() - began
        finally:
            del self.under_way[threading.get_ident()]

    def wait_for_a_kill(self, dice):
        """Whether one is to be cut. Else they have all ended."""
        names = list(self.under_way.values())
        if names and dice.random() < 0.5:
            time.sleep(dice.uniform(0, self.seconds[names[0]]))
            return True
        until(lambda: not self.under_way)
        return False


def kill_often(daemon, kills, dice, targets):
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
            events = dice.randint(0, MAX_EVENTS_BETWEEN_KILLS)
            stalls += not logs_more(daemon, events, lambda: targets.wait_for_a_kill(dice))
            time.sleep(dice.uniform(0, MAX_DELAY_SECONDS))
        in_flight.update(set(targets.under_way.copy().values()))
        daemon.kill()
        with daemon.read() as reader:  # read-only, so the next daemon finds the WAL as it was left
            in_flight.update(name for (name,) in reader.query(IN_FLIGHT))
        if done % 50 == 0:
            print(f"{done} kills", file=sys.stderr, flush=True)
    return in_flight, stalls


def logs_more(daemon, events, is_time):
    goal = daemon.api("GET", "/status")["seq"] + events
    deadline = time.monotonic() + PATIENCE_SECONDS
    while daemon.api("GET", "/status")["seq"] < goal and not is_time():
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
    is_wrong = view["status"] != "done" or len(view["attempts"]) != 3 or is_unsound(daemon, sent)
    return {
        "tries unfinished or wrong": is_wrong,
        "tries without one winner, integrated once": counts != (1, 1, "won\n"),
    }


def hook_and_ask(daemon, model, folder, name):
    """Each hook runs once, in order, and each answer has its effect once. Gives the faults."""
    user = Orq(daemon, model, folder, name)
    home = folder / f"{name}-home"
    lines = {event: f"echo {word} >> order.txt; sleep 0.05" for event, word in HOOKS.items()}
    hooks = {
        event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": line}]}]
        for event, line in lines.items()
    }
    user.write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    user.env["HOME"] = str(home)
    sent = patiently(user.post, "/requests", text="ask me", agent="Ada", key="ask me")
    answers, answered, lost = {"which": "blue", "allowed": "yes", "refused": "no"}, set(), 0
    while (view := patiently(user.wait, sent))["status"] == "waiting":
        question = view["questions"][0]
        lost += question["id"] in answered
        answer = next(answers[word] for word in answers if word in question["text"])
        with suppress(*LOST):
            user.answer(answer, question)
            answered.add(question["id"])
    counts = [len(user.events(sent, f"question_{type}")) for type in ("asked", "answered")]
    order = ["before", "allowed", "after", "before"]
    return {
        "hooks missed, repeated or out of order": user.read("order.txt").split() != order,
        "questions asked or answered other than once": counts != [3, 3],
        "answers that were lost": lost + ("blue" not in view["text"]),
        "hooked sessions that fail verify": is_unsound(daemon, sent),
    }


def undo_and_collect(daemon, model, folder, name, targets):
    """An undo is whole or absent, logged once, and a gc takes nothing that it needs."""
    user = Orq(daemon, model, folder, name)
    for file in ("gone", *range(1, 41)):
        user.write(f"{file}.txt", f"{name} {file}\n")

    def files():
        return {path.name: path.read_text() for path in user.project.glob("[!.]*")} | {
            path.name: "" for path in user.project.glob(".orq*")
        }

    states = [files()]
    sent = patiently(user.post, "/requests", {"yes": True}, text="change", agent="Una", key="c")
    patiently(user.wait, sent)
    states.append(files())
    wrong = states[0] == states[1]
    for undos in (1, 2, 3):  # the second brings the changes back
        if undos == 2:  # only once, since a gc reads every session so far
            with suppress(*LOST), targets.of("a gc"):
                user.api("POST", "/gc", {"keep": 1})
        patiently(user.api, "GET", "/status")
        while (logged := len(user.events(sent, "files_changed"))) < undos:
            wrong += files() != states[undos % 2]
            with suppress(*LOST), targets.of("an undo"):
                user.post("/agents/undo", agent="Una", request=sent["request"], yes=True)
            patiently(user.api, "GET", "/status")  # a new daemon first finishes what was cut
        wrong += logged != undos or files() != states[1 - undos % 2]
    return {
        "undos half done, doubled or wrong after a gc": wrong,
        "undone sessions that fail verify": is_unsound(daemon, sent),
    }


def is_unsound(daemon, sent):
    with daemon.read() as reader:
        return bool(verify(reader, sent["session"]))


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
    asks = [call("ejecutar", comando=f"echo {w} >> order.txt") for w in ("allowed", "refused")]
    model.on("ask me", *asks, call("preguntar", pregunta="which colour?"), lambda r: r.results[-1])
    model.on("change", call("ejecutar", comando=CHANGES), "changed")
    of_others, targets = Counter(), Targets()
    runs, numbers, enough = [], itertools.count(1), threading.Event()

    def team(*where):
        runs.append(TeamRun(*where).play())
        return {}

    parts = (team, serve_once, partial(undo_and_collect, targets=targets), hook_and_ask, try_thrice)

    def play(player):
        """The players start apart, so that even a short soak has every part."""
        for part in itertools.islice(itertools.cycle(parts), 2 * player, None):
            of_others.update(part(daemon, model, folder, f"run{next(numbers)}"))
            if enough.is_set():
                return

    try:
        with ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
            players = [pool.submit(play, number) for number in range(RUNS_AT_ONCE)]
            try:
                in_flight, stalls = kill_often(daemon, kills, random.Random(seed), targets)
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
