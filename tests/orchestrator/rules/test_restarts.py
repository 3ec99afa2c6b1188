"""A restart after any event of a whole team's run changes nothing about how it ends."""

import json
import random
from collections import Counter

import pytest
from naive import Naive
from world import World, text, use

from orchestrator.rules import due

SCRIPT = {
    "lead": [
        [use("delegar", encargo="find"), use("delegar", encargo="find")],
        [use("abrir", nombre="Eva", tarea="build"), use("abrir", nombre="Ivo", tarea="ask")],
        [text("waiting")],
        [use("decir", agente="Eva", mensaje="polish")],
        [text("waiting")],
        [text("all done")],
    ],
    "find": [[use("leer")], [text("found")]],
    "build": [[use("leer", size=9000)], [use("escribir"), use("ejecutar")], [text("built")]],
    "polish": [[use("ejecutar")], [text("polished")]],
    "ask": [[use("conversar", tema="ports")], [text("asked")]],
    "message": [[text("8080")]],
}


def run(seed, restarting):
    """Commands commit whole, so a crash after any event is a crash after some command."""
    naive, dice = Naive(), random.Random(seed)
    world = World(naive.watch)
    world.send("a", "Ana", "lead", compact_at=1500)
    while True:
        if restarting:
            world.restart()
        if not (choices := world.due() + world.questions()):
            return world, naive
        match dice.choice(choices):
            case id, question:
                world.answer(id, question, "yes")
            case id, agent, due.Ask():
                request = agent.request
                turn = (
                    [text("summary")] if request.compaction else SCRIPT[request.text][request.turns]
                )
                world.reply(id, agent, turn)
            case id, agent, effect:
                world.perform(id, agent, effect)


@pytest.mark.parametrize("seed", range(8))
def test_a_restart_after_every_event_gives_the_same_log(seed):
    calm, _ = run(seed, restarting=False)
    world, naive = run(seed, restarting=True)
    assert world.log == calm.log
    assert world.sessions["a"].requests[1].result.text == "all done"
    assert (naive.seen["parent_woken"], naive.seen["question_asked"]) == (2, 4)
    assert naive.seen["memory_compacted"] == 1
    events = [json.loads(data) for _, data in world.log]
    called = Counter(event["name"] for event in events if event["type"] == "tool_called")
    assert (called["escribir"], called["ejecutar"], called["conversar"]) == (1, 2, 1)
