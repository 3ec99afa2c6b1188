"""A reply that is cut, in any way, is billed for what had arrived."""

import json

import pytest
from harness import broken, call, held, reply_of, until

WORDS = "This reply never ends. " * 200


def arrived(orq, sent, agent):
    """Waits until that much of a reply is on disk, and gives its output tokens."""

    def tokens():
        try:
            readings = json.loads((orq.home.folder / "turns-in-flight").read_text())
        except FileNotFoundError:
            return 0
        own = (r for r in readings if (r["session"], r["agent"]) == (sent["session"], agent))
        counts = (reading["usage"].get("output_tokens", 0) for reading in own)
        return max((count for count in counts if count > 100), default=0)

    return until(tokens)


def beyond_whole_turns(orq, sent):
    whole = sum(turn["usage"]["output_tokens"] for turn in orq.events(sent, "model_turn"))
    return orq.wait(sent)["usage"]["output_tokens"] - whole


@pytest.mark.parametrize("verb", ["cancel", "dismiss"])
@pytest.mark.parametrize("delegates", [False, True])
def test_a_stop_bills_the_turn_that_it_cuts(orq, model, delegates, verb):
    model.on("look", broken("stall", WORDS))
    model.on("go", call("delegar", encargo="look") if delegates else broken("stall", WORDS))
    sent = orq.submit("go", "Ana")
    tokens = arrived(orq, sent, "Ana#1" if delegates else "Ana")
    orq.act(verb, "Ana")
    assert beyond_whole_turns(orq, sent) >= tokens
    assert orq.agents(all=1)["Ana"]["usage"] == orq.wait(sent)["usage"]


def test_a_budget_that_another_agent_spends_bills_the_turn_that_it_cuts(orq, model):
    dear = held(reply_of("Dear.", usage={"input_tokens": 1, "output_tokens": 1_000_000}))
    model.on("look", broken("stall", WORDS))
    model.on("spend", dear)
    model.on("go", [call("delegar", encargo="look"), call("delegar", encargo="spend")])
    sent = orq.submit("go", "Ana", budget=1)
    tokens = arrived(orq, sent, "Ana#1")
    dear.release()
    assert orq.wait(sent)["status"] == "limit"
    assert beyond_whole_turns(orq, sent) >= tokens


def test_a_crash_and_a_stop_of_the_daemon_each_bill_their_turn_once(mortal, model):
    orq = mortal
    model.on("go", broken("stall", WORDS), broken("stall", WORDS * 2), "Done.")
    sent = orq.submit("go", "Ana")
    first = arrived(orq, sent, "Ana")
    orq.kill()
    orq.start()
    until(lambda: arrived(orq, sent, "Ana") > 1.5 * first)
    orq.daemon.stop()
    orq.start()
    assert orq.wait(sent)["text"] == "Done."
    cuts = [cut["usage"]["output_tokens"] for cut in orq.events(sent, "model_failed")]
    assert len(cuts) == 2 and beyond_whole_turns(orq, sent) == sum(cuts) > 2.5 * first
    assert "The daemon ended during a reply" in orq.run("replay", "Ana").stdout
