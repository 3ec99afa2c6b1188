"""A reply that runs past the window is a turn, and counts against the limit."""

from world import World, text, use

from orchestrator.rules.due import Ask


def test_an_overflow_on_the_last_turn_earns_no_other():
    world = World()
    world.send("a", "Ana", "go", max_turns=2)
    replies = [([use("leer")], None), ([text("half")], "model_context_window_exceeded")]
    while due := world.due():
        id, agent, effect = due[0]
        if isinstance(effect, Ask):
            assert replies, "a model call past the limit"
            world.reply(id, agent, *replies.pop(0))
        else:
            world.perform(id, agent, effect)
    assert world.sessions["a"].requests[1].result.status == "limit"
