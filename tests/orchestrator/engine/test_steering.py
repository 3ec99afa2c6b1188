"""Steering joins a running request, so it cannot bring rules or limits of its own."""

import pytest
from harness import ApiError, held


def test_steering_with_a_restriction_that_the_request_lacks_is_refused(orq, model):
    model.on("go", slow := held("first"), "steered")
    terms = {"deny": ["ejecutar"], "budget": 5}
    sent = orq.submit("go", "Ana", **terms)
    slow.reached()
    others = {"deny": ["leer"], "budget": 1, "max_turns": 1, "max_tokens": 9, "timeout": 9}
    for name, value in (others | {"check": "true"}).items():
        with pytest.raises(ApiError, match=f"409.*without --{name.replace('_', '-')},"):
            orq.submit("be brief", "Ana", steer=True, **{name: value})
    assert not orq.events(sent, "note_added")
    assert orq.submit("be brief", "Ana", steer=True, yes=True, **terms)["joined"]
    slow.release()
    assert orq.wait(sent)["text"] == "steered"
