"""What a turn costs the daemon in each protocol."""

import statistics

from rig import call, cpu_seconds, finish, ratio, scripted

APIS = ("anthropic", "chat", "responses")
ROUNDS = 3


def protocols():
    with scripted() as (orq, model):
        for n in range(200):
            orq.write(f"{n}.txt", f"A line of file {n}.\n" * 20)

        def cpu_a_turn(api, turns):
            task = f"read {turns} files"
            model.on(task, *(call("leer", ruta=f"{n}.txt") for n in range(turns - 1)), "done")
            orq.env |= model.env_for(api)
            pid = orq.daemon.pid
            before = cpu_seconds(pid)
            finish(orq, task)
            model.requests.clear()
            return (cpu_seconds(pid) - before) / turns

        for api in APIS:
            cpu_a_turn(api, 5)  # loads its SDK
        for turns in (20, 200):
            runs = [[cpu_a_turn(api, turns) for api in APIS] for _ in range(ROUNDS)]
            own, *others = map(statistics.median, zip(*runs, strict=True))
            for api, seconds in zip(APIS[1:], others, strict=True):
                measure = f"CPU a turn over {turns} turns: `{api}` against `anthropic`"
                yield ratio(measure, seconds, own, "≤ 1.5")
