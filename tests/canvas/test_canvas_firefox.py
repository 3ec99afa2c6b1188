"""The clipboard and the layout in Firefox, which Playwright drives over WebDriver BiDi."""

import shutil

import pytest
from browsing import Canvas, serve
from harness import needs, until
from playwright.sync_api import expect

CODE = "all:\n\tcc " + "-Wall " * 60 + " \n\n# end"
# It has no way to emulate these.
AS_IT_IS = dict.fromkeys(["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null")


@pytest.fixture
def firefox(chromium, visit):
    needs("firefox-esr")
    browser = chromium.playwright.firefox.launch(
        channel="moz-firefox", executable_path=shutil.which("firefox-esr")
    )
    yield browser
    browser.close()


def test_code_is_copied_exactly_and_nothing_leaves_a_phones_screen(orq, model, firefox):
    model.on("say", f"| a | b |\n|---|---|\n| 1 | 2 |\n\n```make\n{CODE}\n```")
    orq.send("say", "Ana")
    canvas = Canvas(firefox, serve(orq)[1], **AS_IT_IS).open()
    keys = canvas.page.keyboard
    expect(canvas.conversation("Ana").locator("td")).to_have_text(["1", "2"])
    canvas.button("Copy").click()
    canvas.bar.click()
    keys.press("Control+v")
    expect(canvas.bar).to_have_value(CODE)
    assert canvas.bar.bounding_box()["height"] > 60
    canvas.bar.fill("")
    canvas.page.set_viewport_size({"width": 390, "height": 800})
    for part in (canvas.button("Agents 1"), canvas.button("Settings"), canvas.panel("Ana")):
        until(lambda part=part: (box := part.bounding_box()) and box["x"] + box["width"] <= 390)
    assert not canvas.faults
