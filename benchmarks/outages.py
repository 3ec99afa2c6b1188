"""Team runs while 30% of model calls fail, in mixed ways. Exits 1 on any fault.

Run: python -P benchmarks/outages.py [--runs 200] [--seed 0]
"""

import math
import random
import sys
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from crashing import Forked, TeamRun, run_benchmark, script_the_team, tally
from harness import ModelServer, error, reply_of

SHARE_FAILING = 0.3
RUNS_AT_ONCE = 12
KEPT_REQUESTS = 2000
IMPATIENT = {"model.idle_seconds": 1, "model.first_byte_seconds": 2}
# Each spoils the reply that was due, so a broken stream holds half of a real tool call.
FAILURES = {
    "overloaded": lambda reply: error(529, "Overloaded"),
    "server error": lambda reply: error(500, "Internal server error"),
    "bad gateway": lambda reply: error(502, "Bad gateway"),
    "rate limit": lambda reply: error(429, "Slow down", retry_after=0.2),
    "overloaded mid-stream": lambda reply: reply_of(reply, cut="overloaded_error"),
    "connection dropped": lambda reply: reply_of(reply, cut="drop"),
    "stream ended early": lambda reply: reply_of(reply, cut="end"),
    "stream stalled": lambda reply: reply_of(reply, cut="stall"),
    "no first byte": lambda reply: reply_of(reply, seconds=3600),
}


class Unreliable(ModelServer):
    def __init__(self, seed, max_running):
        super().__init__()
        self.requests = deque(maxlen=KEPT_REQUESTS)
        self.dice, self.max_running = random.Random(seed), max_running
        self.served, self.running = Counter(), Counter()

    def answer(self, request):
        reply, position = super().answer(request)
        body, kind = hash(request.data), "sound"
        if self.dice.random() < SHARE_FAILING and self.running[body] < self.max_running:
            kind = self.dice.choice(list(FAILURES))
            reply = FAILURES[kind](reply)
        self.running[body] = 0 if kind == "sound" else self.running[body] + 1
        self.served[kind] += 1
        return reply, position


def weather(folder, count, seed, max_running=math.inf):
    """The runs, how the calls were served, and the count of each fault."""
    daemon, model = Forked(folder), Unreliable(seed, max_running)
    script_the_team(model)

    def play(number):
        return TeamRun(daemon, model, folder, f"run{number}").play(**IMPATIENT)

    try:
        daemon.start()
        with ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
            runs = list(pool.map(play, range(count)))
    finally:
        daemon.stop()
        model.close()
    return runs, model.served, tally(runs, daemon, model)


if __name__ == "__main__":
    run_benchmark(weather, __doc__, "runs", 200)
