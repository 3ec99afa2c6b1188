"""Renders what an agent starts with: its prompt, tools and model, and a request's terms.

They are rendered once and logged. Nothing is ever rebuilt from here for an agent that exists.
"""

import asyncio
from collections.abc import Container, Iterable
from functools import cache
from typing import Any, cast

from msgspec.structs import replace

from events.blobs import blob_id
from events.codec import encode
from events.rule import parse
from events.values import Hook, Model, Profile, Prompt, Terms
from events.words import some
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.errors import BadInput, Unknown
from orchestrator.intake import guidance, models, prompts, small
from orchestrator.mcp import on_demand
from orchestrator.mcp.served import ServedTool
from orchestrator.mcp.tools import McpTools
from orchestrator.settings.instructions import of_project, of_user
from orchestrator.settings.schema import UNPRICED_MAX_TOKENS
from orchestrator.settings.types import AgentType
from projections.views.display import brief
from tools import catalog, pipeline
from tools.tool import Tool

SECRET_IN_COMMAND = "Write $NAME, and list NAME in pass_env."
OWN_TYPE = AgentType(name="")
SUBAGENT_TOOLS = [t for t in catalog.TOOLS.values() if t.kind == "read" and t.name != "delegar"]
LEAN_WINDOW = 16_000  # tokens
NOT_LEAN = {"delegar", *catalog.TEAM} - {"preguntar"}
NO_MODEL = Model("", window=200_000, max_output=0)


def type_named(sender: Sender, name: str) -> AgentType:
    if name.lower() in ("", "orq"):
        return OWN_TYPE
    if kind := sender.setup.types.get(name.lower()):
        return kind
    known = ["orq", *sender.setup.types]
    raise Unknown(f"There is no agent type {name!r}. There are: {', '.join(known)}.")


async def terms(engine: Engine, sender: Sender, needs_model: bool = True) -> Terms:
    """Also puts the sender's file on disk: the caller drops it if no request comes to use it."""
    _check_no_secret(sender)
    settings, imported = sender.settings, sender.setup.imported
    try:
        model = await models.model(engine, sender, settings.model.name, tell=needs_model)
    except BadInput:
        if needs_model:
            raise
        model = replace(NO_MODEL, name=settings.model.name)  # an outside program brings its own
    other, fallback = (
        (settings.subagent.model, settings.model.fallback) if model.max_output else ("", "")
    )
    subagent_model = await models.model(engine, sender, other) if other else None
    fallback_model = await models.model(engine, sender, fallback) if fallback else None
    return Terms(
        sender=await engine.senders.keep(sender),
        model=model,
        subagent_prompt=_stored(engine, SUBAGENT_TOOLS, [prompts.SUBAGENT]),
        subagent_model=subagent_model,
        subagent_turns=settings.subagent.max_turns,
        max_turns=settings.max_turns,
        budget=settings.budget,
        budget_set="budget" in sender.setup.sources,
        max_tokens=settings.max_tokens,
        max_unpriced_tokens=0 if settings.max_tokens else UNPRICED_MAX_TOKENS,
        timeout=settings.timeout,
        compact_at=settings.model.compact_at,
        patience=settings.model.patience_seconds,
        fallback=fallback_model,
        fallback_after=settings.model.fallback_seconds,
        yes=settings.yes,
        unattended=settings.unattended,
        allow=settings.allow,
        deny=settings.deny,
        ask=settings.ask,
        imported=tuple(rule for rule in imported.allow if sender.masked(rule) == rule),
        hooks=tuple(Hook(h.event, h.matcher, sender.masked(h.command)) for h in imported.hooks),
        protected=imported.protected,
        check=sender.check,
        setup=settings.team.setup,
        max_depth=settings.team.depth,
        max_colleagues=settings.team.colleagues,
        line_balance=settings.lines.balance,
        path_tools=catalog.PATH_TOOLS,
    )


async def profile(
    engine: Engine,
    sender: Sender,
    kind: AgentType,
    folder: str,
    within: Container[str] | None = None,
) -> Profile:
    """`within` is a parent's tools: a colleague is offered nothing that its parent is not."""
    model = None
    if not kind.program and (kind.model or kind.url or kind.effort):
        name = kind.model or sender.settings.model.name
        model = await models.model(engine, sender, name, kind.url, kind.effort, tell=within is None)
    if kind.program:
        sender.setup.warnings += _unbinding(sender, kind)
    rendered = await prompt(engine, sender, kind, folder, within)
    return Profile(rendered, folder, "", kind.name, model, kind.max_turns, kind.program)


def _unbinding(sender: Sender, kind: AgentType) -> list[str]:
    """Programs read files without asking, and make their calls themselves."""
    rules = (*sender.settings.deny, *sender.settings.ask)
    lost = [rule for rule in rules if parse(rule, catalog.PATH_TOOLS).access == "read"]
    if sender.setup.imported.hooks:
        lost.append("the hooks")
    if not lost:
        return []
    return [f"{kind.name} is an outside program, so orq cannot hold it to: {some(lost)}."]


