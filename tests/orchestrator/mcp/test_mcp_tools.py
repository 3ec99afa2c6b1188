"""A server that hangs, floods or dies harms only its own call."""

import asyncio
import base64
import io
import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from harness import until
from mcp import types
from PIL import Image

from events.home.paths import Home
from orchestrator.mcp.results import outcome_of
from orchestrator.mcp.tools import McpTools
from orchestrator.settings.schema import McpServer
from tools import pipeline
from tools.tool import Context, Outcome

TOKEN = "tok-5f1c9a77e2"
UNRULY = McpServer(
    command=sys.executable,
    args=("-IS", str(Path(__file__).parents[2] / "support/unruly_server.py")),
    env={"DB_TOKEN": TOKEN},
)


class Agent:
    def __init__(self, runner, folder):
        self.run, self.folder, self.servers = runner.run, folder, McpTools(Home(folder))
        self.env = {}

    def connect(self, **servers):
        env = {"PATH": os.defpath, "HOME": "/sender", "ANTHROPIC_API_KEY": "sk-of-the-sender"}
        env |= self.env
        tools, self.warnings = self.run(self.servers.tools(servers, str(self.folder), env))
        self.tools = {tool.name: tool for tool in tools}

    async def calling(self, name, stop=None, resumed=False, **arguments):
        tool, data = self.tools[f"mcp__db__{name}"], json.dumps(arguments).encode()
        context = Context(str(self.folder), "", "job", resumed=resumed)
        if isinstance(plan := await pipeline.inspect(tool, data, context, ()), Outcome):
            return plan
        return await pipeline.run(tool, data, plan, context, stop or asyncio.Event(), (), 30_000)

    def call(self, name, **more):
        return self.run(self.calling(name, **more))

    def sent(self):
        calls = self.folder / "calls"
        return calls.read_text().split() if calls.exists() else []


@pytest.fixture
def agent(tmp_path):
    with asyncio.Runner() as runner:
        yield (agent := Agent(runner, tmp_path))
        runner.run(agent.servers.close())


def test_every_page_of_tools_is_offered_under_names_that_the_api_takes(agent):
    agent.connect(db=UNRULY)
    assert len(agent.tools) == 9
    assert all(re.fullmatch(r"mcp__db__[\w-]{1,55}", name) for name in agent.tools)
    assert agent.call("a_b").text.startswith("a_b ")
    assert agent.warnings == [
        "MCP server 'db': 'bad' is left out: its schema is not valid JSON Schema."
    ]


def test_one_process_serves_everyone_and_ends_with_the_daemon(agent):
    agent.connect(db=UNRULY)
    first = agent.call("echo").text
    agent.connect(db=UNRULY)
    assert agent.call("echo").text == first
    agent.run(agent.servers.close())
    until(lambda: not os.path.exists(f"/proc/{first.split()[1]}"))


def test_a_server_gets_the_senders_home_but_no_key_and_its_own_token_is_masked(agent):
    agent.connect(db=UNRULY)
    env = json.loads(agent.call("env").text)
    assert env["HOME"] == "/sender" and "ANTHROPIC_API_KEY" not in env
    assert env["DB_TOKEN"] == "[secret hidden by orq]"


def test_wrong_arguments_and_resumed_calls_are_never_sent(agent):
    agent.connect(db=UNRULY)
    assert agent.call("echo", n="1").text.startswith("Error (schema): n: ")
    assert "unknown" in agent.call("echo", resumed=True).text
    assert agent.sent() == []


@pytest.mark.parametrize(
    ("tool", "seconds", "cause"),
    [
        ("hang", 0.2, "No answer in 0.2 s"),
        ("chatter", 0.2, "No answer in 0.2 s"),
        ("die", 60, "it exited. It said: no luck with [secret hidden by orq]"),
        ("huge", 60, "a message of over 16,000,000 bytes"),
    ],
)
def test_a_failed_call_says_why_and_the_next_gets_a_new_process(agent, tool, seconds, cause):
    agent.connect(db=UNRULY.model_copy(update={"call_seconds": seconds}))
    failed = agent.call(tool)
    assert failed.error and cause in failed.text
    until(lambda: not agent.call("echo").error)
    assert agent.sent().count(tool) <= 1


