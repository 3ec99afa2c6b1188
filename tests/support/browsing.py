"""`orq canvas` in a real Chromium."""

import json
import shutil
from itertools import combinations

from harness import PATIENCE_SECONDS, until
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE_SECONDS * 1000)

# Countdowns and toasts wait for `elapse()`, so a slow machine cannot outrun a test.
HOLD_LONG_TIMERS = """{
    const [set, clear, held] = [setTimeout, clearTimeout, new Map()];
    window.setTimeout = (run, ms, ...more) => {
        const id = ms < 2000 || !ms ? set(run, ms, ...more) : set(() => {});
        if (ms >= 2000) held.set(id, run);
        return id;
    };
    window.clearTimeout = (id) => held.delete(id) || clear(id);
    window.elapse = () => held.forEach((run, id) => held.delete(id) && run());
}"""

TEAM_AS_TOLD = """async () => {
    const { team } = await import(new URL("panels/team.js", document.baseURI));
    return Object.fromEntries([...team].map(([name, agent]) => [name, agent.updated_at]));
}"""


def launch(playwright, *arguments):
    arguments = ["--disable-gpu", *arguments]  # with no GPU, emulating one costs more than it saves
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


def serve(orq, **options):
    """Starts a canvas, and returns its process and address."""
    process = orq.spawn("canvas", "--no-open", "--json", **options)
    line = process.stdout.readline()
    assert line.startswith('{"url"'), line + process.stderr.read()
    return process, json.loads(line)["url"]


def overlap(a, b):
    sides = (("x", "width"), ("y", "height"))
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in sides)


def gap(a, b):
    sides = (("x", "width"), ("y", "height"))
    return max(max(a[at] - b[at] - b[size], b[at] - a[at] - a[size]) for at, size in sides)


class Canvas:
    """One page. `faults` has its script errors, and whatever it asked of another origin."""

    def __init__(self, browser, url, **options):
        defaults = {"viewport": {"width": 1440, "height": 900}, "reduced_motion": "reduce"}
        self.context = browser.new_context(**{"locale": "en-US"} | defaults | options)
        self.context.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page = page = self.context.new_page()
        page.add_init_script(HOLD_LONG_TIMERS)
        self.url, self.faults = url, []
        origin = url.partition("/?")[0]
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", lambda r: r.url.startswith(origin) or self.faults.append(r.url))
        self.agents = page.locator('[data-panel="agent"]')
        self.subagents = page.locator('[data-panel="subagent"]')
        self.cards = page.locator("[data-question]")
        self.order = page.locator("#order")
        self.bar = page.locator("#bar textarea")

    def open(self):
        self.page.goto(self.url)
        self.page.wait_for_function("() => document.title.includes('·')")
        return self

    def panel(self, name):
        return self.page.locator(f'[data-panel="agent"][data-name="{name}"]')

    def conversation(self, name):
        return self.panel(name).locator(".conversation")

    def rows(self, name):
        return self.conversation(name).locator(".request > *").all_text_contents()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def another_tab(self):
        tab = Canvas(self.context.browser, self.url)
        tab.faults = self.faults
        return tab.open()

    def give(self, order):
        self.bar.fill(order)
        self.bar.press("Enter")

    def drag(self, handle, dx, dy):
        box = handle.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + dx, y + dy, steps=3)
        self.page.mouse.up()

    def overlaps(self):
        boxes = self.page.locator("[data-panel]").evaluate_all(
            "panels => panels.map(panel => panel.getBoundingClientRect().toJSON())"
        )
        return [(a, b) for a, b in combinations(boxes, 2) if overlap(a, b)]

    def catch_up(self, orq):
        """Waits until the page knows each agent as the daemon does. A conversation runs ahead."""

        def told():
            agents = orq.agents(all=1).items()
            return self.page.evaluate(TEAM_AS_TOLD) == {n: a["updated_at"] for n, a in agents}

        until(told)

    def saved(self, orq, check):
        """Waits until the remembered layout passes `check`."""
        file = orq.home.of_project(str(orq.project)) / "layout.json"
        until(lambda: file.exists() and check(json.loads(file.read_text())))
