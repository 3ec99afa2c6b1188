"""The clipboard and the layout in Firefox."""

import asyncio

from browsing import serve
from firefox import CONTROL, firefox
from harness import needs

CODE = "all:\n\tcc " + "-Wall " * 60 + " \n\n# end"
# The tick that says so is shown only for a moment.
NOTE_THE_COPY = """{
    const button = document.querySelector(".code button");
    const note = () => (window.copied ||= Boolean(button.querySelector(".check-icon")));
    new MutationObserver(note).observe(button, { childList: true });
}"""


def test_code_is_copied_exactly_and_nothing_leaves_the_screen(orq, model, tmp_path_factory):
    needs("firefox-esr")
    model.on("say", f"| a | b |\n|---|---|\n| 1 | 2 |\n\n```make\n{CODE}\n```")
    orq.send("say", "Ana")
    _, url = serve(orq)

    async def look(browser, width):
        await browser.tell_tab(
            "browsingContext.setViewport", viewport={"width": width, "height": 800}
        )
        await browser.tell_tab("browsingContext.navigate", url=url, wait="complete")
        first, second = await browser.box("td"), await browser.box("td + td")
        assert first["y"] == second["y"] and first["x"] < second["x"]
        for part in (".panel", ".code", ".ending", "#top > .tool", "#bar .primary", "#zoom"):
            box = await browser.box(part)
            assert 0 <= box["left"] < box["right"] <= width and box["bottom"] <= 800, part

    async def use():
        async with firefox(tmp_path_factory.mktemp("firefox")) as browser:
            for width in (390, 1440):
                await look(browser, width)
            await browser.evaluate(NOTE_THE_COPY)
            await browser.click(".code button")
            await browser.until("window.copied")
            await browser.click("#bar textarea")
            await browser.press(CONTROL, "v")
            assert await browser.until("document.querySelector('#bar textarea').value") == CODE
            assert (await browser.box("#bar textarea"))["height"] > 60

    asyncio.run(use())
