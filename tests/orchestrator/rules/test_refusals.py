"""Commands that the rules refuse, whatever their edge let through, and what they say."""

import pytest
from msgspec import Raw
from world import PROFILE, TERMS, World, use

from events import kinds as e
from events.values import Need, Plan
from orchestrator.errors import BadInput, Refused
from orchestrator.rules.decide import Inspected


@pytest.fixture
def world():
    """Ana is in a turn, and Luis is idle."""
    world = World()
    world.send("a", "Ana", "go")
    world.perform(*world.due()[0])
    return world


def asking(world, need):
    ana = world.sessions["a"].agents["Ana"]
    world.reply("a", ana, [use(need.tool)])
    return ana, world.submit("a", Inspected("Ana", "call1", Plan((need,))))[0]


@pytest.mark.parametrize(
    ("session", "command", "why"),
    [
        ("a", e.DelegationSpawned("Ana", "c", PROFILE, agent="Ana"), "name Ana is taken"),
        ("a", e.RequestReceived(" \n", terms=TERMS, agent="Ana"), "task is empty"),
        ("a", e.RequestReceived("go", agent="Ana"), "the user's on its own"),
        ("a", e.NoteAdded("", agent="Ana"), "empty"),
        ("a", e.CallRelayed("c", "leer", Raw(b"{}"), "program", agent="Ana"), "outside program"),
        ("a", e.ToolReturned("never-asked", "text", agent="Ana"), "no longer waiting"),
        ("b", e.ModelFailed("final", "late", agent="Luis"), "no longer waiting"),
    ],
)
def test_a_command_that_makes_no_sense_logs_nothing(world, session, command, why):
    before = list(world.log)
    with pytest.raises((Refused, BadInput), match=why):
        world.submit(session, command)
    assert world.log == before


def test_always_is_refused_when_no_rule_was_shown(world):
    _, question = asking(world, Need("ejecutar", "run", "$X"))
    with pytest.raises(Refused, match="Answer yes or no"):
        world.answer("a", question, "always")
    assert world.questions() == [("a", question)]


def test_the_reason_for_a_yes_reaches_the_agent(world):
    ana, question = asking(world, Need("escribir", "change", "x"))
    world.submit("a", e.QuestionAnswered(question.question, "yes", "only this once", agent="Ana"))
    world.perform(*world.due()[0])
    assert b"only this once" in ana.memory.messages[-1]
