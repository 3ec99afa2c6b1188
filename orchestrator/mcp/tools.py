"""MCP servers' tools as orq's own. They run outside the sandbox, so each call asks by default.

A server that hangs, floods or dies fails only its own call, and the next call starts it again.
No call that may have run is ever sent again.
"""

import asyncio
import base64
import hashlib
import json
import re
import time
from collections.abc import Container, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from events.values import Need, Plan
from orchestrator.settings.schema import McpServer
from tools.files.images import show_image
from tools.files.secrets import mask, secret_values
from tools.pipeline import BadArguments, fit
from tools.tool import Arguments, Context, Outcome, Tool, ToolError

if TYPE_CHECKING:
    from mcp import types

    from orchestrator.mcp.connection import Connection

MAX_NAME_CHARS = 64
MAX_SERVER_NAME_CHARS = 28
MAX_DESCRIPTION_BYTES = 4_000
MAX_SCHEMA_BYTES = 50_000
SLOW_FAILURE_SECONDS = 5
RETRY_SECONDS = 120
INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER")
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
COMBINATORS = ("allOf", "anyOf", "oneOf")

Offer = tuple[list[Tool[Any, Any]], list[str]]


def _import_sdk() -> None:
    import orchestrator.mcp.connection  # noqa: F401


class AnyArguments(Arguments):
    model_config = ConfigDict(extra="allow")


class McpTools:
    """Agents that name the same server, folder and environment share one connection."""

    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}

    async def tools(
        self, servers: dict[str, McpServer], folder: str, env: Mapping[str, str]
    ) -> Offer:
        """Every server's tools, and a warning for each server or tool that is left out."""
        try:
            if not self._servers:  # a slow import, kept off the event loop
                await asyncio.to_thread(_import_sdk)
        except ImportError:
            return [], ["MCP servers are left out: install orq with its `mcp` extra."]
        inherited = {name: env[name] for name in INHERITED if name in env}
        chosen: dict[str, Server] = {}
        for name, config in sorted(servers.items()):
            # With no `__` in it, one server's prefix is never the start of another's.
            label = re.sub(r"_+", "_", _plain(name)).strip("_")
            prefix = _unique(f"mcp__{label}", name, len("mcp__") + MAX_SERVER_NAME_CHARS, chosen)
            key = repr((name, prefix, config, folder, inherited))
            if key not in self._servers:
                self._servers[key] = Server(name, prefix, config, folder, inherited)
            chosen[prefix] = self._servers[key]
        offers = await asyncio.gather(*(server.offer() for server in chosen.values()))
        return [t for tools, _ in offers for t in tools], [w for _, said in offers for w in said]

    async def close(self) -> None:
        servers, self._servers = self._servers.values(), {}
        await asyncio.gather(*(server.close() for server in servers))


class Server:
    def __init__(
        self, name: str, prefix: str, config: McpServer, folder: str, env: dict[str, str]
    ) -> None:
        self.name, self.prefix = name, prefix
        self.config, self.folder, self.env = config, folder, env
        # A header's last word is the token of `Bearer TOKEN`.
        tokens = {k.replace("-", "_"): v.rpartition(" ")[2] for k, v in config.headers.items()}
        self._secrets = secret_values({**config.env, **tokens, "url": config.url})
        self._connections: list[Connection] = []  # the last is current; others are still ending
        self._offer: Offer = [], []
        self._retry_at = 0.0
        self._listed: Connection | None = None

    async def connection(self, discover: bool = False) -> "Connection":
        from orchestrator.mcp.connection import Connection

        if not self._connections or self._connections[-1].ended:
            self._connections = [old for old in self._connections if not old.task.done()]
            self._connections.append(Connection(self.config, self.folder, self.env, discover))
        connection = self._connections[-1]
        await connection.ready.wait()
        if connection.refused and not connection.discover:  # it may know only the newer handshake
            return await self.connection(discover=True)
        if connection.ended:
            why = mask(connection.ended, self._secrets)
            raise ToolError(f"MCP server {self.name!r} is not available: {why}")
        connection.touch()
        return connection

    async def offer(self) -> Offer:
        if (began := time.monotonic()) < self._retry_at:
            return self._offer
        try:
            connection = await self.connection()
        except ToolError as error:
            # One that is slow to fail must not hold up every request.
            if (took := time.monotonic() - began) > SLOW_FAILURE_SECONDS:
                self._retry_at = began + took + RETRY_SECONDS
            # Agents that were offered its tools keep them, and a call says what is wrong.
            self._offer = self._offer[0], [str(error)]
            return self._offer
        if self._listed is not connection:
            self._offer = await asyncio.to_thread(self._adapt, connection.tools)
            self._listed = connection
        return self._offer

    async def close(self) -> None:
        for connection in self._connections:
            connection.close("the daemon is leaving")
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])

    def _adapt(self, listed: "list[types.Tool]") -> Offer:
        tools: dict[str, Tool[Any, Any]] = {}
        warnings = []
        # A name that is valid as it is keeps it, whatever the order of the listing.
        by_name = {tool.name: tool for tool in listed}
        for own in sorted(by_name, key=lambda name: (_plain(name) != name, name)):
            try:
                schema = _api_schema(by_name[own].input_schema)
            except ValueError as error:
                warnings.append(f"MCP server {self.name!r}: {own[:80]!r} is left out: {error}.")
                continue
            name = _unique(f"{self.prefix}__{_plain(own)}", own, MAX_NAME_CHARS, tools)
            about = fit(by_name[own].description or own, self._secrets, MAX_DESCRIPTION_BYTES)
            inspect, run = partial(_inspect, name, schema), partial(self._run, own)
            tools[name] = Tool(
                name, "run", about, AnyArguments, inspect, run, schema, subject=_subject(schema)
            )
        return list(tools.values()), warnings

    async def _run(
        self, name: str, arguments: AnyArguments, _: Plan, context: Context, stop: asyncio.Event
    ) -> Outcome:
        from orchestrator.mcp.connection import UNKNOWN

        if context.resumed:
            raise ToolError(f"orq restarted during this call. {UNKNOWN}")
        if stop.is_set():
            raise ToolError("The call was stopped before it was sent.")
        call = asyncio.create_task(self._call(name, arguments.model_extra or {}))
        stopped = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([call, stopped], return_when=asyncio.FIRST_COMPLETED)
            if not call.done():
                raise ToolError(f"The call was stopped. {UNKNOWN}")
            return call.result()
        finally:
            call.cancel()
            stopped.cancel()

    async def _call(self, name: str, arguments: dict[str, Any]) -> Outcome:
        from orchestrator.mcp.connection import SessionLost

        try:
            try:
                result = await (await self.connection()).call(name, arguments)
            except SessionLost:
                result = await (await self.connection()).call(name, arguments)
            outcome = await asyncio.to_thread(_outcome, result)
        except ToolError as error:
            outcome = Outcome(f"Error ({error.step}): {error}", error=True)
        outcome.text = mask(outcome.text, self._secrets)
        return outcome


