"""Questions, lines and orders, in Chromium against a real daemon."""

import re
import threading
from http.server import ThreadingHTTPServer

import pytest
from harness import call, held, needs, until
from playwright.sync_api import expect
from speaking import MODEL, Hub, hear_exactly, recorded, say

from canvas.server.speech import _samples


def hire(orq, model, *names):
    model.on("", lambda request: f"Did: {request.messages[-1].texts[-1]}")
    for name in names:
        orq.send("hello", name, new=True)
    return len(model.requests)


def test_a_question_is_a_card_that_is_answered_here_or_elsewhere(orq, model, visit):
    orq.write("a.txt", "old\n")
    edit = call("editar", ruta="a.txt", viejo="old", nuevo="new")
    writes = [call("escribir", ruta="d.txt", contenido=text) for text in ("first", "second")]
    touch = [call("ejecutar", comando=f"touch {name}", red=name == "c") for name in "bc"]
    model.on("work", call("leer", ruta="a.txt"), edit, *writes, *touch, "Done.")
    canvas = visit(orq)
    sent = orq.submit("work", "Ana")
    expect(canvas.cards.locator(".removed")).to_have_text("-old")
    expect(canvas.cards.locator(".added")).to_have_text("+new")
    assert canvas.page.title().startswith("(1)")
    canvas.give("yes")
    expect(canvas.order).to_contain_text("never answers a question")
    assert orq.read("a.txt") == "old\n"
    canvas.page.keyboard.press("Escape")
    canvas.button("Yes").click()
    expect(canvas.cards.locator(".rules")).to_contain_text("allows write ./d.txt")
    canvas.button("Always").click()
    expect(canvas.cards.locator("pre")).to_have_text("touch b")
    assert (orq.read("a.txt"), orq.read("d.txt")) == ("new\n", "second")
    orq.run("answer", orq.questions()[0]["id"], "no")
    expect(canvas.cards.locator("pre")).to_have_text("touch c")
    expect(canvas.cards.locator(".flag")).to_have_text("It needs the network.")
    canvas.page.get_by_label("Add a note for the agent").fill("not today")
    canvas.button("No").click()
    expect(canvas.cards).to_have_count(0)
    assert orq.wait(sent)["status"] == "done"
    assert "not today" in model.asked("work")[-1].results[0]
    assert not (orq.project / "c").exists()


def test_a_line_is_allowed_on_a_card_and_each_badge_leads_to_the_other_side(orq, model, visit):
    other = orq.other()
    model.on("hello", "Hi.")
    other.send("hello", "Luis")
    talk = {"agente": "Luis", "proyecto": other.name, "tema": "stock", "mensaje": "units?"}
    more = call("conversar", **talk, falta="the box size")
    model.on("find out", call("conversar", **talk), more, "Units.")
    model.on("units?", "Units, yes.")
    canvas = visit(orq, locale="es")
    orq.submit("find out", "Ana", lines__balance=2)
    expect(canvas.cards).to_contain_text(f"Ana quiere hablar con Luis ({other.name})")
    expect(canvas.cards).to_contain_text("Tema stock Saldo 2 mensajes")
    expect(canvas.button("No")).to_be_visible()
    canvas.button("Dejar hablar").click()
    expect(canvas.button("Dejar continuar")).to_be_visible()
    expect(canvas.cards).to_contain_text("Falta the box size")
    badge = canvas.page.locator("[data-panel] header .badge")
    expect(badge).to_have_text(f"Luis · {other.name} 2/2")
    badge.click()
    expect(canvas.page.get_by_label("Escribe a Luis")).to_be_focused()
    expect(canvas.agents).to_have_count(1)
    expect(badge).to_have_text(f"Ana · {orq.name} 2/2")
    expect(canvas.button("Cambiar de proyecto").locator(".chip")).to_be_visible()
    canvas.button("Cambiar de proyecto").click()
    canvas.page.get_by_role("link", name=orq.name).filter(has_text="1 por responder").click()
    canvas.button("Terminar").click()
    expect(canvas.conversation("Ana")).to_contain_text("Units.")


def test_an_order_is_shown_and_can_be_cancelled_and_a_close_name_is_asked_about(orq, model, visit):
    before = hire(orq, model, "Carla", "Carlos")
    canvas = visit(orq)
    canvas.give("Carla, drop the tables")
    expect(canvas.order.locator(".title")).to_have_text("Carladrop the tables")
    canvas.page.keyboard.press("Escape")
    canvas.page.evaluate("elapse()")
    canvas.give("tell Carl to sweep")
    expect(canvas.order).to_contain_text("Which one")
    canvas.page.keyboard.press("Enter")
    canvas.page.evaluate("elapse()")
    expect(canvas.order).to_contain_text("Which one")
    canvas.order.get_by_role("button", name="Carlos sweep").click()
    until(lambda: model.requests[before:])
    canvas.give("Carla, mop the floor")
    expect(canvas.order).to_contain_text("Send now")
    canvas.page.evaluate("elapse()")
    until(lambda: model.requests[before + 1 :])
    sent = [(request.agent, request.messages[-1].texts[-1]) for request in model.requests[before:]]
    assert sent == [("Carlos", "sweep"), ("Carla", "mop the floor")]


