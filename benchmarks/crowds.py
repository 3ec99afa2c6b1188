"""Many agents at once: a wake, a wide tree, a wide turn, thousands at rest or streaming."""

import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rig import (
    BIN,
    UNLIMITED,
    Figure,
    call,
    command,
    cpu_seconds,
    finish,
    medians,
    memory_bytes,
    ratio,
    require,
    scripted,
    timed,
    until,
    user,
)

from cli.demo.scripted.wire import DELTA_CHARS
from orchestrator.engine.sessions import IDLE_SECONDS

REST_SECONDS = 5
STREAMS = 1000
DELTAS = 300
SECONDS_BETWEEN_DELTAS = 0.1  # about 60 tokens a second
STREAMED = "x" * DELTA_CHARS * DELTAS


def opening(**tasks):
    """A call that opens so many colleagues on each task. `idle` ones get none."""
    each = [task for task, count in tasks.items() for _ in range(count)]
    return call("abrir", colegas=[{} if task == "idle" else {"tarea": task} for task in each])


def wake():
    with scripted() as (orq, model):
        model.on("go", opening(look=50), "waiting", "done")
        model.on("look", "Nothing wrong here. " * 20)
        delays, offset = [], time.time() - time.monotonic()
        for number in range(21):
            results = orq.events(finish(orq, "go", f"Lead{number}"), "result_returned")
            require(len(results) == 51 and model.requests[-1].turn == 2, "50 results and a wake")
            delays.append(model.requests[-1].at + offset - results[-2]["at"])
    measure = "From the last of 50 results to the parent's next model request"
    yield Figure(measure, statistics.median(delays) * 1000, "ms", "≤ 10")


def tree():
    with scripted() as (orq, model):
        orq.write("a.txt", "a line\n" * 300)
        model.on("look", *(call("leer", ruta="a.txt", lineas=n) for n in (100, 200, 300)), "seen")
        for task, team in (("few", {"look": 10}), ("many", {"lead": 10}), ("lead", {"look": 99})):
            model.on(task, opening(**team), "waiting", "done")
        pid, spent, turns = orq.daemon.pid, Counter(), Counter()
        for number, task in enumerate(["few"] * 10 + ["many"] + ["few"] * 10):
            del model.requests[:]
            before = cpu_seconds(pid)
            result = finish(orq, task, f"Lead{number}")
            spent[task] += cpu_seconds(pid) - before
            turns[task] += len(model.requests)
            woken = Counter(event["agent"] for event in orq.events(result, "parent_woken"))
            parents = {event["parent"] for event in orq.events(result, "delegation_spawned")}
            require(woken == dict.fromkeys(parents, 1), "one wake for each parent")
    measure = "CPU a turn in a tree of 1,000 colleagues, against one of 10"
    yield ratio(measure, spent["many"] / turns["many"], spent["few"] / turns["few"], "≤ 1.5")


def wide_turn():
    with scripted() as (orq, model):
        orq.write("a.txt", "a line\n")
        clock, spent = partial(cpu_seconds, orq.daemon.pid), {1000: [], 100: []}
        for number, width in enumerate([*spent] * 3):
            task, agent = f"read {number}", f"Reader{number}"
            model.on(task, [call("leer", ruta="a.txt", lineas=n + 1) for n in range(width)], "seen")
            before = clock()
            result = finish(orq, task, agent)
            spent[width].append((clock() - before) / width)
            seen = [e for e in orq.events(result, "tool_returned") if "error" not in e]
            require(len(seen) == width, f"{width} reads")
    measure = "CPU a call with 1,000 reads in one turn, against 100"
    yield ratio(measure, *map(statistics.median, spent.values()), "≤ 1.5")


def rest():
    """An agent that asks to write a file waits for the user."""
    for crowd, count, gather in (
        ("10,000 colleagues, half waiting and half idle", 10_000, one_team),
        ("2,000 agents waiting in a session each", 2000, own_sessions),
    ):
        with scripted() as (orq, model):
            model.on("write", call("escribir", ruta="a.txt", contenido="a"))
            pid = orq.daemon.pid
            before = memory_bytes(pid)
            asking = gather(orq, model, count)
            until(lambda asking=asking: len(model.requests) > asking, 600)
            time.sleep(IDLE_SECONDS + 2)
            spent = timed(lambda: time.sleep(REST_SECONDS), lambda pid=pid: cpu_seconds(pid))
            each = (memory_bytes(pid) - before) / count / 1024
            require(len(orq.questions()) == asking, f"{asking} questions")
            [listing] = medians(command(orq, "orq", "questions"), rounds=3)
        yield Figure(f"{crowd}: CPU at rest", round(100 * spent / REST_SECONDS, 2), "%", "≤ 0")
        yield Figure(f"{crowd}: memory each, with its conversation", each, "KiB", "≤ 20")
        yield Figure(f"`orq questions` with their {asking:,} questions", listing * 1000, "ms")


def one_team(orq, model, count):
    model.on("go", opening(lead=100), "waiting")
    model.on("lead", opening(write=count // 200, idle=count // 200 - 1), "waiting")
    orq.submit("go", "Ana", **UNLIMITED)
    return count // 2


def own_sessions(orq, model, count):
    for number in range(count):
        orq.submit("write", f"Agent{number}", new=True)
    return count


def streaming():
    with tempfile.NamedTemporaryFile("w") as script:
        print(f'task = [{{reply = [{{text = "{STREAMED}"}}]}}]', file=script, flush=True)
        serve = [BIN / "orq", "scripted", script.name, f"--pace={SECONDS_BETWEEN_DELTAS}"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
            try:
                with user(server.stdout.readline().strip()) as orq:
                    yield from stream_through(orq)
            finally:
                server.terminate()


def stream_through(orq):
    def submit(number):
        return orq.submit("talk", f"Agent{number}", new=True, model__concurrency=STREAMS)

    orq.start()
    with ThreadPoolExecutor(8) as pool:
        sent = list(pool.map(submit, range(STREAMS)))
    time.sleep(1)
    pid, began = orq.daemon.pid, time.perf_counter()
    before = cpu_seconds(pid)
    [busy] = medians(command(orq, "orq", "agents"))
    share = (cpu_seconds(pid) - before) / (time.perf_counter() - began)
    require(all(view["state"] == "working" for view in orq.agents().values()), "all to stream")
    done = sum(orq.wait(request)["text"] == STREAMED for request in sent)
    seconds = [orq.events(request, "model_turn")[0]["seconds"] for request in sent]
    rate = sum(DELTAS / each for each in seconds)
    [idle] = medians(command(orq, "orq", "agents"))
    detail = f"{rate:,.0f} deltas a second, at {share:.0%} of a core"
    yield Figure("Of 1,000 agents streaming at once, those that finish", done, "", "≥ 1000", detail)
    yield ratio("`orq agents` meanwhile, against the same agents idle", busy, idle, "≤ 3")