def _subject(schema: dict[str, Any]) -> str | None:
    """Its first text argument as the server lists them, a required one if there is one."""
    properties = schema.get("properties", {}).items()
    texts = [name for name, p in properties if isinstance(p, dict) and p.get("type") == "string"]
    required = [name for name in texts if name in schema.get("required", ())]
    return next(iter(required or texts), None)


async def _inspect(name: str, schema: dict[str, Any], arguments: AnyArguments, _: Context) -> Plan:
    """Checks names and types. The rest is the server's to check: its patterns never run here."""
    from jsonschema import Draft202012Validator

    given = arguments.model_extra or {}
    properties = schema.get("properties", {}).items()
    kinds = {k: {"type": p["type"]} for k, p in properties if isinstance(p, dict) and "type" in p}
    shallow = {"required": schema.get("required", []), "properties": kinds}
    for fault in Draft202012Validator(shallow).iter_errors(given):
        raise BadArguments(f"{'.'.join(fault.path) or 'arguments'}: {fault.message}.")
    need = Need(name, "run", guard="outside", rule=name)
    return Plan((need,), preview=json.dumps(given, ensure_ascii=False, indent=2))


def _api_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that the model's API accepts. One that it refused would fail every turn."""
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    if len(json.dumps(schema, ensure_ascii=False).encode()) > MAX_SCHEMA_BYTES:
        raise ValueError(f"its schema is over {MAX_SCHEMA_BYTES:,} bytes")
    try:  # with no formats, since Python refuses some patterns that JSON Schema allows
        Draft202012Validator.check_schema(schema, FormatChecker(()))
    except (SchemaError, RecursionError) as error:
        raise ValueError("its schema is not valid JSON Schema") from error
    properties: dict[str, Any] = {}
    for part in (*(part for key in COMBINATORS for part in schema.get(key, ())), schema):
        properties |= part.get("properties", {}) if isinstance(part, dict) else {}
    if not all(map(ARGUMENT_NAME.fullmatch, properties)):
        raise ValueError("the model's API refuses the name of one of its arguments")
    kept = {key: value for key, value in schema.items() if key not in (*COMBINATORS, "$schema")}
    return kept | {"type": "object", "properties": properties}


def _outcome(result: "types.CallToolResult") -> Outcome:
    outcome, texts = Outcome("", error=result.is_error), []
    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "resource_link":
            texts.append(f"{block.name}: {block.uri}")
        elif block.type == "resource":
            texts.append(getattr(block.resource, "text", f"[binary: {block.resource.uri}]"))
        elif block.type == "image" and not outcome.image and (shown := _image(block.data)):
            texts.append(shown.text)
            outcome.image = shown.image
        else:
            texts.append(f"[{block.mime_type}, not shown]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    outcome.text = "\n".join(texts)
    return outcome


def _image(data: str) -> Outcome | None:
    try:
        return show_image(base64.b64decode(data), "result")
    except (ToolError, ValueError):
        return None


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _unique(name: str, original: str, max_chars: int, taken: Container[str]) -> str:
    if len(name) <= max_chars and name not in taken and not name.endswith("__"):
        return name
    digest = hashlib.sha256(original.encode()).hexdigest()[:8]
    return f"{name[: max_chars - len(digest) - 1]}-{digest}"
