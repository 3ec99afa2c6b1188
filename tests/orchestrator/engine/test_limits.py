"""What is past a limit is refused by name."""

import pytest
from harness import ApiError, call, held
from world import World

from orchestrator.api.app import MAX_BODY_BYTES
from orchestrator.errors import Refused
from orchestrator.intake.send import MAX_KEY_CHARS
from orchestrator.rules import limits
from orchestrator.team.conversar import MAX_MESSAGE_CHARS
from tools.delegar import MAX_ENCARGO_CHARS


def test_a_full_queue_refuses_the_next_request():
    world = World()
    for _ in range(limits.MAX_QUEUED_REQUESTS):
        world.send("a", "Ana", "go")
    with pytest.raises(Refused, match="1000 requests queued"):
        world.send("a", "Ana", "go")


def test_a_key_a_body_or_a_note_past_its_limit_is_refused_and_logs_nothing(mortal, model):
    model.on("go", slow := held("done"))
    sent = mortal.submit("go", "Ana", key="k" * MAX_KEY_CHARS)
    slow.reached()
    for _ in range(limits.MAX_PENDING_NOTES):
        mortal.submit("faster", "Ana", steer=True)
    before = mortal.events(sent)
    for cause, text, fields in (
        ("key is over", "go", {"key": "k" * (MAX_KEY_CHARS + 1)}),
        ("notes to read", "faster", {"steer": True}),
        ("Too Large", "x" * MAX_BODY_BYTES, {}),
    ):
        with pytest.raises(ApiError, match=cause):
            mortal.submit(text, "Ana", **fields)
    assert mortal.events(sent) == before


def test_a_call_past_a_limit_is_an_error_that_names_it_and_the_loop_goes_on(mortal, model):
    line = {"agente": "Luis", "proyecto": "shop", "tema": "ports"}
    calls = [
        call("delegar", encargo="x" * (MAX_ENCARGO_CHARS + 1)),
        call("conversar", mensaje="x" * (MAX_MESSAGE_CHARS + 1), **line),
        call("abrir", colegas=[{}] * 51),
    ]
    model.on("go", calls, "done")
    assert mortal.send("go", "Ana")["text"] == "done" and list(mortal.agents()) == ["Ana"]
    results = [result.replace(",", "") for result in model.requests[-1].results]
    for result, limit in zip(results, (MAX_ENCARGO_CHARS, MAX_MESSAGE_CHARS, 50), strict=True):
        assert result.startswith("Error") and str(limit) in result


def test_a_call_is_the_same_in_any_order_of_its_arguments(orq, model):
    orq.write("a.txt", "alpha")
    orders = call("buscar", patron="alpha", ruta="."), call("buscar", ruta=".", patron="alpha")
    model.on("go", *orders * 4, "done")
    assert (orq.send("go")["status"], len(model.requests)) == ("limit", 6)
