"""The daemon, when the model's server fails."""

from harness import broken, call, error, held, reply_of, until
from PIL import Image


def team(*names):
    return call("abrir", colegas=[{"nombre": name, "tarea": "help"} for name in names])


def test_an_outage_is_waited_out_with_the_same_body_and_nothing_is_done_twice(orq, model):
    write = call("escribir", ruta="n.txt", contenido="x")
    faults = broken("overloaded_error", write), error(429, retry_after=2)
    model.on("go", *faults, write, "done")
    result = orq.send("go", yes=True)
    first, second, third, _ = model.requests
    assert first.data == second.data == third.data
    assert third.at - second.at >= 2
    assert (result["status"], len(orq.events(result, "tool_called"))) == ("done", 1)


def test_a_long_rate_limit_pauses_everyone_visibly_until_they_are_cancelled(orq, model):
    model.on("go", error(429, "Slow down", retry_after=3600), "never")
    for name in ("Ana", "Bruno"):
        sent = orq.submit("go", name)
        until(lambda name=name: orq.agents()[name]["state"] == "retrying")
        [failure] = orq.events(sent, "model_failed")
        assert "Slow down" in failure["message"]
        assert orq.agents()[name]["retry_at"] > failure["at"] + 3500
    orq.act("cancel", "Bruno")
    assert (orq.wait(sent)["status"], len(model.requests)) == ("cancelled", 1)


def test_a_team_shares_one_slot_with_no_retry(orq, model):
    model.on("go", team("Bruno", "Carla", "Diego"), "waiting", "done")
    model.on("help", slow := held("helped"))
    sent = orq.submit("go", "Ana", model__concurrency=1)
    slow.reached()
    slow.release()
    assert orq.wait(sent)["text"] == "done"
    assert (len(model.asked("help")), model.peak, orq.events(sent, "model_failed")) == (3, 1, [])


def test_signed_thinking_goes_back_exactly_and_blank_text_does_not(orq, model):
    signed = [
        {"type": "thinking", "thinking": "a \n", "signature": "S1"},
        {"type": "redacted_thinking", "data": "D"},
        {"type": "thinking", "thinking": "", "signature": "S2"},
    ]
    blank = [{"type": "text", "text": ""}, {"type": "text", "text": "\n\n"}]
    unsound = {"type": "tool_use", "id": "", "name": "leer", "input": "[not json"}
    model.on("go", reply_of("", blocks=[*signed, *blank, unsound]), "done")
    assert orq.send("go")["text"] == "done"
    assert model.requests[1].messages[1].blocks[:-1] == signed
    assert "Error (schema)" in model.requests[1].results[0]


def test_replies_that_break_off_count_toward_the_limits(mortal, model):
    model.on("go", broken("drop", "word " * 8000), broken("overloaded_error", "word " * 8000))
    result = mortal.send("go", max_tokens=14_000, model__patience_seconds=120)
    spent = [event["usage"]["output_tokens"] for event in mortal.events(result, "model_failed")]
    assert result["status"] == "limit" and len(spent) > 1 and min(spent) > 1000
    assert result["usage"]["output_tokens"] == sum(spent)


def test_an_agent_that_has_seen_too_many_images_loses_the_older_and_goes_on(orq, model):
    Image.new("RGB", (8, 8)).save(orq.project / "a.png")
    model.strict = False  # the past changes
    refusal = error(400, "Too much media: 0 document pages + 101 images > 100")
    model.on("go", call("leer", ruta="a.png"), refusal, "done")
    result = orq.send("go")
    assert (result["text"], len(orq.events(result, "images_dropped"))) == ("done", 1)
    assert not orq.events(result, "memory_compacted")
