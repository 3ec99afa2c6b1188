"""What the rows share: a real daemon in a temporary home, ways to time it, and `Figure`."""

import ctypes
import operator
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent.absolute()
sys.path.append(str(HERE.parent / "tests/support"))

import harness  # noqa: E402
from harness import BIN, TOOLS, Daemon, ModelServer, Orq, call, held, scrubbed, until  # noqa: E402

__all__ = ["BIN", "TOOLS", "call", "held", "scrubbed", "until"]

harness.PATIENCE_SECONDS = 600  # some requests here take thousands of turns
SET_CHILD_SUBREAPER = 36
RELATIONS = {"≤": operator.le, "≥": operator.ge}
UNLIMITED = {
    "max_turns": 10**6,
    "budget": 10**6,
    "team__colleagues": 10**6,
    "model__window": 10**8,
    "model__compact_at": 10**8,
}


@dataclass
class Figure:
    measure: str
    value: float
    unit: str
    target: str = ""  # as in "≤ 1.5"; empty for a figure that only informs
    detail: str = ""

    @property
    def verdict(self):
        if not self.target:
            return ""
        relation, bound = self.target.split()
        return "met" if RELATIONS[relation](self.value, float(bound)) else "missed"

    def cells(self):
        unit = self.unit if self.unit in "x%" else f" {self.unit}"
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:#.3g}"
        target = self.target and self.target + unit
        return [self.measure, value + unit, target, self.verdict, self.detail]


def ratio(measure, ours, theirs, target="", unit="ms"):
    """Of two times in seconds, or of two amounts in `unit`."""
    ours_shown, theirs_shown = (n * 1000 if unit == "ms" else n for n in (ours, theirs))
    detail = f"{ours_shown:,.4g} against {theirs_shown:,.4g} {unit}"
    return Figure(measure, ours / theirs, "x", target, detail)


def require(condition, what):
    """A figure counts only if the work that it times was done."""
    if not condition:
        raise RuntimeError(f"expected {what}")


@contextmanager
def user(model):
    """Someone with a new project and ORQ_HOME. `model` is a `ModelServer`, or an address."""
    if isinstance(model, str):
        model = SimpleNamespace(env={"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": "dummy"})
    with tempfile.TemporaryDirectory(prefix="orq-bench-") as folder:
        orq = Orq(Daemon(Path(folder)), model, Path(folder), "project")
        try:
            yield orq
        finally:
            orq.daemon.stop()


@contextmanager
def scripted():
    """A user whose daemon has served one request, and the model that answers it."""
    with closing(ModelServer()) as model, user(model) as orq:
        model.on("hello", "hello")
        finish(orq, "hello", "Warm")
        yield orq, model


def finish(orq, task, agent="", **settings):
    result = orq.send(task, agent, new=True, **UNLIMITED | settings)
    require(result["status"] == "done", f"{task!r} to be done: {result['text'][:300]}")
    return result


def cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)  # Linux's CPU clock of another process


@contextmanager
def descendants_cpu():
    """Gives a function: the CPU seconds of all processes started from here, since its last call."""
    prctl, last = ctypes.CDLL(None).prctl, 0.0

    def lap():
        nonlocal last
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # orphans that have ended
                pass
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        before, last = last, ended.ru_utime + ended.ru_stime + _cpu_below(os.getpid())
        return last - before

    prctl(SET_CHILD_SUBREAPER, 1)  # a daemon leaves its parent, and is then ours
    try:
        yield lap
    finally:
        prctl(SET_CHILD_SUBREAPER, 0)


def _cpu_below(pid):
    seconds = 0.0
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                fields = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()
                of_its_ended = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
                seconds += cpu_seconds(child) + of_its_ended + _cpu_below(child)
    return seconds


def memory_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def timed(action, clock=time.perf_counter):
    began = clock()
    action()
    return clock() - began


def medians(*actions, rounds=15):
    """The seconds that each takes. They alternate, so that all meet the same load."""
    times = [[timed(action) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def command(orq, program, *words):
    """An action that runs one of this environment's programs in the user's project."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    line = [BIN / program, *words]
    return lambda: subprocess.run(line, cwd=orq.project, env=orq.env, check=True, **quiet)