def test_an_image_reaches_the_model_only_if_it_is_one():
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    blocks = [
        types.ImageContent(data=base64.b64encode(data).decode(), mime_type="image/png")
        for data in (b"nonsense", png.getvalue())
    ]
    outcome = outcome_of(types.CallToolResult(content=blocks))
    assert outcome.image.data == blocks[1].data
    assert outcome.text.startswith("[image/png, not shown]")


def test_a_stop_ends_a_call_at_once(agent):
    async def stopped():
        call = asyncio.create_task(agent.calling("hang", stop := asyncio.Event()))
        await asyncio.to_thread(until, agent.sent)
        stop.set()
        return await call

    agent.connect(db=UNRULY)
    assert "The call was stopped" in agent.run(stopped()).text


def test_a_server_that_cannot_start_is_a_warning_that_blocks_no_other(agent):
    silent = McpServer(command="sleep", args=("600",), start_seconds=0.2)
    agent.connect(db=UNRULY, gone=McpServer(command="no-such-program"), silent=silent)
    assert "no-such-program cannot start: No such file" in agent.warnings[1]
    assert "not ready in 0.2 s" in agent.warnings[2]
    assert not agent.call("echo").error


def test_a_server_that_knows_only_the_newer_handshake_is_used_too(agent):
    agent.connect(db=UNRULY.model_copy(update={"args": (*UNRULY.args, "new")}))
    assert agent.call("echo").text.startswith("echo ")


@pytest.fixture
def site(agent):
    """A server over streamable HTTP. Its tool gives the caller's token, and `n` more bytes."""
    site = SimpleNamespace(session="first", calls=0, offers={"tools": {}})

    async def answer(request):
        asked, token = await request.json(), request.headers.get("Authorization")
        if not token:
            return web.Response(status=401)
        if request.headers.get("Mcp-Session-Id", site.session) != site.session:
            return web.Response(status=404)
        if asked["method"] == "initialize":
            about = {"name": "web", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "serverInfo": about}
            result["capabilities"] = site.offers
        elif asked["method"] == "tools/list" and site.offers:
            result = {"tools": [{"name": "who", "inputSchema": {"type": "object"}}]}
        elif asked["method"] == "tools/call":
            site.calls += 1
            text = token + "." * asked["params"]["arguments"].get("n", 0)
            result = {"content": [{"type": "text", "text": text}]}
        else:
            return web.Response(status=400 if "id" in asked else 202)
        event = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result})
        headers = {"Mcp-Session-Id": site.session, "Content-Type": "text/event-stream"}
        return web.Response(body=f"data: {event}\n\n".encode(), headers=headers)

    app = web.Application()
    app.router.add_post("/", answer)
    site.server = TestServer(app)
    agent.run(site.server.start_server())
    url = str(site.server.make_url("/"))
    site.entry = McpServer(url=url, headers={"Authorization": f"Bearer {TOKEN}"})
    yield site
    agent.run(site.server.close())


def test_a_server_over_http_gets_its_headers_and_may_send_a_long_event(agent, site):
    agent.connect(db=site.entry)
    assert agent.call("who").text == "Bearer [secret hidden by orq]"
    assert not agent.call("who", n=1_100_000).error
    agent.run(site.server.close())
    assert agent.call("who").error


def test_the_senders_proxy_and_certificates_reach_both_kinds_of_server(agent, site):
    agent.env = {"http_proxy": site.entry.url, "NODE_EXTRA_CA_CERTS": "/ca.pem"}
    agent.connect(db=UNRULY)
    assert agent.env.items() <= json.loads(agent.call("env").text).items()
    agent.connect(db=site.entry.model_copy(update={"url": "http://mcp.invalid/"}))
    assert not agent.call("who").error and site.calls == 1


def test_a_call_that_meets_a_lost_session_runs_once_in_a_new_one(agent, site):
    agent.connect(db=site.entry)
    site.session = "second"
    assert not agent.call("who").error and site.calls == 1


def test_a_refusal_names_its_http_status_and_a_server_with_no_tools_is_no_fault(agent, site):
    site.offers = {}
    agent.connect(anonymous=McpServer(url=site.entry.url), empty=site.entry)
    [warning] = agent.warnings
    assert "'anonymous'" in warning and warning.endswith("orq login anonymous")
    agent.connect(wrong=McpServer(url=site.entry.url, headers={"Authorization": ""}))
    assert agent.warnings[0].endswith("HTTP 401 Unauthorized")
