"""Makes the canvas's pictures: the real page, on the demo's project, with a scripted model.

Run: .venv/bin/python benchmarks/canvas_pictures.py [FOLDER]
With a FOLDER, that gets every screen instead, light and dark, at 1,440 and 390 pixels.
"""

import shutil
import sys
from contextlib import closing
from itertools import product
from pathlib import Path

from chat_picture import FIX
from playwright.sync_api import expect, sync_playwright
from rig import HERE, ModelServer, call, held, until, user

# isort: split
from browsing import Canvas, launch, serve

SIZES = {1440: 900, 390: 800}
IN_THE_MANUAL = {
    "board": ("canvas.png", {"width": 1840, "height": 880}),
    "review": ("canvas-review.png", {"width": 1200, "height": 680}),
}
SETTLE_MS = 2000  # a question's buttons are grey until its card has been still
CHECK = "python -m unittest -q"
TEST = {
    "viejo": "    def test_a_tip_is_rounded(self):",
    "nuevo": "    def test_no_cent_is_lost(self):\n"
    "        self.assertEqual(bill.shares(1000, 3), [334, 333, 333])\n\n"
    "    def test_a_tip_is_rounded(self):",
}
ANSWER = """`shares` dropped the remainder. The first people now pay **one cent more**:

| bill | before | after |
| --- | --- | --- |
| 10.00 | 3.33 each | 3.34, 3.33, 3.33 |
"""


def edit(path, **change):
    return [call("leer", ruta=path), call("editar", ruta=path, **change)]


def set_to_work(orq, model):
    colleagues = [
        {"nombre": "Bruno", "tarea": "Make shares() keep every cent", "aislado": False},
        {"nombre": "Carla", "tarea": "Add a test for an uneven split", "aislado": False},
    ]
    model.on("loses a cent", call("abrir", colegas=colleagues), "Bruno and Carla have it.", ANSWER)
    model.on("keep every cent", *edit("bill.py", **FIX), "It now hands out the remainder.")
    model.on("uneven split", *edit("test_bill.py", **TEST), "Added `test_no_cent_is_lost`.")
    orq.send("Splitting $10 three ways loses a cent. Fix it", "Ana", yes=True, check=CHECK)

    server = call("ejecutar", comando="python -m http.server 0", fondo=True)
    model.on("Serve the", server, call("delegar", encargo="Where are amounts parsed?"))
    model.on("amounts parsed", call("buscar", patron="def parse"), held("In money.py."))
    orq.submit("Serve the project, and find where amounts are read", "Diego", yes=True)
    model.on(
        "Say what", *edit("money.py", viejo="as whole cents", nuevo="as whole cents, never floats")
    )
    orq.submit("Say what money.py is for", "Carla")
    until(orq.questions)


def screens(canvas):
    """Brings up each screen in turn, and gives its name."""
    page = canvas.page

    def press(name):  # its panel may be out of sight
        canvas.button(name).dispatch_event("click")

    expect(page.locator(".jobs .plain")).to_be_attached()
    yield "board"
    press("Changes of Ana")
    canvas.button("Comment on line 10").first.click()
    page.keyboard.type("Say in a docstring who pays the extra cent")
    yield "review"
    canvas.button("Undo all").click()
    expect(page.locator(".confirm")).to_be_visible()
    yield "undo"
    canvas.open()
    press("Timeline of Ana")
    expect(canvas.button("Fork from here")).to_be_enabled()
    slider = page.get_by_role("slider")
    slider.fill(str(int(slider.get_attribute("max")) * 3 // 5))
    expect(canvas.button("Fork from here")).to_be_enabled()
    yield "timeline"
    for name, opener in {"start": "Start an agent", "settings": "Settings"}.items():
        page.keyboard.press("Escape")
        press(opener)
        yield name
    page.keyboard.press("Escape")
    canvas.give("Carl, round the tip down")
    expect(canvas.order).to_contain_text("Carla")
    yield "order"


def take(page, file, size):
    page.set_viewport_size(size)
    page.wait_for_timeout(SETTLE_MS)
    page.screenshot(path=file)


def main(folder=None):
    with closing(ModelServer()) as model, user(model) as orq, sync_playwright() as playwright:
        shutil.copytree(HERE.parent / "cli/demo/demo-files/tab", orq.project, dirs_exist_ok=True)
        orq.write(".gitignore", "__pycache__\n")
        orq.commit()
        model.script.window = 200_000
        set_to_work(orq, model)
        process, url = serve(orq)
        browser = launch(playwright)
        looks = product(SIZES, ["light", "dark"]) if folder else [(1440, "light")]
        for width, theme in looks:
            viewport = {"width": width, "height": SIZES[width]}
            canvas = Canvas(browser, url, viewport=viewport, color_scheme=theme).open()
            for name in screens(canvas):
                if folder:
                    take(canvas.page, Path(folder, f"{name}-{width}-{theme}.png"), viewport)
                elif name in IN_THE_MANUAL:
                    file, size = IN_THE_MANUAL[name]
                    take(canvas.page, HERE.parent / "docs" / file, size)
            canvas.context.close()
        process.terminate()
        orq.post("/agents/dismiss", agent="Diego")  # ends its server


if __name__ == "__main__":
    main(*sys.argv[1:])
