"""How far an `always` reaches."""

from world import World, use


def test_always_answers_the_same_question_in_its_own_project_only():
    world = World()
    world.open("c", "Eva", project="/a")
    for id, agent in world.agents():
        world.send(id, agent.name, "go")
        world.perform(*world.due()[0])
        world.reply(id, agent, [use("escribir")])
        world.perform(*world.due()[0])
    assert [id for id, _ in world.questions()] == ["a", "b", "c"]
    world.answer(*world.questions()[0], "always")
    assert [id for id, _ in world.questions()] == ["b"]
