"""`orq search` and `orq why` on 1,000,000 events, in 5,000 sessions that all edit one file."""

import json

from large_log import SESSIONS, TURNS, multiply
from rig import Figure, call, command, finish, medians, ratio, require, scripted, timed

EDITS = 5  # in each session


def search_and_why():
    with scripted() as (orq, model):
        text = "".join(f"rate_{number} = compute({number})\n" for number in range(100))
        orq.write("rates.py", text)
        orq.write("notes.txt", text[:1000])
        orq.commit()
        reads = [
            call("leer", ruta=("notes.txt", "rates.py")[n % 2]) for n in range(TURNS - EDITS - 1)
        ]
        edits = [
            call("editar", ruta="rates.py", viejo=f"compute({n})", nuevo=f"cached({n})")
            for n in range(EDITS)
        ]
        model.on("Cache the rates", call("leer", ruta="rates.py"), *reads, *edits, "Cached.")
        first = finish(orq, "Cache the rates", "Ana", yes=True)["session"]
        orq.daemon.stop()
        multiply(orq, first)
        orq.start()
        require(len(orq.agents()) > SESSIONS, f"{SESSIONS} sessions")
        asked = {
            "`orq search` for words in every session": ("search", "compute", "rate"),
            "`orq search` for a word in only the oldest": ("search", "hello"),
            "`orq why` of an agent's line": ("why", "rates.py:1"),
            "`orq why` of a line that 25,000 edits left alone": ("why", "rates.py:50"),
        }
        for words in (("search", "hello"), ("why", "rates.py:1")):
            seconds = timed(command(orq, "orq", *words))
            yield Figure(
                f"The first `orq {words[0]}`, which indexes 1,000,000 events", seconds, "s"
            )
        found = json.loads(orq.run("why", "rates.py:1", "--json").stdout)
        require(found["author"], "the line to have an author")
        sizes = sum(file.stat().st_size for file in orq.home.indexes.iterdir())
        yield ratio(
            "Both indexes, against the log",
            sizes / 1e6,
            orq.home.log.stat().st_size / 1e6,
            unit="MB",
        )
        actions = (command(orq, "orq", *words) for words in asked.values())
        agents, *times = medians(command(orq, "orq", "agents"), *actions, rounds=7)
        for measure, seconds in zip(asked, times, strict=True):
            yield ratio(f"{measure}, against `orq agents` on that log", seconds, agents, "≤ 3")
