"""Makes docs/chat.png: the real chat in tmux, on the demo's project, with a scripted model.

Run: .venv/bin/python benchmarks/chat_picture.py
"""

import io
import shutil
from contextlib import closing

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text
from rig import HERE, ModelServer, call, user

# isort: split
from browsing import launch
from terminals import Terminal

COLUMNS = 88
PAGE = """<pre style="display: inline-block; margin: 0; padding: 18px 22px; color: {foreground};
background: {background}; font: 14px/1.3 'DejaVu Sans Mono', monospace">{code}</pre>"""
TASK = "Splitting $10 three ways loses a cent. Fix @bill.py"
STEERING = "and run the tests"
FIX = {
    "viejo": "    return [cents // people] * people",
    "nuevo": "    each, left = divmod(cents, people)\n"
    "    return [each + 1] * left + [each] * (people - left)",
}


def screen():
    with closing(ModelServer()) as model, user(model) as orq:
        shutil.copytree(HERE.parent / "cli/demo/demo-files/tab", orq.project, dirs_exist_ok=True)
        orq.commit()
        model.pace, model.script.window = 0.05, 200_000
        tests = call("ejecutar", comando="python -m unittest test_bill")
        answer = "`shares` dropped the remainder. The first people now pay **one cent more**."
        model.on(TASK, call("leer", ruta="bill.py"), call("editar", ruta="bill.py", **FIX), answer)
        model.on(STEERING, tests)
        with closing(Terminal(orq, orq.project.parent)) as terminal:
            terminal.run("chat", "--mode", "edits", columns=COLUMNS)
            terminal.shows("claude")
            terminal.press(TASK + " ", "Enter")
            terminal.shows("done ·")
            terminal.press(STEERING, "Enter")
            terminal.choose("Yes")
            return terminal.screen("-e").rstrip()


def main():
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(screen()))
    html = console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True)
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(device_scale_factor=1.5)
        page.set_content(html)
        page.locator("pre").screenshot(path=HERE.parent / "docs/chat.png")


if __name__ == "__main__":
    main()
