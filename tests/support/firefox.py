"""Debian's Firefox, over WebDriver BiDi. Playwright asks it for commands that it does not have."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager

import aiohttp
from harness import PATIENCE_SECONDS, scrubbed, until

CONTROL = "\ue009"


class Firefox:
    def __init__(self, socket):
        self.socket, self.context = socket, None

    async def ask(self, method, **params):
        await self.socket.send_json({"id": 1, "method": method, "params": params})
        reply = await self.socket.receive_json(timeout=PATIENCE_SECONDS)
        assert reply["type"] == "success", reply
        return reply["result"]

    async def tell_tab(self, method, **params):
        return await self.ask(method, context=self.context, **params)

    async def until(self, expression):
        """The value of a JavaScript expression, once it is truthy."""
        waits = f"""new Promise((resolve) => setInterval(() => {{
            const value = {expression};
            if (value) resolve(JSON.stringify(value));
        }}, 20))"""
        return json.loads((await self.evaluate(waits))["result"]["value"])

    async def evaluate(self, code):
        target = {"context": self.context}
        return await self.ask("script.evaluate", expression=code, target=target, awaitPromise=True)

    async def box(self, selector):
        return await self.until(f"document.querySelector({selector!r})?.getBoundingClientRect()")

    async def click(self, selector):
        box = await self.box(selector)
        x, y = int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2)
        press = [{"type": type, "button": 0} for type in ("pointerDown", "pointerUp")]
        await self.perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *press])

    async def press(self, *keys):
        await self.perform(
            "key", [{"type": type, "value": key} for type in ("keyDown", "keyUp") for key in keys]
        )

    async def perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        await self.tell_tab("input.performActions", actions=[source])


def whole(file):
    return file.exists() and (text := file.read_text().strip()).endswith("}") and text


@asynccontextmanager
async def firefox(profile):
    # With this, it may connect to loopback only.
    env = scrubbed(profile) | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    command = ["firefox-esr", "--headless", "--remote-debugging-port=0", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
        try:
            file = profile / "WebDriverBiDiServer.json"
            told = await asyncio.to_thread(until, lambda: whole(file))
            address = f"ws://127.0.0.1:{json.loads(told)['ws_port']}/session"
            async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
                browser = Firefox(socket)
                await browser.ask("session.new", capabilities={})
                tab = await browser.ask("browsingContext.create", type="tab")
                browser.context = tab["context"]
                yield browser
        finally:
            os.killpg(process.pid, signal.SIGKILL)
