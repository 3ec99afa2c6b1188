"""The steps of every tool call. A failure is an observation that names its step, never a raise.

Whatever leaves here is fit for the model and the log: masked, valid UTF-8 and bounded.
"""

import asyncio
import logging
import traceback
from typing import Any, TypeVar

from msgspec.structs import replace
from pydantic import ValidationError

from events.errors import Expected
from events.values import Facts, Need, Plan
from tools.files import paths
from tools.files.secrets import holds_secret, mask, ordered
from tools.sandbox import bwrap, secret_files
from tools.tool import Context, Explained, Outcome, Tool, ToolError

# A subject is refused rather than cut: a rule must see all of what it allows or denies.
MAX_SUBJECT_CHARS = 130_000
MAX_PREVIEW_BYTES = 1_000_000  # more than a model can write in one turn
MAX_REFUSAL_BYTES = 4_000
MAX_LOGGED_DIFF_CHARS = 4_000  # the log has both versions too
MAX_LAST_LINE_CHARS = 500
MAX_SCHEMA_FAULTS = 5
FREE = ("read", "team")  # the classes that ask nobody, though a rule can still deny them

C = TypeVar("C")


class BadArguments(ToolError):
    step = "schema"


def definition(tool: Tool[Any, Any]) -> dict[str, Any]:
    """The tool as the model's API takes it, in as few tokens as say the same."""
    if (schema := tool.schema) is None:
        full = tool.arguments.model_json_schema()
        full.pop("description", None)  # a class's docstring is for its readers
        schema = _compact(full, full.get("$defs", {}))
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _compact(schema: dict[str, Any], models: dict[str, Any]) -> dict[str, Any]:
    schema = dict(schema)
    options = [option for option in schema.pop("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | schema
    elif options:
        schema["anyOf"] = [_compact(option, models) for option in options]
    if reference := schema.pop("$ref", ""):
        model = models[reference.rpartition("/")[2]]
        schema = {key: value for key, value in model.items() if key != "description"} | schema
    if "items" in schema:
        schema["items"] = _compact(schema["items"], models)
    if "properties" in schema:
        schema["properties"] = {n: _compact(p, models) for n, p in schema["properties"].items()}
    return {k: schema[k] for k in ("type", "description", *_SHAPE) if k in schema}


# Bounds and defaults are left out: the schema step explains a bound to a call that breaks it.
_SHAPE = ("enum", "const", "anyOf", "items", "properties", "required")


async def inspect(
    tool: Tool[Any, C], arguments: bytes, context: C, secrets: tuple[str, ...]
) -> Plan | Outcome:
    """The schema and sandbox steps: what the call would do, or why it cannot."""
    try:
        call = _parse(tool, arguments)
        given: Any = context
        if tool.paths is not None and isinstance(context, Context):
            given = await _as_commands_see(context)
            if tool.kind != "read":  # its preview, and its hint on a miss, quote the file
                given = _masking(await _values_of_secret_files(arguments, given), given)
        plan = await tool.inspect(call, given)
        if tool.paths and isinstance(context, Context):
            plan = await _with_paths(plan, tool, call, given)
        return fit_plan(_with_class(plan, tool), secrets)
    except Exception as error:
        return Outcome(fit(_explain(error, secrets), secrets, MAX_REFUSAL_BYTES), error=True)


async def _with_paths(plan: Plan, tool: Tool[Any, Any], call: Any, context: Context) -> Plan:
    """Adds a need for each declared path that `inspect` gave none for."""
    covered = {need.subject for need in plan.needs if need.tool == tool.name}
    needs = list(plan.needs)
    for given in _given_paths(tool, call):
        place = paths.resolve(given, context)
        if place.path in covered:
            continue
        if tool.kind == "read":
            needs.append(paths.need(tool.name, "read", place))
        else:
            paths.check_writable(place, context)
            needs.append(await asyncio.to_thread(paths.need, tool.name, "change", place))
    return replace(plan, needs=tuple(needs))


def _with_class(plan: Plan, tool: Tool[Any, Any]) -> Plan:
    """Every call needs its tool's class, unless the tool looked for files and found none."""
    if tool.paths == () or any(need.kind == tool.kind for need in plan.needs):
        return plan
    free = tool.kind in FREE
    need = Need(tool.name, tool.kind, free=free, rule="" if free else tool.name)
    return replace(plan, needs=(*plan.needs, need))


def _given_paths(tool: Tool[Any, Any], call: Any) -> list[str]:
    """A path that is left out is the agent's folder."""
    given = []
    for argument in tool.paths or ():
        value = getattr(call, argument)
        if isinstance(value, str):
            given.append(value)
        else:
            given += value or ["."]
    return given


async def run(
    tool: Tool[Any, C],
    arguments: bytes,
    plan: Plan,
    context: C,
    stop: asyncio.Event,
    secrets: tuple[str, ...],
    max_output_bytes: int,
) -> Outcome:
    """The function step, for a call that has its permission."""
    of_files: tuple[str, ...] = ()
    try:
        given: Any = context
        if tool.paths is not None and isinstance(context, Context):
            given = await _as_commands_see(context)
            if not any(need.guard == "secret" for need in plan.needs):  # else the user agreed
                of_files = await _values_of_secret_files(arguments, context)
        if tool.kind == "read":  # it must mask before it cuts
            given = _masking(of_files, given)
        outcome = await tool.run(_parse(tool, arguments), plan, given, stop)
    except Exception as error:
        outcome = Outcome(_explain(error, secrets), error=True)
    shown = ordered({*secrets, *of_files}) if of_files else secrets
    text = fit(outcome.text, shown, max_output_bytes)
    return replace(
        outcome,
        facts=outcome.facts and _fit_facts(outcome.facts, shown),
        text=text if text and not text.isspace() else "(no output)",
        seen={_clean(path, secrets): version for path, version in outcome.seen.items()},
        changes=tuple(replace(c, path=_clean(c.path, secrets)) for c in outcome.changes),
        bodies=[body for body in outcome.bodies if not holds_secret(body, secrets)],
    )


async def _as_commands_see(context: Context) -> Context:
    """With no sandbox to be had, `/tmp` is the machine's for commands, so for file tools too."""
    if not context.sandbox or bwrap.has_worked():
        return context
    problem = await asyncio.to_thread(bwrap.problem)
    return replace(context, sandbox=not problem)


def _masking(values: tuple[str, ...], context: Context) -> Context:
    return replace(context, secrets=ordered({*context.secrets, *values})) if values else context


async def _values_of_secret_files(arguments: bytes, context: Context) -> tuple[str, ...]:
    """They stay masked in any other file, unless the call names them."""
    values = secret_files.recent_values(context.folder)
    if values is None:
        values = await asyncio.to_thread(secret_files.values, context)
    return tuple(value for value in values if not holds_secret(arguments, (value,)))


def fit(text: str, secrets: tuple[str, ...], max_bytes: int) -> str:
    """Masks, and only then cuts out the middle, so that no cut shows half a secret."""
    text = _clean(text, secrets)
    if len(text) * 4 <= max_bytes or len(data := text.encode()) <= max_bytes:
        return text
    note = "\n[... {} bytes cut ...]\n"
    half = max(0, max_bytes - len(note.format(len(data)))) // 2
    head, tail = data[:half], data[len(data) - half :]
    cut = note.format(len(data) - 2 * half)
    return head.decode(errors="ignore") + cut[:max_bytes] + tail.decode(errors="ignore")


def _clean(text: str, secrets: tuple[str, ...]) -> str:
    text = mask(text, secrets)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _fit_facts(facts: Facts, secrets: tuple[str, ...]) -> Facts:
    """Keeps whole lines only: a worker knows no secrets, and must not cut one in half."""
    if not (facts.diff or facts.last_line):
        return facts
    diff, last_line = _clean(facts.diff, secrets), _clean(facts.last_line, secrets)
    if len(diff) > MAX_LOGGED_DIFF_CHARS:
        note = "[... cut ...]\n"
        diff = diff[: diff.rfind("\n", 0, MAX_LOGGED_DIFF_CHARS - len(note)) + 1] + note
    if len(last_line) > MAX_LAST_LINE_CHARS:
        last_line = ""
    return replace(facts, diff=diff, last_line=last_line)


def fit_plan(plan: Plan, secrets: tuple[str, ...]) -> Plan:
    change, line = plan.change, plan.line
    return replace(
        plan,
        needs=tuple(_fit_need(need, secrets) for need in plan.needs),
        preview=fit(plan.preview, secrets, MAX_PREVIEW_BYTES),
        missing=fit(plan.missing, secrets, MAX_PREVIEW_BYTES),
        question=_clean(plan.question, secrets),
        options=tuple(_clean(option, secrets) for option in plan.options),
        change=change and replace(change, path=_clean(change.path, secrets)),
        line=line and replace(line, topic=fit(line.topic, secrets, MAX_PREVIEW_BYTES)),
    )


def _fit_need(need: Need, secrets: tuple[str, ...]) -> Need:
    if len(need.subject) > MAX_SUBJECT_CHARS:
        raise BadArguments(f"The call is over {MAX_SUBJECT_CHARS:,} characters. Split it.")
    return replace(
        need,
        subject=_clean(need.subject, secrets),
        aliases=tuple(_clean(alias, secrets) for alias in need.aliases),
        rule=_clean(need.rule, secrets),
    )


def _parse(tool: Tool[Any, Any], arguments: bytes) -> Any:
    try:
        return tool.arguments.model_validate_json(arguments)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
            for fault in error.errors()[:MAX_SCHEMA_FAULTS]
        )
        schema = definition(tool)["input_schema"]
        required = schema.get("required", ())
        names = (name if name in required else f"{name}?" for name in schema.get("properties", ()))
        raise BadArguments(f"{faults}. Call {tool.name}({', '.join(names)}).") from None


def _explain(error: Exception, secrets: tuple[str, ...]) -> str:
    if isinstance(error, Explained):
        return str(error)
    if isinstance(error, Expected):
        return f"Error ({error.step}): {error}"
    if isinstance(error, OSError):
        place = f": {error.filename}" if error.filename else ""
        return f"Error (function): {error.strerror or error}{place}"
    trace = _clean("".join(traceback.format_exception(error)), secrets)
    logging.getLogger(__name__).error("tool_crashed traceback=%s", trace)
    return f"Error (function): the tool failed unexpectedly ({type(error).__name__}: {error})."
