"""An agent's own question reaches whoever gave the task, and its answer comes back."""

import pytest
from harness import ApiError, call

WHICH = call("preguntar", pregunta="Which database?", opciones=["Postgres", "SQLite"])


def echo(request):
    return request.results[-1]


def test_the_request_waits_and_goes_on_under_its_own_terms(orq, model):
    write = call("escribir", ruta="db.txt", contenido="x")
    model.on("pick one", WHICH, write, "Chosen.")
    waiting = orq.json("send", "pick one", "--yes", "--check", "test -f db.txt", status=3)
    [question] = orq.json("questions")
    assert (question["kind"], question["text"]) == ("question", "Which database?")
    assert question["options"] == ["Postgres", "SQLite"]
    orq.run("answer", question["id"], "Neither: use files")
    assert orq.wait(waiting)["text"] == "Chosen."
    assert model.asked("pick one")[1].results == ["The user answers: Neither: use files"]


@pytest.mark.parametrize(
    ("typed", "heard"), [("2", "SQLite"), ("3", "3"), ("no", "no"), ("always", "always")]
)
def test_a_number_picks_an_option_and_any_other_text_is_the_answer(orq, model, typed, heard):
    model.on("pick one", WHICH, echo)
    sent = orq.send("pick one")
    with pytest.raises(ApiError, match="empty"):
        orq.answer(" ")
    orq.answer(typed)
    assert orq.wait(sent)["text"] == f"The user answers: {heard}"


def test_free_text_never_allows_a_call(orq, model):
    model.on("write it", call("escribir", ruta="a", contenido="x"), echo)
    orq.send("write it")
    [question] = orq.questions()
    refused = orq.run("answer", question["id"], "not that", status=2)
    assert "yes, no or always" in refused.stderr and orq.questions() == [question]


def test_a_colleagues_question_is_its_result_and_decir_answers_it(orq, model):
    opening = call("abrir", colegas=[{"nombre": "Bruno", "tarea": "store the cart"}])
    answer = call("decir", agente="Bruno", mensaje="Take the second")
    model.on("lead it", opening, "Waiting.", answer, "Waiting.", "Over.")
    model.on("store the cart", WHICH)
    model.on("Take the second", "Stored.")
    done = orq.run("send", "lead it")
    assert done.stdout == "Over.\n" and "Bruno asks: Which database?" in done.stderr
    wake = model.asked("lead it")[2].text
    assert "## Bruno: question" in wake and "Which database?\n1. Postgres\n2. SQLite" in wake
    assert len(model.asked("store the cart")) == 1


def test_unattended_nothing_waits_and_each_no_says_why(orq, model):
    calls = [WHICH, call("escribir", ruta="a", contenido="x")]
    model.on("overnight", calls, "Done what I could.")
    sent = orq.json("send", "overnight", "--unattended")
    assert sent["status"] == "done" and not orq.events(sent, "question_asked")
    results = model.asked("overnight")[1].results
    assert len(results) == 2 and all("--unattended" in result for result in results)
    assert not (orq.project / "a").exists()
