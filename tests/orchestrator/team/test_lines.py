"""Lines between projects: only the user opens one, and only as far as its balance."""

import pytest
from harness import ApiError, call, held, until


@pytest.fixture
def shop(orq, model):
    """Another project, with an agent named Luis."""
    other = orq.other()
    model.on("hello", "PRIVATE TO THE SHOP")
    model.on("which port?", "8080")
    other.send("hello", "Luis")
    return other


def asks(shop, tema="the API", agente="Luis", **more):
    fields = {"proyecto": shop.name, "tema": tema, "mensaje": "which port?"} | more
    return call("conversar", agente=agente, **fields)


def balances(user, name):
    return [(line["spent"], line["granted"]) for line in user.agents()[name]["lines"]]


def test_the_message_is_held_until_a_yes_whatever_flags_and_rules_say(orq, shop, model):
    model.on("go", asks(shop), lambda request: request.results[0])
    sent = orq.submit("go", "Ana", yes=True, allow=["conversar", "team"])
    [question] = orq.wait(sent)["questions"]
    assert (question["kind"], question["preview"]) == ("line", "which port?")
    assert all(part in question["text"] for part in ("Ana", "Luis", shop.name, "the API", "4"))
    with pytest.raises(ApiError):
        orq.answer("always", question)
    assert model.asked("which port?") == []
    orq.answer("yes", question)
    assert orq.wait(sent)["text"] == "8080"
    assert b"PRIVATE" not in model.asked("go")[-1].data
    assert balances(orq, "Ana") == balances(shop, "Luis") == [(2, 4)]
    listed = orq.run("agents").stdout
    assert "Luis" in listed and shop.name in listed and "2/4" in listed


def test_a_no_sends_nothing_and_the_asker_is_told(orq, shop, model):
    model.on("go", asks(shop), lambda request: request.results[0])
    sent = orq.submit("go", "Ana")
    orq.answer("no")
    assert "denied by the user" in orq.wait(sent)["text"]
    assert model.asked("which port?") == [] and balances(shop, "Luis") == []


def test_the_user_can_open_a_line(orq, shop, model):
    model.on("hi", "hi")
    orq.send("hi", "Ana")
    model.on("opened a line for you", asks(shop, "The Api"), lambda request: request.results[0])
    assert orq.run("talk", "Ana", f"Luis@{shop.name}", "the API").stdout == "8080\n"
    assert orq.events(orq.agents()["Ana"], "question_asked") == []


def test_another_topic_or_another_agent_needs_another_yes(orq, shop, model):
    shop.send("hello", "Nora")
    model.on("go", asks(shop), asks(shop), asks(shop, "prices"), asks(shop, agente="Nora"), "done")
    sent = orq.submit("go", "Ana")
    while orq.wait(sent)["status"] == "waiting":
        orq.answer("yes")
    assert len(orq.events(sent, "question_asked")) == 3
    assert balances(orq, "Ana") == [(4, 4), (2, 4), (2, 4)]


def test_the_peer_serves_in_turn_at_the_askers_cost(orq, shop, model):
    busy = held("free now")
    model.on("busy", busy)
    model.on("go", asks(shop), "done")
    own = shop.submit("busy", "Luis")
    sent = orq.submit("go", "Ana")
    orq.answer("yes")
    until(lambda: shop.agents()["Luis"]["queued"] == 1)
    busy.release()
    total = orq.wait(sent)["usage"]["dollars"]
    *theirs, reply = (e["usage"]["dollars"] for e in shop.events(own, "model_turn"))
    ours = [e["usage"]["dollars"] for e in orq.events(sent, "model_turn")]
    assert total == pytest.approx(sum(ours) + reply)
    assert shop.agents()["Luis"]["usage"]["dollars"] == pytest.approx(sum(theirs))


def test_a_call_that_would_wait_in_a_circle_is_an_error(orq, shop, model):
    back = held(call("conversar", agente="Ana", proyecto=orq.name, tema="x", mensaje="and you?"))
    model.on("call back", back, lambda request: "".join(request.results) or "8080")
    model.on("go", asks(shop), "done")
    theirs, ours = shop.submit("call back", "Luis"), orq.submit("go", "Ana")
    orq.answer("yes")
    until(lambda: shop.agents()["Luis"]["queued"] == 1)
    back.release()
    assert "circle" in shop.wait(theirs)["text"] and orq.wait(ours)["text"] == "done"


def test_a_spent_line_stops_until_the_agent_says_what_is_missing(orq, shop, model):
    more = asks(shop, falta="the host name")
    model.on("go", asks(shop), asks(shop), more, more, "done")
    sent = orq.submit("go", "Ana", lines__balance=2)
    orq.answer("yes")
    [question] = orq.wait(sent)["questions"]
    assert question["kind"] == "balance" and "the host name" in question["text"]
    assert "`falta`" in model.asked("go")[-1].results[0] and balances(orq, "Ana") == [(2, 2)]
    orq.answer("yes", question)
    assert orq.wait(sent)["questions"] and balances(shop, "Luis") == [(4, 4)]
    orq.answer("no")
    assert orq.wait(sent)["status"] == "done" and len(model.asked("which port?")) == 2
    assert balances(orq, "Ana") == balances(shop, "Luis") == []


def test_a_balance_is_one_of_the_five_on_offer(orq):
    with pytest.raises(ApiError, match=r"lines\.balance"):
        orq.submit("go", lines__balance=3)


def test_an_agent_that_serves_a_line_may_only_read_and_both_are_told_why(orq, shop, model):
    shop.write("port", "8080")
    tries = [
        call("escribir", ruta="x", contenido=""),
        call("ejecutar", comando="ls"),
        call("abrir", colegas=[{}]),
        call("leer", ruta="port"),
    ]
    model.on("build it", tries, "no")
    model.on("go", asks(shop, mensaje="build it"), "done")
    sent = orq.submit("go", "Ana", yes=True)
    orq.answer("yes")
    orq.wait(sent)
    first, last = model.asked("build it")
    *denied, read = last.results
    assert all("Error (permission)" in result for result in denied) and read == "8080"
    assert "priority" in first.text and b"priority" in model.asked("go")[0].data


def test_cancelling_the_asker_cancels_its_message(orq, shop, model):
    slow = held("never")
    model.on("think hard", slow)
    model.on("go", asks(shop, mensaje="think hard"))
    sent = orq.submit("go", "Ana")
    orq.answer("yes")
    slow.reached()
    orq.act("cancel", "Ana")
    assert orq.wait(sent)["status"] == shop.agents()["Luis"]["status"] == "cancelled"


def test_two_projects_of_one_name_are_not_guessed_between(orq, shop, model):
    twin = orq.other(f"elsewhere/{shop.name}")
    twin.send("hello", "Luis")
    with pytest.raises(ApiError) as refusal:
        orq.submit("hello", f"Luis@{shop.name}")
    assert sorted(refusal.value.candidates) == sorted([str(shop.project), str(twin.project)])
    assert (
        orq.submit("hello", f"Luis@{twin.project}")["session"] == twin.agents()["Luis"]["session"]
    )
