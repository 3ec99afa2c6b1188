"""How a team's time falls with more workers, and what a remote call adds to a local one.

Run: python benchmarks/workers.py [calls|team]    It needs `.ci/temporal`.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from cluster import Cluster
from harness import Daemon, ModelServer, Orq, call

COLLEAGUES, COMMAND_SECONDS, SLOTS = 16, 5, 2
ROUNDS = 20
FILES = 200
CALLS = {
    "leer": lambda n: call("leer", ruta=f"src/{n}.py"),
    "buscar": lambda n: call("buscar", patron=f"value = {n}$"),
    "escribir": lambda n: call("escribir", ruta=f"new/{n}.py", contenido=f"{n}\n"),
    "ejecutar, no change": lambda n: call("ejecutar", comando=f"sh -c 'exit 0' {n}"),
    "ejecutar, one change": lambda n: call("ejecutar", comando=f"echo {n} > out"),
}


def run_team(orq, cluster, task, count, *replies, how="remoto"):
    """Returns the session's events and the seconds that the request took."""
    team = [{"tarea": task, how: True}] * count
    orq.model.on(f"lead {task}", call("abrir", colegas=team), "waiting", "done")
    orq.model.on(task, *replies, "finished")
    began = time.monotonic()
    sent = orq.submit(f"lead {task}", new=True, yes=True, **cluster.settings)
    while orq.events(sent, "result_returned", sent["agent"]) == []:
        try:
            orq.wait(sent)
        except TimeoutError:
            continue
    seconds, events = time.monotonic() - began, orq.events(sent)
    returned = [event for event in events if event["type"] == "tool_returned"]
    if len(returned) != 1 + count * len(replies) or any(e.get("error") for e in returned):
        raise SystemExit(f"{task} went wrong: {returned}")
    return events, seconds


def call_milliseconds(orq, cluster, name, how):
    """From the model's turn to the call's observation, past the first, which takes the lease."""
    replies = map(CALLS[name], range(ROUNDS + 1))
    events, _ = run_team(orq, cluster, f"{name} {how}", 1, *replies, how=how)
    own = [event for event in events if event["agent"] != events[0]["agent"]]
    turns, ends = (
        [e["at"] for e in own if e["type"] == t] for t in ("model_turn", "tool_returned")
    )
    return statistics.median(1000 * (b - a) for a, b in zip(turns[1:], ends[1:], strict=False))


def calls(orq, cluster):
    print(f"A call, median of {ROUNDS}, in a project of {FILES} files. Target: adds under 200 ms.")
    for name in CALLS:
        local, remote = (call_milliseconds(orq, cluster, name, h) for h in ("aislado", "remoto"))
        print(f"  {name:22}{local:5.0f} ms local {remote:5.0f} ms remote {remote - local:+5.0f} ms")


def team(orq, cluster):
    print(f"{COLLEAGUES} colleagues, a {COMMAND_SECONDS} s command each, {SLOTS} slots a worker.")
    wait, seconds = call("ejecutar", comando=f"sleep {COMMAND_SECONDS}"), {}
    for workers in (1, 4):
        if more := workers - len(cluster.machines):
            cluster.add(more, SLOTS)
        run_team(
            orq, cluster, f"warm {workers}", workers * SLOTS, call("ejecutar", comando="sleep 1")
        )
        seconds[workers] = run_team(orq, cluster, f"wait {workers}", COLLEAGUES, wait)[1]
        print(f"  {workers} worker(s): {seconds[workers]:.1f} s")
    print(f"  {seconds[1] / seconds[4]:.2f}x sooner. Target: at least 3.2x.")


def main(*parts):
    print(f"{os.cpu_count()} processors, load {os.getloadavg()[0]:.1f}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "cluster"), options=()) as cluster,
    ):
        cluster.callback((model := ModelServer()).close)
        cluster.callback((daemon := Daemon(Path(folder))).stop)
        orq = Orq(daemon, model, Path(folder))
        for number in range(FILES):
            orq.write(f"src/{number}.py", f"value = {number}\n" * 40)
        orq.commit()
        cluster.add(1, SLOTS)
        for part in (calls, team):
            if not parts or part.__name__ in parts:
                part(orq, cluster)


if __name__ == "__main__":
    main(*sys.argv[1:])
