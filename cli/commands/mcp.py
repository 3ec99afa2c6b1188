"""`orq mcp`: the team's tools over MCP on stdio, for one agent. The daemon decides everything."""

import asyncio
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

import click

from cli.client import process
from cli.client.api import Client, route
from cli.client.threads import abandonable
from cli.client.transport import LOST, Absent, call
from cli.errors import USAGE, Failure, missing_extra
from cli.flags import setting_flags
from cli.options import options
from events.version import VERSION
from projections.wire import programs as wire
from projections.wire import routes
from projections.wire.queries import TokenQuery

RETURN_POLL_SECONDS = 0.25
INSTRUCTIONS = (
    "For large, separable work, abrir colleagues, with tasks that stand alone. Then call esperar: "
    "it gives all their results at once."
)


class Guest(Client):
    """Inside a program that a daemon started. It ends with that daemon, so it starts no other."""

    def _revive(self) -> None:
        raise Failure("The daemon that started this program has stopped.")


class ServedAgent:
    """The agent that this process speaks as. With no `token`, its first call opens one."""

    def __init__(self, name: str, token: str, settings: dict[str, Any], seconds: float) -> None:
        self.given = bool(token)
        self._client = (Guest if token else Client)(options.folder)
        self._name, self._token, self._settings, self._seconds = name, token, settings, seconds
        self._lock = threading.Lock()

    def tools(self) -> list[dict[str, Any]]:
        token = self._token if self.given else ""
        return self._client.ask(routes.PROGRAM_TOOLS, TokenQuery(token=token)).tools

    def call(self, name: str, arguments: dict[str, Any]) -> wire.Relayed:
        try:
            if not self.given:
                self._attach()
            order = wire.Relay(self._token, name, arguments, self._seconds)
            return self._client.ask(routes.RELAY, order)
        except Failure as failure:
            return wire.Relayed(str(failure), error=True)

    def _attach(self) -> None:
        with self._lock:
            caller = self._client.caller(self._settings)
            order = wire.Attach(agent=self._name, token=self._token, **caller)
            given = self._client.ask(routes.ATTACH, order)
            if given.token != self._token:
                threading.Thread(
                    target=self._report_presence, args=[given.token], daemon=True
                ).start()
            self._name, self._token = given.agent, given.token

    def _report_presence(self, token: str) -> None:
        """Tells the daemon that the client is here, and the next daemon too. It starts none."""
        home = self._client.home
        with suppress(Failure):
            with suppress(Absent, *LOST):
                call(home, "GET", route(routes.PRESENCE.path, {"token": token}))
            while True:
                time.sleep(RETURN_POLL_SECONDS)
                if process.status(home).running:
                    return self._attach()


@click.argument("name", default="", help="The agent to be. Default: a new one each time.")
@setting_flags(without=["check"])
@click.option(
    "--call-seconds",
    metavar="SECONDS",
    default=45.0,
    help="Answer each call within this time. Default: 45.",
)
def mcp(name: str, settings: dict[str, Any], call_seconds: float) -> None:
    """Serve the team's tools over MCP on stdio, to an agent program that you run.

    The program becomes an agent of this project: it opens colleagues and waits for them with
    `esperar`. The flags bind its colleagues too. For Claude Code: claude mcp add orq -- orq mcp
    """
    if not 0 < call_seconds <= wire.MAX_CALL_SECONDS:
        raise Failure(
            f"--call-seconds takes more than 0, and at most {wire.MAX_CALL_SECONDS}.", USAGE
        )
    agent = ServedAgent(name, os.environ.get(wire.TOKEN_VARIABLE, ""), settings, call_seconds)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(agent))


async def _serve(agent: ServedAgent) -> None:
    try:
        from mcp import MCPError, types
        from mcp.server import Server
        from mcp.server.stdio import stdio_server
    except ImportError:
        raise missing_extra("`orq mcp`", "mcp") from None

    async def list_tools(*_: object) -> types.ListToolsResult:
        try:
            offered = await abandonable(agent.tools)
        except Failure as failure:
            raise MCPError(types.INTERNAL_ERROR, str(failure)) from None
        return types.ListToolsResult(tools=[types.Tool(**tool) for tool in offered])

    async def call_tool(_: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await abandonable(partial(agent.call, asked.name, asked.arguments or {}))
        content = types.TextContent(type="text", text=answer.text)
        return types.CallToolResult(content=[content], is_error=answer.error)

    server = Server(
        "orq",
        version=VERSION,
        instructions=None if agent.given else INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
