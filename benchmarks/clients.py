"""What a user waits for: commands, a first start, the API, a tool call and the MCP server."""

import asyncio
import statistics
import time
from itertools import count, pairwise

from history import make_tree
from mcp import Client, StdioServerParameters
from rig import BIN, Figure, call, command, finish, medians, ratio, require, scripted, timed

CALLS = 20
LARGE_TREE_FILES = 50_000
TURNS = {
    "`leer`": lambda n: call("leer", ruta="a.py", lineas=n + 1),
    "`buscar`": lambda n: call("buscar", patron=f"n = {n}"),
    "`editar`": lambda n: call("editar", ruta="a.py", viejo=f"= {n}", nuevo=f"= {n + 1}"),
    "a sandboxed command that reads": lambda n: call("ejecutar", comando=f"echo {n}"),
    "a sandboxed command that writes": lambda n: call("ejecutar", comando=f"touch f{n}"),
}


def commands():
    with scripted() as (orq, _):
        lines = ["send --detach Warm hello", "agents", "questions", "sessions", "cost", "--help"]
        lines += ["replay Warm", "wait Warm", "send Warm hello"]
        actions = [command(orq, "orq", *line.split()) for line in lines]
        click, *times = medians(command(orq, "python", "-c", "import click"), *actions, rounds=21)
        for index, (line, seconds) in enumerate(zip(lines, times, strict=True)):
            name = line.replace(" Warm", "").replace(" hello", "")
            target = "≤ 2" if index < 3 else ""
            yield ratio(f"`orq {name}`, against `import click`", seconds, click, target)


def cold():
    with scripted() as (orq, model):
        ours, theirs = [], []
        for _ in range(7):
            orq.daemon.stop()
            theirs.append(timed(command(orq, "python", "-c", "import anthropic")))
            began = time.monotonic()
            command(orq, "orq", "send", "Warm", "hello")()
            ours.append(model.requests[-1].at - began)
    measure = "`orq send` with no daemon, to its first model request, against `import anthropic`"
    yield ratio(measure, statistics.median(ours), statistics.median(theirs), "≤ 1.1")


def calls():
    with scripted() as (orq, model):
        names = (f"Api{n}" for n in count())
        [seconds] = medians(lambda: finish(orq, "hello", next(names)), rounds=CALLS)
        yield Figure("A one-turn request to a new agent, over the API", seconds * 1000, "ms")
        yield from asyncio.run(over_mcp(orq))
        usual, large = orq.other(), orq.other()
        make_tree(usual.project, LARGE_TREE_FILES // 10)
        make_tree(large.project, LARGE_TREE_FILES)
        for where in (usual, large):
            where.write("a.py", "n = 0\n" + "# a line of the file\n" * 500)
        for name, turn in TURNS.items():
            model.on(name, call("leer", ruta="a.py", lineas=1), *map(turn, range(CALLS)), "done")
            few, many = (between_turns(where, name, next(names)) for where in (usual, large))
            measure = f"From a reply to the next model request, with {name}"
            yield Figure(measure, few, "ms", "", f"{many:.0f} ms in {LARGE_TREE_FILES:,} files")
        measure = "A command that writes, in 50,000 files against 5,000"  # the last of the turns
        yield ratio(measure, many / 1000, few / 1000, "≤ 1.5")


def between_turns(orq, task, agent):
    """The median milliseconds, by the log's own times."""
    result = finish(orq, task, agent, yes=True)
    require(not any("error" in e for e in orq.events(result, "tool_returned")), f"{task} to work")
    replies = pairwise(orq.events(result, "model_turn")[1:])
    return statistics.median(b["at"] - b.get("seconds", 0) - a["at"] for a, b in replies) * 1000


async def over_mcp(orq):
    server = StdioServerParameters(command=f"{BIN}/orq", args=["mcp"], env=orq.env, cwd=orq.project)
    began, times = time.perf_counter(), []
    async with Client(server) as client:
        await client.list_tools()
        listed = time.perf_counter() - began
        await client.call_tool("abrir", {"colegas": [{"nombre": "Bruno"}]})
        for _ in range(CALLS):
            began = time.perf_counter()
            result = await client.call_tool("mirar", {"agente": "Bruno"})
            times.append(time.perf_counter() - began)
            require(not result.is_error, f"a call that works: {result.content}")
    return [
        Figure("`orq mcp`, from its start to its list of tools", listed * 1000, "ms"),
        Figure("A call through `orq mcp`", statistics.median(times) * 1000, "ms"),
    ]
