"""What a model turn costs: against frameworks, on disk, and in tokens."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from peers.run import WORKLOADS, standin, write_files
from rig import (
    HERE,
    UNLIMITED,
    Figure,
    call,
    cpu_seconds,
    finish,
    held,
    ratio,
    require,
    scripted,
    timed,
    until,
    user,
)

PEERS = HERE / "peers"
PEERS_PYTHON = PEERS / "venv/bin/python"
CPU_BY_PEER = PEERS / "cpu.json"  # for the plot
DURABLE = ("langgraph-tuned", "dbos-tuned")
# At least 3, and nine tenths of what the release reached: 3.1, 3.1, 6.7, 9.5 and 22.
LESS_THAN_DURABLE = {"chain20": 3, "sessions": 3, "fanout": 6.05, "chain200": 8.56, "streamed": 20}
LESS_THAN_BARE = {"chain200": 1.5, "streamed": 4}


def install_peers():
    pins, installed = PEERS / "requirements.txt", PEERS / "venv/requirements.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        subprocess.run([sys.executable, "-m", "venv", "--clear", PEERS / "venv"], check=True)
        subprocess.run([PEERS_PYTHON, "-m", "pip", "install", "-q", "-r", pins], check=True)
        installed.write_text(pins.read_text())
    (PEERS / "venv-orq").unlink(missing_ok=True)
    (PEERS / "venv-orq").symlink_to(sys.prefix)


def peers():
    install_peers()
    runs = defaultdict(lambda: defaultdict(list))
    lines = subprocess.check_output([PEERS / "isolate.sh", PEERS_PYTHON, PEERS / "run.py"])
    for run in map(json.loads, lines.splitlines()):
        require(run["ok"], f"a valid run: {run}")
        runs[run["workload"]][run["peer"]].append(run["cpu_ms_turn"])
    cpu = {w: {peer: statistics.median(ms) for peer, ms in runs[w].items()} for w in WORKLOADS}
    CPU_BY_PEER.write_text(json.dumps(cpu))

    def less(workload, peer, times):
        ours, theirs = cpu[workload]["orq"], cpu[workload][peer]
        measure = f"CPU a turn on `{workload}`: times less than `{peer}`"
        return Figure(
            measure, theirs / ours, "x", f"≥ {times}", f"{ours:.3g} against {theirs:.3g} ms"
        )

    for workload, times in LESS_THAN_DURABLE.items():
        yield less(workload, min(cpu[workload].keys() & DURABLE, key=cpu[workload].get), times)
    for workload, times in LESS_THAN_BARE.items():
        yield less(workload, "sdk-aiohttp", times)
    floor, on_sdk, whole = (cpu["chain200"][p] for p in ("floor-full", "floor-sdk-full", "orq"))
    detail = f"{floor:.2f} ms is a bare socket and synced commits"
    measure = "CPU a turn on `chain200`, against a minimal durable loop on the SDK"
    yield Figure(measure, whole / on_sdk, "x", "", f"{whole:.3g} against {on_sdk:.3g} ms; {detail}")


def fanout():
    with standin() as url, user(url) as orq:
        write_files(orq.project)
        finish(orq, "FANOUT 50 5", "Warm")
        clock, spent = partial(cpu_seconds, orq.daemon.pid), {500: [], 50: []}
        for number, width in enumerate([*spent] * 3):
            seconds = timed(partial(finish, orq, f"FANOUT {width} 5", f"Lead{number}"), clock)
            spent[width].append(seconds / (6 * width + 2))
    measure = "CPU a turn with 500 subagents at once, against 50"
    yield ratio(measure, *map(statistics.median, spent.values()), "≤ 1.5")


def size():
    sizes = {turns: log_and_conversation(write_files, turns) for turns in (200, 2000)}
    for turns, (log, said) in sizes.items():
        yield ratio(f"Log of {turns:,} turns, against its conversation", log, said, "≤ 1.5", "KiB")
    mixed = log_and_conversation(write_real_files, 200)
    yield ratio("The same for 200 reads of real source files", *mixed, "≤ 1.5", "KiB")
    each = [log / turns for turns, (log, _) in reversed(sizes.items())]
    yield ratio("Log a turn at 2,000 turns, against 200", *each, "≤ 1", "KiB")


def write_real_files(folder):
    """Python's own, of 200 bytes to 20 KB."""
    sources = sorted(Path(os.__file__).parent.glob("[a-r]*/*.py"))
    sources = [file for file in sources if 200 < file.stat().st_size < 20_000]
    for number, file in enumerate(sources[:: len(sources) // 50][:50]):
        (folder / f"f{number}.txt").write_bytes(file.read_bytes())


def log_and_conversation(write, turns):
    with standin() as url, user(url) as orq:
        write(orq.project)
        finish(orq, f"CHAIN {turns}", "Ana")
        orq.daemon.stop()
        log = orq.home.log.stat().st_size
        return log / 1024, len(orq.run("replay", "Ana", "--messages").stdout.encode()) / 1024


def tokens():
    """A lead takes 40 turns and two colleagues 5 each, all reading 2 KiB files."""
    with scripted() as (orq, model):
        write_files(orq.project)
        orq.write(
            "AGENTS.md", "".join(f"- Rule {n}: {'keep it short, ' * 4}\n" for n in range(100))
        )
        reads = [call("leer", ruta=f"f{n}.txt") for n in range(45)]
        cut, slow = held(reads[10]), held("found it")
        team = call("abrir", colegas=[{"tarea": "quick"}, {"tarea": "slow"}])
        model.on("go", *reads[:10], cut, *reads[11:20], team, "waiting", *reads[20:37], "done")
        model.on("quick", *reads[37:41], "found it")
        model.on("slow", *reads[41:], slow)
        sent = orq.submit("go", "Ana", **UNLIMITED)
        cut.reached()
        orq.kill()
        cut.release()
        orq.start()
        slow.reached()
        until(lambda: orq.agents()["Ana"]["detail"] == model.asked("slow")[0].agent)
        until(lambda: orq.agents()["Ana"]["state"] == "waiting")
        model.clock = lambda: time.monotonic() + 600
        slow.release()
        usage = orq.wait(sent)["usage"]
        require(len(orq.events(sent, "model_turn")) == 50, "50 turns")
    read = usage["cache_read_tokens"]
    total = read + usage["cache_write_tokens"] + usage["input_tokens"]
    yield Figure(
        "Input tokens read from the cache: a team's 50 turns, a crash and a 10-minute wait",
        100 * read / total,
        "%",
        "≥ 95",
        f"{read:,} of {total:,}",
    )