def test_orders_reach_a_free_or_dismissed_agent_call_one_back_and_open_a_line(orq, model, visit):
    hire(orq, model, "Ana", "Marta")
    other = orq.other()
    other.send("hello", "Luis")
    orq.act("dismiss", "Marta")
    canvas = visit(orq)

    def order(text):
        canvas.give(text)
        canvas.button("Send now").click()

    order("someone fix the build")
    expect(canvas.conversation("Ana")).to_contain_text("Did: fix the build")
    order("bring back Marta")
    expect(canvas.conversation("Marta")).to_contain_text("Did: hello")
    orq.act("dismiss", "Marta")
    expect(canvas.agents).to_have_count(1)
    order("Marta, add the index")
    expect(canvas.conversation("Marta")).to_contain_text("Did: add the index")
    orq.wait(orq.agents()["Marta"])
    canvas.catch_up(orq)  # the page would ask first, while it takes Marta for busy
    order("dismiss Marta")
    expect(canvas.agents).to_have_count(1)
    # Other tests' projects on this daemon have a Luis too, and a bare name would ask which.
    order(f"have Ana talk to Luis from {other.name} about the stock field")
    expect(canvas.panel("Ana").locator(".badge")).to_have_text(f"Luis · {other.name} 0/4")


@pytest.fixture
def hub():
    """It holds back the second half of the weights until `second_half` is set."""
    pytest.importorskip("faster_whisper")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.asked, hub.second_half = [], threading.Event()
        hub.broken = False
        hub.env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        hub.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "300"  # for as long as the second half is held back
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.second_half.set()
        hub.shutdown()


def test_spoken_orders_download_the_model_once_and_are_shown_before_they_reach_an_agent(
    mortal, model, visit, microphone, hub
):
    needs("espeak-ng", "sox", MODEL)
    orq = mortal  # the speech model is told every name on the daemon, other tests' too
    before = hire(orq, model, "Ana", "Bruno")
    say("Please tell Bruno to write the report.", "en", microphone)
    canvas = visit(orq, env=hub.env)
    hear_exactly(canvas.page, microphone)
    canvas.page.keyboard.press("m")
    halfway = re.compile(r"Downloading the speech model… [1-5]\d%")
    expect(canvas.order).to_contain_text(halfway)
    hub.second_half.set()
    expect(canvas.order.locator(".heard")).to_contain_text("write the report")
    expect(canvas.order.locator(".title b")).to_have_text("Bruno")
    assert _samples(recorded(canvas.page)).max() > 0.1  # the voice, in a form that is read
    assert len(model.requests) == before
    canvas.button("Send now").click()
    expect(canvas.conversation("Bruno")).to_contain_text("Did: write the report")

    hub.asked.clear()
    say("Dile a Bruno que revise el código.", "es", microphone)
    before = hire(orq, model, "Brunno")
    canvas = visit(orq, env=hub.env, locale="es")
    hear_exactly(canvas.page, microphone)
    canvas.button("Dictar una orden").click()
    choices = canvas.order.locator(".item b")
    expect(choices).to_have_text(["Bruno", "Brunno"])
    canvas.page.evaluate("elapse()")
    expect(choices).to_have_count(2)
    assert len(model.requests) == before and not hub.asked
    choices.last.click()
    expect(canvas.conversation("Brunno")).to_contain_text("Did: revise el código")


def test_a_download_that_breaks_off_says_so_and_the_next_one_works(
    mortal, model, visit, microphone, hub
):
    needs("espeak-ng", "sox", MODEL)
    orq = mortal  # the speech model is told every name on the daemon, other tests' too
    model.on("wait", never := held("Never."))
    orq.submit("wait", "Bruno")
    never.reached()
    say("Stop, Bruno.", "en", microphone)
    canvas = visit(orq, env=hub.env | {"HF_HOME": str(orq.project / "hub")})
    hear_exactly(canvas.page, microphone)
    canvas.button("Speak an order").click()
    expect(canvas.order).to_contain_text("Downloading the speech model")
    hub.broken = True
    hub.second_half.set()
    expect(canvas.page.get_by_role("alert")).to_contain_text("The speech model is missing")
    expect(canvas.order).to_be_empty()
    hub.broken = False
    canvas.button("Speak an order").click()
    expect(canvas.conversation("Bruno")).to_contain_text("cancelled")


def test_with_no_speech_model_or_microphone_it_says_so_and_typing_works(orq, model, visit, hub):
    hire(orq, model, "Ana")
    canvas = visit(orq, env=hub.env | {"ORQ_VOICE_MODEL": "nobody/nothing"})
    alerts = canvas.page.locator("#toasts").get_by_role("alert")
    canvas.button("Speak an order").click()
    expect(alerts).to_contain_text("The speech model is missing")
    canvas.page.evaluate("""() => {
        const none = new DOMException("", "NotFoundError");
        navigator.mediaDevices.getUserMedia = () => Promise.reject(none);
    }""")
    canvas.button("Speak an order").click()
    expect(alerts.last).to_contain_text("No microphone was found")
    canvas.give("Ana, carry on")
    canvas.button("Send now").click()
    expect(canvas.conversation("Ana")).to_contain_text("Did: carry on")
