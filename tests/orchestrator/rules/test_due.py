"""What is due when one turn asks for very many calls."""

from world import World, use

from orchestrator.rules.due import MAX_CALLS_AT_ONCE, Ask


def test_a_wide_turn_runs_a_few_reads_at_a_time_and_drops_none_that_has_begun():
    world = World()
    world.send("a", "Ana", "go")
    world.perform(*world.due()[0])
    ana = world.sessions["a"].agents["Ana"]
    world.reply("a", ana, [use("leer", ruta=str(n)) for n in range(3 * MAX_CALLS_AT_ONCE)])
    while ana.open_calls:
        *others, last = world.due()
        assert len(others) + 1 == min(ana.open_calls, MAX_CALLS_AT_ONCE)
        world.perform(*last)
        assert world.due()[: len(others)] == others
    assert [type(effect) for *_, effect in world.due()] == [Ask]
