"""The servers that are in use, and calls to them.

A server that hangs, floods or dies fails only its own call, and the next call starts it again.
No call that may have run is ever sent again.
"""

import asyncio
import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from events.home.paths import Home
from events.rule import MCP_PREFIX, OUTSIDE
from events.values import Need, Plan
from events.words import some
from orchestrator.mcp import edited, files, worktrees
from orchestrator.mcp.served import AnyArguments, Offer, Origin, adapt, plain, unique
from orchestrator.settings import trust
from orchestrator.settings.schema import McpServer
from tools.files.secrets import mask, ordered, secret_values
from tools.pipeline import fit
from tools.shell.outside import allows_outside
from tools.shell.project_code import Reach, safe_imports
from tools.tool import Context, Outcome, ToolError

if TYPE_CHECKING:
    from mcp import types

    from orchestrator.mcp.connection import Connection

MAX_SERVER_NAME_CHARS = 28
MAX_INSTRUCTIONS_BYTES = 4_000
SLOW_FAILURE_SECONDS = 5
RETRY_SECONDS = 120
MISSING_EXTRA = "MCP servers are left out: install orq with its `mcp` extra."
PROXIES = ("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
INHERITED = (
    *("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"),  # for one that opens a browser
    *PROXIES,
    *map(str.lower, PROXIES),
    *("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("SSL_CERT_DIR", "SSL_CERT_FILE"),
)


async def load_sdk() -> bool:
    """False if it is not installed. A slow import, kept off the event loop."""

    def load() -> None:
        import orchestrator.mcp.connection  # noqa: F401

    try:
        await asyncio.to_thread(load)
    except ImportError:
        return False
    return True


class McpTools:
    """Agents that name the same server, project and environment share one `Server`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._servers: dict[str, Server] = {}

    async def tools(
        self,
        servers: dict[str, McpServer],
        project: str,
        env: Mapping[str, str],
        allow: Sequence[str] = (),
    ) -> Offer:
        """Every server's tools, and a warning for each server or tool that is left out."""
        if not self._servers and not await load_sdk():
            return [], [MISSING_EXTRA]
        inherited = {name: env[name] for name in INHERITED if name in env}
        chosen: dict[str, Server] = {}
        for name, config in sorted(servers.items()):
            # With no `__` in it, one server's prefix is never the start of another's.
            label = re.sub(r"_+", "_", plain(name)).strip("_")
            prefix = unique(
                MCP_PREFIX + label, name, len(MCP_PREFIX) + MAX_SERVER_NAME_CHARS, chosen
            )
            key = repr((name, prefix, config, project, inherited))
            if key not in self._servers:
                self._servers[key] = Server(name, prefix, config, project, inherited, self._home)
            chosen[prefix] = self._servers[key]
        offers = await asyncio.gather(*(server.offer(allow) for server in chosen.values()))
        return [t for tools, _ in offers for t in tools], [w for _, said in offers for w in said]

    def reconnect(self, url: str) -> None:
        for server in self._servers.values():
            if server.config.url == url:
                server.disconnect("the login changed")

    async def close(self) -> None:
        servers, self._servers = self._servers.values(), {}
        await asyncio.gather(*(server.close() for server in servers))


class Server:
    """Its tools are listed in the project. A worktree gets a process at its first allowed call."""

    def __init__(
        self,
        name: str,
        prefix: str,
        config: McpServer,
        project: str,
        env: dict[str, str],
        home: Home,
    ) -> None:
        self.name, self.prefix, self.config = name, prefix, config
        self.project, self.env, self.home = project, env, home
        # A header's last word is the token of `Bearer TOKEN`.
        tokens = {k.replace("-", "_"): v.rpartition(" ")[2] for k, v in config.headers.items()}
        own = {"url": config.url, "client_secret": config.oauth.client_secret}
        self._secrets = secret_values({**config.env, **tokens, **own})
        self.line = mask(shlex.join([config.command, *config.args]), self._secrets)
        self._current: dict[tuple[str, int], Connection] = {}  # by folder
        self._connections: list[Connection] = []  # with those that are still ending
        self._offer: Offer = [], []
        self._retry_at = 0.0
        self._listed: object = None

    async def connection(self, folder: str, discover: bool = False) -> "Connection":
        from orchestrator.mcp.connection import Connection

        place = self._place(folder)
        connection = self._current.get(place)
        if not connection or connection.ended:
            config, env = self.config, self.env
            if config.command and not self._reach().patterns:
                env = env | safe_imports(self.line)
            if folder != self.project:
                config = worktrees.server_in(folder, self.project, config)
            connection = Connection(self.name, config, folder, env, self.home.logins, discover)
            self._connections = [old for old in self._connections if not old.task.done()]
            self._connections.append(connection)
            self._current = {at: old for at, old in self._current.items() if not old.ended}
            self._current[place] = connection
        await connection.ready.wait()
        if connection.refused and not connection.discover:  # it may know only the newer handshake
            return await self.connection(folder, discover=True)
        self._secrets = ordered({*self._secrets, *connection.tokens})
        if connection.ended:
            why = mask(connection.ended, self._secrets)
            raise ToolError(f"MCP server {self.name!r} is not available: {why}")
        connection.touch()
        return connection

    def _place(self, folder: str) -> tuple[str, int]:
        # A worktree that was made anew has its old name, but no process can go on in it.
        return folder, 0 if folder == self.project else os.stat(folder).st_ino

    async def _objection(self, folder: str) -> str | None:
        """Why a call from there may not start it unasked: it runs outside the sandbox."""
        running = self._current.get(self._place(folder))
        if not self.config.command or (running and not running.ended):
            return None
        if folder != self.project and worktrees.may_run_edited_code(self.project, self.config):
            return f"`{self.line}` in the worktree, where it may run code that an agent wrote"
        if changed := await asyncio.to_thread(self._edited):
            return f"`{self.line}`, which may run code that agents changed: {some(changed)}"
        return None

    def _edited(self) -> list[str]:
        return edited.by_agents(self.home, self.project, self._reach().patterns)

    def _reach(self) -> Reach:
        line = shlex.join([self.config.command, *self.config.args])
        return Reach(line, self.project, self.env | self.config.env, self.config.cwd)

    async def offer(self, allow: Sequence[str]) -> Offer:
        if (began := time.monotonic()) < self._retry_at:
            return self._offer
        why = None if allows_outside(allow, self.line) else await self._objection(self.project)
        starts = why and f"MCP server {self.name!r} starts {why}"
        await asyncio.to_thread(trust.await_review, self.home, self.project, self.prefix, starts)
        if starts:
            # Agents that were offered its tools keep them, and a call asks.
            return self._offer[0], [trust.review_warning(starts)]
        try:
            connection = await self.connection(self.project)
        except ToolError as error:
            # One that is slow to fail must not hold up every request.
            if (took := time.monotonic() - began) > SLOW_FAILURE_SECONDS:
                self._retry_at = began + took + RETRY_SECONDS
            # Agents that were offered its tools keep them, and a call says what is wrong.
            self._offer = self._offer[0], [str(error)]
            return self._offer
        listed = await connection.current_tools()
        if self._listed is not listed:
            self._offer = await asyncio.to_thread(self._adapt, listed, connection.instructions)
            self._listed = listed
        return self._offer

    def disconnect(self, why: str) -> None:
        self._retry_at = 0.0
        for connection in self._connections:
            connection.close(why)

    async def close(self) -> None:
        self.disconnect("the daemon is leaving")
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])

    def _adapt(self, listed: list[Any], instructions: str) -> Offer:
        wanted, unwanted = self.config.tools, self.config.disabled_tools
        chosen = [
            tool
            for tool in listed
            if (wanted is None or _matches(tool.name, wanted)) and not _matches(tool.name, unwanted)
        ]
        said = fit(instructions.strip(), self._secrets, MAX_INSTRUCTIONS_BYTES)
        origin = Origin(self.name, self.prefix, said, self.config.always_load)
        tools, warnings = adapt(chosen, origin, self._plan, self._run, self._secrets)
        for pattern in (*(wanted or ()), *unwanted):
            if not any(fnmatchcase(tool.name, pattern) for tool in listed):
                warnings.append(f"MCP server {self.name!r} has no tool {pattern!r}.")
        return tools, warnings

    async def _plan(
        self, tool: "types.Tool", plan: Plan, arguments: dict[str, Any], context: Context
    ) -> Plan:
        if not self.config.command:
            return plan
        only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
        needs = plan.needs + await asyncio.to_thread(
            files.needs, arguments, self.config.cwd, context, only_reads=only_reads
        )
        if not (why := await self._objection(context.folder)):
            return Plan(needs, plan.preview)
        start = Need(OUTSIDE, "run", self.line, guard="outside")
        return Plan((*needs, start), f"{plan.preview}\n\n# it starts {why}")

    async def _run(
        self, name: str, arguments: AnyArguments, plan: Plan, context: Context, stop: asyncio.Event
    ) -> Outcome:
        from orchestrator.mcp.connection import UNKNOWN

        if context.resumed:
            raise ToolError(f"orq restarted during this call. {UNKNOWN}")
        if stop.is_set():
            raise ToolError("The call was stopped before it was sent.")
        may_start = any(need.tool == OUTSIDE for need in plan.needs)
        if not may_start and await self._objection(context.folder):
            raise ToolError("The server ended before the call was sent. Call it again.")
        call = asyncio.create_task(self._call(name, arguments.model_extra or {}, context.folder))
        stopped = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([call, stopped], return_when=asyncio.FIRST_COMPLETED)
            if not call.done():
                raise ToolError(f"The call was stopped. {UNKNOWN}")
            return call.result()
        finally:
            call.cancel()
            stopped.cancel()

    async def _call(self, name: str, arguments: dict[str, Any], folder: str) -> Outcome:
        from orchestrator.mcp.connection import SessionLost
        from orchestrator.mcp.results import outcome_of

        if not self.config.command:
            folder = self.project
        if folder != self.project:
            arguments = worktrees.arguments_in(folder, self.project, arguments)
        try:
            try:
                result = await (await self.connection(folder)).call(name, arguments)
            except SessionLost:
                result = await (await self.connection(folder)).call(name, arguments)
            outcome = await asyncio.to_thread(outcome_of, result)
        except ToolError as error:
            outcome = Outcome(f"Error ({error.step}): {error}", error=True)
        renewed = (token for connection in self._connections for token in connection.tokens)
        self._secrets = ordered({*self._secrets, *renewed})
        outcome.text = mask(outcome.text, self._secrets)
        return outcome


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
