"""What a conversation needs of the daemon: attachments, modes, a summary on demand, keys, names."""

import base64
import io
import time

import pytest
from harness import ApiError, call, held, until
from PIL import Image


def upload(name, data):
    return {"name": name, "data": base64.b64encode(data).decode()}


def png():
    Image.new("RGB", (3000, 20), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def post(orq, text, **fields):
    orq.start()
    return orq.post("/requests", text=text, agent="Ana", **fields)


def test_attachments_reach_the_model_before_the_task_and_hold_no_key(orq, model):
    model.on("", "seen")
    log = f"\ufeffone\r\nkey={model.key}\r\n".encode()
    orq.wait(post(orq, "look", attachments=[upload("a.png", png()), upload("b.log", log)]))
    blocks = model.requests[-1].fresh
    assert [block["type"] for block in blocks[:3]] == ["text", "image", "text"]
    assert blocks[2]["text"].startswith('<attachment name="b.log">\none\nkey=')
    assert model.key not in blocks[2]["text"] and blocks[-1]["text"] == "look"


@pytest.mark.parametrize(
    ("uploads", "cause"),
    [
        ([upload("a.zip", b"PK\0\0")], "a.zip is neither text nor"),
        ([upload("a.png", png()[:60])], "a.png is a damaged image"),
        ([upload("a", b"x")] * 11, "at most 10"),
        ([upload("a", b"x" * 600_000)] * 2, "over 1,000,000 bytes"),
    ],
)
def test_an_attachment_that_cannot_be_sent_sends_nothing(orq, uploads, cause):
    with pytest.raises(ApiError, match=cause):
        post(orq, "look", attachments=uploads)
    assert not orq.agents()


def test_steering_carries_attachments(orq, model):
    model.on("go", slow := held(call("buscar", patron="x")), "end")
    model.on("also", "end")
    sent = post(orq, "go")
    slow.reached()
    post(orq, "also", steer=True, attachments=[upload("$ ls", b"a.py")])
    slow.release()
    orq.wait(sent)
    assert "a.py" in model.requests[-1].text


def test_a_plan_changes_nothing_and_skips_the_check(orq, model):
    model.on("go", call("escribir", ruta="x", contenido="x"), "the plan")
    done = orq.wait(post(orq, "go", mode="plan", settings={"yes": True, "check": "exit 1"}))
    assert (done["status"], done["text"], done["commands"]) == ("done", "the plan", [])
    assert "plan mode" in model.requests[0].text and "plan mode" in model.requests[1].results[0]
    assert not (orq.project / "x").exists()


def test_a_new_mode_binds_colleagues_at_once_and_answers_no_open_question(orq, model):
    model.on("go", call("abrir", colegas=[{"nombre": "Bo", "tarea": "write"}]), "waiting", "end")
    model.on("write", *[call("escribir", ruta=name, contenido="x") for name in "ab"], "written")
    sent = post(orq, "go")
    [question] = until(orq.questions)
    orq.post("/agents/mode", agent="Ana", mode="edits")
    assert orq.questions() == [question]
    orq.answer("no")
    assert orq.wait(sent)["status"] == "done"
    assert [path.name for path in orq.project.glob("?")] == ["b"]


def test_compact_leaves_a_summary_and_the_conversation_goes_on(orq, model):
    model.on("", lambda request: "a long answer")
    model.summaries("THE GIST")
    with pytest.raises(ApiError, match="Name an agent"):
        post(orq, "/compact", compact=True)
    orq.send("first words", "Ana")
    assert orq.wait(post(orq, "/compact keep names", compact=True))["status"] == "done"
    assert "keep names" in model.requests[-1].text
    orq.send("next", "Ana")
    sent = model.requests[-1].data
    assert b"THE GIST" in sent and b"first words" not in sent and b"/compact" not in sent


def test_a_key_joins_a_task_that_holds_a_secret_but_no_other_agent_or_file(orq, model):
    model.on("", "ok")
    first = post(orq, f"use {model.key}", key="k")
    assert post(orq, f"use {model.key}", key="k")["seq"] == first["seq"]
    with pytest.raises(ApiError, match="Nothing was sent"):
        post(orq, f"use {model.key}", key="k", attachments=[upload("a", b"x")])
    with pytest.raises(ApiError, match="Nothing was sent"):
        orq.submit(f"use {model.key}", "Bruno", key="k")


def test_a_generated_name_blocks_no_name_of_the_users(orq, model):
    model.on("", "ok")
    assert orq.send("hi", new=True)["agent"] == "Ana"
    assert orq.send("hi", "Ann")["agent"] == "Ann"
    with pytest.raises(ApiError, match="Did you mean Ann"):
        orq.send("hi", "Anm")


def test_spending_since_a_time_leaves_out_what_came_before(orq, model):
    model.on("", lambda request: "ok")
    orq.send("old", "Bruno")
    orq.send("old", "Ana")
    since = int(time.time()) + 1
    until(lambda: time.time() > since + 0.01)
    latest = orq.send("new", "Ana")
    [ana] = orq.get("/agents", since=since)
    assert (ana["name"], ana["turns"]) == ("Ana", 1)
    assert ana["usage"] == pytest.approx(latest["usage"])
