"""A call is a call however it was written, and an answer that only mentions one is an answer."""

import json

import pytest
from harness import call, once

from orchestrator.effects.reading import understood
from tools import catalog

READ = '{"name": "read_file", "arguments": {"path": "a"}}'


def read(text, tools=catalog.DECLARED):
    content, stop = understood(
        json.dumps([{"type": "text", "text": text}]).encode(), "end_turn", tools
    )
    return stop, [(b["name"], b["input"]) for b in json.loads(content) if "input" in b]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (READ, 1),
        (f"[{READ}, {READ}]", 2),
        (f"```json\n{READ}\n```", 1),
        (f"I will read `a`.\n<tool_call>\n{READ}\n</tool_call>\n<tool_call>{READ}</tool_call>", 2),
        (f"<tool_call>\n{READ}", 1),
        ('leer(ruta="a")', 1),
    ],
)
def test_a_reply_that_is_plainly_calls_becomes_them(text, count):
    assert read(text) == ("tool_use", [("leer", {"ruta": "a"})] * count)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "leer", "arguments": {"ruta": a}}</tool_call>',
        f"First this:\n\n```json\n{READ}\n```",
        'Let me look.\n\nleer("a")',
        "<function=leer>\n<parameter=ruta>a</parameter>\n</function>",
    ],
)
def test_a_reply_that_ends_like_a_call_is_neither_run_nor_an_answer(text):
    assert read(text) == ("call_as_text", [])


@pytest.mark.parametrize(
    "text",
    [
        f"The format is `<tool_call>{READ}</tool_call>`",
        f"It sends:\n```\n{READ}\n```\nThat is all.",
        '```python\nrun(command="rm -rf build")\n```',
        '{"name": "shop", "version": "1.0"}',
        "Fixed in total() (see cart.py)",
    ],
)
def test_an_answer_stays_an_answer(text):
    assert read(text) == ("end_turn", [])


def test_text_reaches_no_tool_that_was_not_offered():
    text = '<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>'
    assert read(text, {"leer"}) == ("call_as_text", [])


def test_rules_and_the_log_see_the_true_name(orq, model):
    orq.write("a", "text of a")
    garbled = once("<tool_call>{leer a}</tool_call>")
    writing = call("Write", file_path="db/x", content="x")
    model.on("in English", garbled, READ, writing, "Over.")
    sent = orq.send("in English", yes=True, deny=["escribir(db/**)"])
    _, told, has_read, was_denied = model.asked("in English")
    assert "as text" in told.text and has_read.results == ["text of a"]
    assert "denied by rule escribir(db/**)" in was_denied.results[0]
    assert [event["name"] for event in orq.events(sent, "tool_called")] == ["leer"]
