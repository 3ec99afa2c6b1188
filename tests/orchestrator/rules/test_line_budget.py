"""What a line's peer spends is the asker's, so it can end the asker's request."""

from world import World, text, use

from orchestrator.rules.due import Ask, Expire


def test_a_reply_that_uses_up_the_budget_stops_the_askers_other_work_at_once():
    world = World()

    def until_a_turn():
        while ready := [d for d in world.due() if not isinstance(d[2], Ask | Expire)]:
            world.perform(*ready[0])

    ana, luis = world.sessions["a"].first, world.sessions["b"].first
    world.send("a", "Ana", "go", yes=True, budget=0.5)
    until_a_turn()
    world.reply("a", ana, [use("abrir", tarea="task"), use("conversar", tema="t"), use("escribir")])
    until_a_turn()
    world.answer(*world.questions()[0], "yes")
    until_a_turn()
    world.reply("b", luis, [text("8080")])
    [asker] = [due for due in world.due() if due[1] is ana]
    world.perform(*asker)
    assert ana.latest.result.status == "limit" and not world.due()
