"""A log of 1,000,000 events in 5,000 finished sessions, beside one that holds a single session."""

import sqlite3
import statistics
from collections import deque
from contextlib import closing

from msgspec.structs import replace
from peers.run import standin, write_files
from rig import Figure, command, finish, medians, memory_bytes, ratio, require, timed, user

from events.codec import decode, encode, link
from events.log.writer import INSERTS
from projections.state.fold import fold
from projections.state.session import Session
from projections.views.trace import Trace

SESSIONS = 5000
TURNS = 49  # 201 events
LONG_TURNS = 2500


def large_log():
    with standin() as url, user(url) as small, user(url) as large:
        for orq in (small, large):
            write_files(orq.project)
            first = finish(orq, f"CHAIN {TURNS}", "Ana")["session"]
        large.daemon.stop()
        multiply(large, first)
        seconds = timed(large.start)
        yield Figure("Rebuilding the index of 1,000,000 events, if it is deleted", seconds, "s")
        require(len(large.agents()) == SESSIONS, f"{SESSIONS} sessions")
        yield from restart(large, small)
        yield from listing(large, small)
        yield from folding(large)


def multiply(orq, first):
    """Copies a real session under other ids and names, and leaves the index to the daemon."""
    with orq.daemon.read() as reader:
        events = [decode(row.data) for row in reader.rows(first)]

    def rows():
        for number in range(1, SESSIONS):
            chain, name = b"", f"Agent{number}"
            for event in events:
                seq, at = event.seq + number * len(events), round(event.at + number / 1000, 3)
                copy = replace(event, agent=name, seq=seq, at=at)
                chain, tag = link(chain, data := encode(copy)), copy.__struct_config__.tag
                yield copy.seq, f"{number * 2654435761 % 2**32:08x}", name, tag, chain, data

    with closing(sqlite3.connect(orq.home.log)) as db, db:
        db.executemany(" VALUES ".join(INSERTS["events"]), rows())
        db.execute("DROP TABLE agents")


def restart(large, small):
    times, memory = {large: [], small: []}, {}
    for orq in [large, small] * 5:
        orq.daemon.stop()
        times[orq].append(timed(command(orq, "orq", "daemon")))
        finish(orq, "CHAIN 1", "Warm")  # so that both have the SDK and the project's agents loaded
        memory[orq] = memory_bytes(orq.daemon.pid) / 2**20
    measure = "Restart on 1,000,000 events in 5,000 sessions, against one session"
    yield ratio(measure, *map(statistics.median, times.values()), "≤ 1.2")
    yield ratio("Its memory after a first request", *memory.values(), "≤ 1.2", "MiB")


def listing(large, small):
    names = ("sessions", "cost", "agents")
    actions = [command(large, "orq", name) for name in names]
    few, *times = medians(command(small, "orq", "agents"), *actions)
    for name, seconds in zip(names, times, strict=True):
        measure = f"`orq {name}` on that log, against `orq agents` on the small one"
        yield ratio(measure, seconds, few, "≤ 3")
    replays = (command(o, "orq", "replay", o.agents()["Ana"]["session"]) for o in (large, small))
    measure = "`orq replay` of a small session in that log, against the small log (10% for noise)"
    yield ratio(measure, *medians(*replays, rounds=21), "≤ 1.1")


def folding(orq):
    with orq.daemon.read() as reader:
        ids = reader.sessions()[:100]
        select = "SELECT CAST(data AS BLOB) FROM events WHERE session = ? ORDER BY seq"
        ways = [
            lambda id: (decode(data) for (data,) in reader.db.execute(select, [id])),
            lambda id: map(Trace().feed, reader.events(id, [])),
            lambda id: [fold(Session(id), reader.events(id, []))],
        ]
        actions = [lambda way=way: [deque(way(id), 0) for id in ids] for way in ways]
        events = sum(1 for id in ids for _ in ways[0](id))
        alone, *rates = (events / seconds / 1000 for seconds in medians(*actions, rounds=9))
    for what, rate in zip(("the trace", "state and conversations"), rates, strict=True):
        measure = f"Rate of folding {what}, against selecting and decoding alone"
        yield ratio(measure, rate, alone, "≥ 0.333", "thousand events a second")


def long_session():
    with standin() as url, user(url) as orq:
        write_files(orq.project)
        finish(orq, f"CHAIN {LONG_TURNS}", "Ana")
        lines = ("replay Ana", "replay Ana --verify", "replay Ana --html page.html")
        times = medians(*(command(orq, "orq", *line.split()) for line in lines), rounds=3)
        for line, seconds in zip(lines, times, strict=True):
            name = line.replace(" Ana", "").removesuffix(" page.html")
            yield Figure(f"`orq {name}` of a session of 10,000 events", seconds * 1000, "ms")
        orq.daemon.command("restart")
        finish(orq, "CHAIN 1", "Warm")
        seconds = timed(lambda: orq.get("/sessions/Ana"))
        yield Figure("Loading that session into the daemon", seconds * 1000, "ms")
