"""A reply that a cancel or a time limit cuts is billed for what had arrived."""

import pytest
from harness import broken, call

WORDS = "This reply never ends. " * 200


@pytest.mark.parametrize("delegates", [False, True])
def test_a_stop_bills_the_turn_that_it_cuts(orq, model, delegates):
    model.on("warm up", "Done.")
    orq.send("warm up", "Bruno")  # so that no import takes the request's time
    model.on("look", broken("stall", WORDS))
    model.on("go", call("delegar", encargo="look") if delegates else broken("stall", WORDS))
    sent = orq.submit("go", "Ana", timeout=2)
    result = orq.wait(sent)
    [cut] = orq.events(sent, "model_failed")
    whole = sum(turn["usage"]["output_tokens"] for turn in orq.events(sent, "model_turn"))
    end = orq.events(sent, "result_returned")[-1]
    assert (result["status"], cut["kind"]) == ("limit", "stopped")
    assert end["usage"]["output_tokens"] - whole == cut["usage"]["output_tokens"] > 100
    assert result["usage"]["dollars"] > 0 and len(model.asked("go")) == 1
