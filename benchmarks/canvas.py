"""The canvas in Chromium, on a real daemon: latency, frame rate, and opening a long session.

Run: python -P benchmarks/canvas.py [latency] [dragging] [opening]
"""

import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests/support"
sys.path.append(str(TESTS))

from browsing import Canvas, launch, serve  # noqa: E402
from harness import Daemon, ModelServer, Orq, call, until  # noqa: E402
from playwright.sync_api import expect, sync_playwright  # noqa: E402

SAMPLES = 40
STREAMING_AGENTS = 50
SECONDS_BETWEEN_PIECES = 0.05
DRAG_SECONDS = 4
SESSION_EVENTS = 100_000

# The time of the first frame after each request's text is on the page.
STAMP = """() => {
    window.shown = {};
    const rows = document.querySelector(".conversation");
    new MutationObserver(() => {
        for (const [text] of rows.textContent.matchAll(/ping-\\d+/g))
            requestAnimationFrame(() => (shown[text] ??= Date.now()));
    }).observe(rows, {childList: true, subtree: true});
}"""
# Only frames in which `element` is somewhere new count.
COUNT_FRAMES = """element => {
    window.frames_ = [];
    let last;
    (function frame(now) {
        const place = element.style.translate + element.parentElement.style.transform;
        if (place !== last) frames_.push(now);
        last = place;
        window.counting = requestAnimationFrame(frame);
    })(performance.now());
}"""
LOOK = "async view => (await import(`${document.baseURI}layout/camera.js`)).look(view)"


def latency(orq, browser):
    orq.model.on("", "pong")
    sent = orq.send("hello", "Ana")
    canvas = Canvas(browser, serve(orq)[1]).open()
    expect(canvas.conversation("Ana")).to_contain_text("pong")
    canvas.page.evaluate(STAMP)
    for number in range(SAMPLES):
        orq.send(f"ping-{number}", "Ana")
        time.sleep(0.25)
    shown = canvas.page.evaluate("shown")
    events = orq.events(sent, "request_received")[1:]
    delays = sorted(shown[event["text"]] - event["at"] * 1000 for event in events)
    median, slow = statistics.median(delays), delays[int(SAMPLES * 0.95)]
    print(f"event to screen: median {median:.0f} ms, 95th percentile {slow:.0f} ms (target 100)")


def browser_seconds(canvas):
    session = canvas.context.browser.new_browser_cdp_session()
    return sum(each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"])


def frame_rate(canvas, button):
    """Drags a panel with the left button, or the whole canvas with the middle one."""
    panel = canvas.agents.first
    box = panel.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 10
    mouse = canvas.context.new_cdp_session(canvas.page)
    canvas.page.mouse.move(x, y)
    canvas.page.mouse.down(button=button)
    panel.evaluate(COUNT_FRAMES)
    began, busy = time.monotonic(), browser_seconds(canvas)
    while (passed := time.monotonic() - began) < DRAG_SECONDS:
        turn = passed / DRAG_SECONDS * 4 * math.pi
        at = {"x": x + 100 * math.sin(turn), "y": y + 100 * (1 - math.cos(turn))}
        mouse.send("Input.dispatchMouseEvent", {"type": "mouseMoved", "button": button, **at})
    frames = canvas.page.evaluate("cancelAnimationFrame(counting), frames_")
    busy = browser_seconds(canvas) - busy
    canvas.page.mouse.move(x, y)
    canvas.page.mouse.up(button=button)
    rate = (len(frames) - 1) / (frames[-1] - frames[0]) * 1000
    return f"{rate:.0f} fps ({busy / len(frames) * 1000:.0f} ms of browser CPU a frame)"


def dragging(orq, browser):
    orq.model.pace = SECONDS_BETWEEN_PIECES
    orq.model.on("write", " ".join(f"word{number}" for number in range(20_000)))
    canvas = Canvas(browser, serve(orq)[1]).open()
    for number in range(STREAMING_AGENTS):
        orq.submit("write", f"Writer-{number}", new=True)
    until(lambda: orq.model.in_flight == STREAMING_AGENTS)
    expect(canvas.agents).to_have_count(STREAMING_AGENTS)
    for zoom in (0, 0.5, 1):  # everything; the most conversations that are ever drawn; actual size
        if zoom:
            canvas.page.evaluate(LOOK, {"x": 100, "y": 20, "zoom": zoom})
        time.sleep(3)
        conversations = canvas.page.locator("#board:not(.far) .request").count()
        panel, whole = frame_rate(canvas, "left"), frame_rate(canvas, "middle")
        print(
            f"{orq.model.in_flight} agents streaming, zoom "
            f"{canvas.button('Actual size').inner_text()}, {conversations} conversations open: "
            f"dragging a panel {panel}, the canvas {whole}; target 50"
        )


def opening(orq, browser):
    names, turns, reads = ["Bruno", "Carla", "Diego", "Elena"], 84, 100
    orq.write("a.txt", "x\n" * turns * reads)

    def read(request):
        first = request.turn * reads + 1
        calls = [call("leer", ruta="a.txt", desde=first + n, lineas=1) for n in range(reads)]
        return calls if request.turn < turns else "All read."

    orq.model.on("read", read)
    hire = call("abrir", colegas=[{"nombre": name, "tarea": "read"} for name in names])
    orq.model.on("go", hire, "Waiting.", "All read.")
    orq.model.script.window = 10_000_000
    roomy = {"model__window": 10_000_000, "model__compact_at": 5_000_000, "budget": 10_000}
    sent = orq.submit("go", "Ana", **roomy)
    until(lambda: orq.agents()["Ana"]["status"], 900)
    events = len(orq.events(sent))
    if events < SESSION_EVENTS:
        sys.exit(f"The session has only {events} events: {orq.wait(sent)['text']}")
    orq.daemon.command("restart")  # so that the session is not in memory
    for daemon in ("just restarted", "warm"):
        canvas = Canvas(browser, "")
        began = time.monotonic()
        _, canvas.url = serve(orq)
        served = time.monotonic()
        canvas.open().page.wait_for_function(
            "n => document.body.textContent.split('All read.').length > n", arg=len(names) + 1
        )
        page, whole = time.monotonic() - served, time.monotonic() - began
        print(
            f"{events} events, daemon {daemon}: {whole:.2f} s from `orq canvas` to full "
            f"conversations, {page:.2f} s of it in the page (target 2)"
        )
        canvas.context.close()


def main():
    measures = {measure.__name__: measure for measure in (latency, dragging, opening)}
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as folder:
            orq = Orq(Daemon(Path(folder)), ModelServer(), Path(folder))
            try:
                with sync_playwright() as playwright:
                    measures[name](orq, launch(playwright))
            finally:
                orq.leave()
                orq.daemon.stop()


if __name__ == "__main__":
    main()
