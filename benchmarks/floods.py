"""What a flood of output and a client that stops reading cost the daemon, and its other agents.

Run: python -P benchmarks/floods.py

Each case and its control get a new daemon, and cost is the difference in peak memory. Meanwhile a
bystander does short requests. Exits 1 if a case costs 50 MB. Linux only.
"""

import contextlib
import re
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from crashing import Forked
from harness import ModelServer, Orq, call

MAX_COST_MEGABYTES = 50
OUTPUT_BYTES = 1_000_000_000
READERS = 200  # each logs 20 observations of 28 kB
MIN_SAMPLES = 30


def prints(orq, size):
    line = f"echo FIRST; yes | head -c {size}; echo LAST; exit 3"
    orq.model.on("print", call("ejecutar", comando=line), lambda request: request.results[0])
    text = orq.send("print", "Ana", yes=True)["text"]
    if not re.fullmatch(r"FIRST.*LAST\n(\[.*\]\n)?\[exit 3\]", text, re.S) or len(text) > 30_000:
        sys.exit(f"A wrong observation: {text[-200:]}")


def reads(orq, readers):
    orq.write("long.txt", ("x" * 99 + "\n") * 280)
    orq.model.on("read", [call("leer", ruta="long.txt")] * 20, "word " * 400)
    for number in range(readers):
        orq.send("read", f"reader{number}", new=True)


@contextlib.contextmanager
def stalled(orq, query):
    """A client that asks for every event, and never reads one."""
    with socket.socket(socket.AF_UNIX) as client, orq.home.socket_address() as address:
        client.connect(address)
        client.sendall(f"GET /events?{query} HTTP/1.1\r\nHost: orq\r\n\r\n".encode())
        yield client


def bystander(orq):
    """Milliseconds for a request of two turns."""
    began = time.perf_counter()
    orq.send("look", "Bruno")
    took = time.perf_counter() - began
    orq.act("clear", "Bruno")
    time.sleep(0.02)
    return took * 1000


def measure(folder, work=lambda orq: None, query=None):
    """The daemon's peak megabytes, and the bystander's times."""
    orq = Orq(Forked(folder), model := ModelServer(), folder)
    model.on("look", call("leer", ruta="."), "seen")
    try:
        bystander(orq)
        with (
            stalled(orq, query) if query else contextlib.nullcontext(),
            ThreadPoolExecutor() as pool,
        ):
            working, times = pool.submit(work, orq), []
            while not working.done() or len(times) < MIN_SAMPLES:
                times.append(bystander(orq))
            working.result()
            return orq.daemon.peak_megabytes(), times
    finally:
        orq.daemon.stop()
        model.close()


def compare(name, control, case):
    cost = case[0] - control[0]
    medians = [f"{statistics.median(times):.0f} ms" for _, times in (case, control)]
    worst = [f"{max(times):.0f} ms" for _, times in (case, control)]
    print(f"{name}: {cost:+.1f} MB on {control[0]:.0f} MB")
    print(f"  bystander: median {' against '.join(medians)}, worst {' against '.join(worst)}")
    return cost


def main():
    with tempfile.TemporaryDirectory(prefix="orq-floods-") as temporary:
        quiet, loud, alone, followed = (Path(temporary, name) for name in "abcd")
        costs = [
            compare(
                f"a command prints {OUTPUT_BYTES / 1e9:g} GB",
                measure(quiet, lambda orq: prints(orq, 10)),
                measure(loud, lambda orq: prints(orq, OUTPUT_BYTES)),
            ),
            compare(
                f"a client reads none of {READERS * 20 * 0.028:.0f} MB of live events",
                measure(alone, lambda orq: reads(orq, READERS)),
                measure(followed, lambda orq: reads(orq, READERS), "deltas=1"),
            ),
            compare(
                "a client reads none of those events from the log",
                measure(alone),
                measure(followed, query="after=0"),
            ),
        ]
    sys.exit(max(costs) >= MAX_COST_MEGABYTES)


if __name__ == "__main__":
    main()