async def prompt(
    engine: Engine,
    sender: Sender,
    kind: AgentType,
    folder: str,
    within: Container[str] | None,
    *,
    otherwise: Model | None = None,
) -> Prompt:
    """`otherwise` is the model to write for if the sender has none to ask."""
    tools, is_small = _team_tools(engine, sender), False
    if not kind.program:
        tools = [*catalog.TOOLS.values(), *tools, *await mcp_tools(engine, sender)]
        team = _wants_team(sender, kind)
        is_small = not team and await _window(engine, sender, kind, otherwise) < LEAN_WINDOW
        if team is False or is_small:
            tools = [tool for tool in tools if tool.name not in NOT_LEAN]
    tools = [t for t in tools if kind.offers(t.name) and (within is None or t.name in within)]
    served = on_demand.arrange(
        [tool for tool in tools if isinstance(tool, ServedTool)], sender.settings.deny
    )
    tools = [tool for tool in tools if not isinstance(tool, ServedTool)] + served.defined
    offered = {tool.name for tool in tools}
    plain = is_small and offered >= small.NAMED_TOOLS
    rules = [prompts.PROGRAM if kind.program else small.SYSTEM if plain else prompts.AGENT]
    if "abrir" in offered:
        rules += [prompts.TEAM, _types(sender)]
    text = "" if kind.program else await instructions(engine, sender, folder)  # it reads its own
    system = ["\n".join(filter(None, rules)), kind.prompt, text]
    system.append(sender.masked(served.instructions))
    stored = _stored(engine, tools, system, served.on_demand, plain=plain)
    return replace(stored, instructions=blob_id(text.encode()), cue=small.CUE if plain else "")


def attached(engine: Engine, sender: Sender) -> Profile:
    """For a program that the user runs. It has its own system prompt."""
    rendered = _stored(engine, _for_attached(_team_tools(engine, sender)), [])
    return Profile(rendered, sender.project, type="mcp", attached=True)


def team_definitions(engine: Engine) -> list[dict[str, Any]]:
    return [_definition(tool) for tool in _for_attached(engine.team_tools(False))]


async def instructions(engine: Engine, sender: Sender, folder: str) -> str:
    """The user's, the project's, and the list of skills."""

    def read() -> str:
        guidance.survey(sender, folder)
        users = ""
        if sender.settings.user_files:
            users = of_user(str(engine.home.folder), sender.project, sender.env).text
        projects = of_project(folder, sender.settings.deny, sender.project).text
        skills = guidance.skills(sender, folder)
        return prompts.instructions(users, projects, skills)

    return sender.masked(await asyncio.to_thread(read))


def mcp_servers(engine: Engine) -> McpTools:
    return cast(McpTools, engine.services.setdefault(McpTools, McpTools(engine.home)))


async def mcp_tools(engine: Engine, sender: Sender) -> list[ServedTool]:
    if not sender.setup.servers:
        return []
    servers = mcp_servers(engine)
    tools, warnings = await servers.tools(
        sender.setup.servers, sender.project, sender.env, sender.settings.allow
    )
    sender.setup.warnings += [
        w for w in map(sender.masked, warnings) if w not in sender.setup.warnings
    ]
    return tools


def _check_no_secret(sender: Sender) -> None:
    """These are logged as they are, since masking them would change what they do."""
    settings = sender.settings
    for name, texts, advice in (
        ("The check", [settings.check], SECRET_IN_COMMAND),
        ("team.setup", [settings.team.setup], SECRET_IN_COMMAND),
        ("A rule", [*settings.allow, *settings.ask, *settings.deny], "Write * in its place."),
    ):
        if any(sender.masked(text) != text for text in texts):
            raise BadInput(
                f"{name} holds the value of a key or token, which would reach the log and the "
                f"model. {advice}"
            )


def _team_tools(engine: Engine, sender: Sender) -> list[Tool[Any, Any]]:
    return engine.team_tools(bool(sender.settings.workers.address))


def _for_attached(tools: list[Tool[Any, Any]]) -> list[Tool[Any, Any]]:
    """The user who runs a program is there for it to ask."""
    return [tool for tool in tools if tool.name != "preguntar"]


def _wants_team(sender: Sender, kind: AgentType) -> bool | None:
    """None leaves it to the model's window. A type that lists its tools gets those."""
    if kind.team is not None:
        return kind.team
    wanted = sender.settings.team.tools
    if wanted != "auto":
        return wanted == "on"
    return True if kind.tools is not None else None


async def _window(engine: Engine, sender: Sender, kind: AgentType, otherwise: Model | None) -> int:
    name = kind.model or sender.settings.model.name
    try:
        model = await models.model(engine, sender, name, kind.url, kind.effort, tell=False)
    except BadInput:
        if otherwise is None:
            raise
        return otherwise.window
    return model.window


def _types(sender: Sender) -> str:
    own = [kind for kind in sender.setup.types.values() if not kind.install]
    listed = "".join(f"\n  - {kind.name}: {brief(kind.description)}" for kind in own)
    return listed and f"- A colleague's tipo may be:{listed}"


def _stored(
    engine: Engine,
    tools: Iterable[Tool[Any, Any]],
    system: list[str],
    undefined: Iterable[ServedTool] = (),
    *,
    plain: bool = False,
) -> Prompt:
    offered = {tool.name: tool for tool in tools}
    blocks = [{"type": "text", "text": text} for text in system if text.strip()]
    definitions = [_definition(tool) for tool in offered.values()]
    if plain:
        definitions = [small.plainer(definition) for definition in definitions]
    body = encode({"tools": definitions, "system": blocks})
    offered |= {tool.name: tool for tool in undefined}
    kinds = {name: tool.kind for name, tool in offered.items()}
    subjects = {name: tool.subject for name, tool in offered.items() if tool.subject}
    return Prompt(engine.store(body), kinds, len(body), subjects=subjects)


def _definition(tool: Tool[Any, Any]) -> dict[str, Any]:
    return _own_definition(tool) if tool.name in catalog.DECLARED else pipeline.definition(tool)


_own_definition = cache(pipeline.definition)
