"""Puts one coding agent through the workloads, and prints each one's figures as JSON.

It is process 1 of network and PID namespaces of its own, so all other processes are the agent's.
"""

import json
import os
import re
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from contenders import contenders, home_files, variables
from instant_model import InstantModel

# The kind of call, turns, and agents at once. The first meets an empty home and no daemon.
WORKLOADS = {
    "cold": ("read", 1, 1),
    "read20": ("read", 20, 1),
    "read200": ("read", 200, 1),
    "true20": ("true", 20, 1),
    "write20": ("write", 20, 1),
    "ten": ("read", 10, 10),
}
SAMPLE_SECONDS = 0.4
PATIENCE_SECONDS = 400


def processes():
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def cpu_seconds():
    """Of all processes but this one, whether alive or ended."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for pid in processes():
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            total += time.clock_gettime((~pid << 3) | 2) + reaped
    return total


def memory_mib():
    """Proportional set size, so that shared pages count once."""
    total = 0
    for pid in processes():
        with suppress(OSError):
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return total / 1024


class Conversation:
    """Its last request is held until `release`, so that memory is also weighed at its fullest."""

    def __init__(self, contender, word, kind, turns, release):
        self.contender, self.word, self.kind, self.turns = contender, word, kind, turns
        self.release, self.arrived, self.replied, self.cpu, self.bodies = release, [], [], [], []

    def next_call(self, body, arrived):
        turn = len(self.arrived)
        self.arrived.append(arrived)
        if turn in (0, self.turns):
            self.cpu.append(cpu_seconds())
            self.bodies.append(body)
        if turn >= self.turns:
            self.release.wait()
            return None
        line = f"echo {turn} > out-{self.word}-{turn}" if self.kind == "write" else f"true {turn}"
        return self.contender.call(self.kind, f"{Path.cwd()}/d{turn // 100}/f{turn}.txt", line)

    def did_the_work(self):
        if self.kind == "read":
            return len(set(re.findall(rb"MARK\d+", self.bodies[1]))) == self.turns
        return self.kind == "true" or len(list(Path().glob(f"out-{self.word}-*"))) == self.turns


def measure(model, contender, workload):
    kind, turns, agents = WORKLOADS[workload]
    release, words = threading.Event(), [f"{workload}x{n}" for n in range(agents)]
    talks = [Conversation(contender, word, kind, turns, release) for word in words]
    model.conversations = dict(zip(words, talks, strict=True))
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    cpu_before, began, samples = cpu_seconds(), time.monotonic(), []
    clients = [subprocess.Popen([*contender.words, f"Do BENCH{word}"], **quiet) for word in words]
    while any(len(talk.bodies) < 2 for talk in talks):
        left = any(client.poll() is not None for client in clients)
        if left or time.monotonic() - began > PATIENCE_SECONDS:
            sys.exit(f"{contender.words[0]} did not finish {workload}")
        time.sleep(SAMPLE_SECONDS)
        samples.append(memory_mib())
    samples.append(memory_mib())
    release.set()
    statuses = [client.wait() for client in clients]
    if any(statuses) or not all(t.did_the_work() for t in talks):
        sys.exit(f"{contender.words[0]} did {workload} wrongly")
    first = talks[0]
    gaps = [asked - told for told, asked in zip(first.replied, first.arrived[1:], strict=False)]
    return {
        "start_ms": (first.arrived[0] - began) * 1000,
        "gap_ms": median(gaps[1:] or gaps) * 1000,
        "turn_cpu_ms": (first.cpu[1] - first.cpu[0]) * 1000 / turns,
        "cpu_ms": (cpu_seconds() - cpu_before) * 1000,
        "peak_mib": max(samples),
        "request_kb": len(first.bodies[0]) / 1000,
    }


def main(installed, orq, name):
    if os.getpid() != 1:
        sys.exit("This runs only in namespaces of its own: make bench ARGS=agents")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    model = InstantModel()
    threading.Thread(target=model.serve_forever, daemon=True).start()
    os.environ.update(variables(model.url))
    for path, text in home_files(model.url).items():
        (Path.home() / path).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / path).write_text(text)
    contender = contenders(installed, orq)[name]
    print(json.dumps({workload: measure(model, contender, workload) for workload in WORKLOADS}))


if __name__ == "__main__":
    main(*sys.argv[1:])
