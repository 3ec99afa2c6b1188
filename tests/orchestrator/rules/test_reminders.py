"""A small model is kept at its task, and is not pushed into a change that nobody wants."""

import json

import pytest
from harness import call

from orchestrator.rules import reminders

SMALL = {"model__window": 8000, "yes": True}
READ = call("leer", ruta="a")
EDIT = {"ruta": "a", "viejo": "1", "nuevo": "2"}


def test_a_model_that_only_speaks_of_an_edit_is_brought_to_make_it(orq, model):
    orq.write("a", "1")
    written = f"Here it is:\n{json.dumps({'name': 'editar', 'arguments': EDIT})}"
    model.on("raise it", READ, "I will use editar.", written, "Raised.")
    sent = orq.send("raise it", **SMALL)
    asked = model.asked("raise it")
    assert (sent["text"], orq.read("a")) == ("Raised.", "2")
    assert [one.json.get("tool_choice") for one in asked] == [None, None, {"type": "any"}, None]
    assert [event["text"] for event in orq.events(sent, "agent_told")] == [
        f"The task: raise it\n{reminder}" for reminder in (reminders.CHANGE, reminders.UNCHANGED)
    ]


def test_an_answer_is_doubted_once_and_not_on_the_last_turn(orq, model):
    model.on("say hello", "Hello.", "Hello again.")
    assert orq.send("say hello", **SMALL)["text"] == "Hello again."
    assert all("tool_choice" not in one.json for one in model.asked("say hello"))
    model.on("say goodbye", "Goodbye.")
    assert orq.send("say goodbye", max_turns=1, **SMALL)["status"] == "done"


@pytest.mark.parametrize(
    ("task", "first", "settings"),
    [
        ("is a long?", READ, SMALL),
        ("Explain a.", READ, SMALL),
        ("Explícame a.", READ, SMALL),
        ("Look at a, and do not change anything.", READ, SMALL),
        ("run it", call("ejecutar", comando="true"), SMALL),
        ("raise it", call("editar", **EDIT), SMALL | {"deny": ["editar"]}),
        ("raise it", READ, {"team__tools": "off"}),
    ],
)
def test_there_is_no_reminder_where_no_change_is_due(orq, model, task, first, settings):
    orq.write("a", "1")
    model.on(task, first, "I did not use editar.")
    sent = orq.send(task, **settings)
    assert sent["text"] == "I did not use editar." and not orq.events(sent, "agent_told")
