"""A conversation as a document, in Chromium against a real daemon."""

import re

from harness import broken, call, held, reply_of, until
from playwright.sync_api import expect

CODE = "def f():\n\treturn '" + "long " * 60 + "'  \n\n# **x**"
ANSWER = f"# Title\n\n| a | b |\n|---|--:|\n| 1 | **2** |\n\n```python\n{CODE}\n```\n\nThe end."


def test_markdown_is_drawn_as_it_streams_and_code_is_copied_exactly(orq, model, visit):
    model.on("hi", "Hello.")
    model.on("stall", broken("stall", f"{ANSWER} {'more ' * 20}"))
    model.on("say", ANSWER)
    orq.send("hi", "Ana")
    canvas = visit(orq, permissions=["clipboard-read", "clipboard-write"])
    ana = canvas.conversation("Ana")
    expect(ana).to_contain_text("Hello.")
    model.pace = 0.01
    orq.submit("stall", "Ana")
    expect(ana.locator(".draft")).to_contain_text("The end.")
    expect(ana.locator(".draft td")).to_have_text(["1", "2"])
    assert ana.locator(".draft pre").text_content() == CODE
    orq.act("cancel", "Ana")
    orq.send("say", "Ana")
    expect(ana.locator(".ending")).to_have_count(3)
    expect(ana.locator(".keyword")).to_have_text(["def", "return"])
    clipboard = "navigator.clipboard.readText()"
    canvas.button("Copy").click()
    until(lambda: canvas.page.evaluate(clipboard) == CODE)
    canvas.page.evaluate("navigator.clipboard.writeText('')")
    ana.locator("pre").select_text()
    canvas.page.keyboard.press("Control+c")
    until(lambda: canvas.page.evaluate(clipboard) == CODE)


def test_each_call_has_its_own_result_and_opens_to_its_diff_or_whole_output(orq, model, visit):
    orq.write("a.txt", "old\n")
    asks = [call("delegar", encargo=f"question {n}") for n in (1, 2)]
    edit = call("editar", ruta="a.txt", viejo="old", nuevo="new")
    steps = asks, call("leer", ruta="a.txt"), edit, call("ejecutar", comando="seq 200")
    model.on("work", *steps, "Done.")
    model.on("question 1", slow := held("answer 1"))
    model.on("question 2", "answer 2")
    canvas = visit(orq)
    orq.submit("work", "Ana", yes=True)
    calls = canvas.conversation("Ana").locator(".call")
    expect(calls.last).to_contain_text("answer 2")
    slow.release()
    expect(canvas.conversation("Ana")).to_contain_text("Done.")
    assert canvas.rows("Ana")[1:3] == [f"delegate question {n} answer {n}" for n in (1, 2)]
    calls.nth(3).locator("summary").click()
    expect(calls.nth(3).locator(".added").last).to_have_text("+new")
    calls.last.locator("summary").click()
    expect(calls.last.locator("pre").last).to_contain_text(" ".join(map(str, range(1, 201))))


def test_a_request_holds_its_own_rows_and_a_double_click_stops_only_one(orq, model, visit):
    model.on("first", first := held("Never."))
    model.on("second", second := held("Second done."))
    canvas = visit(orq)
    for text in ("first", "second", "third"):
        orq.submit(text, "Ana")
    first.reached()
    requests = canvas.conversation("Ana").locator(".request")
    expect(requests).to_have_text(["first", "secondqueuedCancel", "thirdqueuedCancel"])
    canvas.catch_up(orq)
    canvas.button("Stop Ana").dblclick(delay=100)
    second.reached()
    requests.last.get_by_role("button", name="Cancel").click()
    expect(requests.last).to_contain_text("thirdcancelled")
    second.release()
    expect(requests).to_contain_text(["firstcancelled", "secondSecond done.done", "thirdcancelled"])


def test_thinking_streams_and_then_folds_and_an_unknown_price_is_said(orq, model, visit):
    thinking = "Let me see. " * 9
    model.on("hi", "Hello.")
    model.on("stall", broken("stall", reply_of("So the answer is this.", thinking=thinking)))
    model.on("think", reply_of("Seen.", thinking=thinking))
    orq.send("hi", "Ana")
    canvas = visit(orq)
    ana = canvas.conversation("Ana")
    expect(ana).to_contain_text("Hello.")
    orq.submit("stall", "Ana")
    expect(ana.locator(".thinking")).to_contain_text("Let me see.")
    expect(ana.locator(".draft .prose")).not_to_contain_text("Let me")
    orq.act("cancel", "Ana")
    orq.send("think", "Ana", model__name="unheard-of")
    expect(ana.locator(".ending").last).to_have_text("done · price unknown")
    expect(canvas.panel("Ana").locator(".cost")).to_contain_text("+ unknown")
    ana.locator(".thought summary").click()
    expect(ana.locator(".thought p")).to_be_visible()


def test_a_wake_shows_the_receipts(orq, model, visit):
    model.on("lead", call("abrir", colegas=[{"nombre": "Bruno", "tarea": "count"}]), "Wait.", "Ok.")
    model.on("count", "There are 42.")
    orq.send("lead", "Ana")
    wake = visit(orq).conversation("Ana").locator(".wake p")
    expect(wake).to_be_visible()
    expect(wake).to_contain_text(re.compile("Bruno.*There are 42", re.DOTALL))


def test_nothing_is_cut_and_the_readers_place_and_unsent_text_outlast_a_reload(orq, model, visit):
    orq.write("a.txt", "x\n" * 150)
    reads = [call("leer", ruta="a.txt", desde=n + 1, lineas=1) for n in range(150)]
    model.on("the very first", reads, "word " * 12_000 + "last")
    model.on("more", "More.")
    orq.send("the very first", "Ana")
    canvas = visit(orq)
    ana = canvas.conversation("Ana")
    expect(ana).to_contain_text("word last")
    expect(ana).not_to_contain_text("the very first")
    canvas.button("Show earlier").click()
    expect(ana.locator(".asked")).to_have_text("the very first")
    expect(ana.locator(".call")).to_have_count(150)
    row = ana.locator(".call").nth(70)
    row.scroll_into_view_if_needed()
    canvas.page.get_by_label("Message Ana").fill("half a\nthought")
    place = row.bounding_box()["y"]
    orq.send("more", "Ana")
    expect(ana).to_contain_text("More.")
    assert row.bounding_box()["y"] == place
    canvas.open()
    expect(canvas.page.get_by_label("Message Ana")).to_have_value("half a\nthought")
    expect(row).to_be_in_viewport()
