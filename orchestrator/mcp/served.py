"""A server's listing as orq's tools. They run outside the sandbox, so each call asks by default."""

import asyncio
import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from events.values import Need, Plan
from tools.pipeline import BadArguments, fit
from tools.tool import Arguments, Context, Outcome, Tool

if TYPE_CHECKING:
    from mcp import types

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_BYTES = 4_000
MAX_SCHEMA_BYTES = 50_000
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
COMBINATORS = ("allOf", "anyOf", "oneOf")
LITERALS = ("const", "default", "enum", "examples")  # keywords that hold values, not schemas


class AnyArguments(Arguments):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Origin:
    """The server that a tool belongs to."""

    name: str
    prefix: str  # of its tools' names
    instructions: str  # its own, for the model
    always_load: bool


@dataclass(frozen=True, kw_only=True)
class ServedTool(Tool[AnyArguments, Context]):
    origin: Origin


Offer = tuple[list[ServedTool], list[str]]  # with a warning for each that is left out
Run = Callable[[str, AnyArguments, Plan, Context, asyncio.Event], Awaitable[Outcome]]
Planner = Callable[["types.Tool", Plan, dict[str, Any], Context], Awaitable[Plan]]  # adds to it


def adapt(
    listed: "list[types.Tool]", origin: Origin, plan: Planner, run: Run, secrets: tuple[str, ...]
) -> Offer:
    tools: dict[str, ServedTool] = {}
    warnings = []
    # A name that is valid as it is keeps it, whatever the order of the listing.
    by_name = {tool.name: tool for tool in listed}
    for own in sorted(by_name, key=lambda name: (plain(name) != name, name)):
        try:
            schema = _api_schema(by_name[own].input_schema)
        except ValueError as error:
            warnings.append(f"MCP server {origin.name!r}: {own[:80]!r} is left out: {error}.")
            continue
        name = unique(f"{origin.prefix}__{plain(own)}", own, MAX_NAME_CHARS, tools)
        tools[name] = ServedTool(
            name,
            "run",
            fit(by_name[own].description or own, secrets, MAX_DESCRIPTION_BYTES),
            AnyArguments,
            partial(_inspect, name, schema, partial(plan, by_name[own])),
            partial(run, own),
            schema,
            subject=_subject(schema),
            origin=origin,
        )
    return list(tools.values()), warnings


def need_of(name: str) -> Need:
    return Need(name, "run", guard="outside", rule=name)


def _subject(schema: dict[str, Any]) -> str | None:
    """Its first text argument as the server lists them, a required one if there is one."""
    properties = schema.get("properties", {}).items()
    texts = [name for name, p in properties if isinstance(p, dict) and p.get("type") == "string"]
    required = [name for name in texts if name in schema.get("required", ())]
    return next(iter(required or texts), None)


async def _inspect(
    name: str,
    schema: dict[str, Any],
    complete: Callable[[Plan, dict[str, Any], Context], Awaitable[Plan]],
    arguments: AnyArguments,
    context: Context,
) -> Plan:
    """Checks names and types. The rest is the server's to check: its patterns never run here."""
    from jsonschema import Draft202012Validator

    given = arguments.model_extra or {}
    properties = schema.get("properties", {}).items()
    kinds = {k: {"type": p["type"]} for k, p in properties if isinstance(p, dict) and "type" in p}
    shallow = {"required": schema.get("required", []), "properties": kinds}
    for fault in Draft202012Validator(shallow).iter_errors(given):
        where, whole = ".".join(fault.path) or "arguments", json.dumps(schema, ensure_ascii=False)
        raise BadArguments(f"{where}: {fault.message}. The schema is {whole}")  # it may be unseen
    plan = Plan((need_of(name),), preview=json.dumps(given, ensure_ascii=False, indent=2))
    return await complete(plan, given, context)


def _api_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that the model's API accepts. One that it refused would fail every turn."""
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    if len(json.dumps(schema, ensure_ascii=False).encode()) > MAX_SCHEMA_BYTES:
        raise ValueError(f"its schema is over {MAX_SCHEMA_BYTES:,} bytes")
    try:  # with no formats, since Python refuses some patterns that JSON Schema allows
        schema = _modern(schema)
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


def _modern(part: Any) -> Any:
    """In the draft of 2020, what generators still write in older ones."""
    if isinstance(part, list):
        return [_modern(item) for item in part]
    if not isinstance(part, dict):
        return part
    new = {key: item if key in LITERALS else _modern(item) for key, item in part.items()}
    if isinstance(new.get("items"), list):
        new["prefixItems"] = new.pop("items")
    if isinstance(new.get("required"), bool):
        del new["required"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(flag), bool) and new.pop(flag) and bound in new:
            new[flag] = new.pop(bound)
    return new


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def unique(name: str, original: str, max_chars: int, taken: Container[str]) -> str:
    if len(name) <= max_chars and name not in taken and not name.endswith("__"):
        return name
    digest = hashlib.sha256(original.encode()).hexdigest()[:8]
    return f"{name[: max_chars - len(digest) - 1]}-{digest}"
