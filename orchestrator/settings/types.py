"""Agent types, from Markdown files. Claude Code's files load as they are, and grant nothing.

A tool name that orq does not know is dropped: it never widens what a type is offered.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from events.rule import MCP_PREFIX
from events.tool_names import CLAUDE_CODE, SAME_PATHS
from orchestrator.errors import BadInput
from orchestrator.settings import front_matter
from orchestrator.settings.files import markdown_files, parsed, read_text
from orchestrator.settings.layers import explain, nearest
from orchestrator.settings.schema import Address, Count, Effort, ModelId, Section
from tools import catalog
from tools.files.paths import expand_home

NAME = re.compile(r"\w[\w .-]{0,63}")

# What a type in plan mode keeps: the tools that only read, and a look at other agents.
READS = (
    *(tool.name for tool in catalog.DECLARED.values() if tool.kind == "read"),
    "mirar",
    "preguntar",
)
# What Claude Code's one tool for agents stands for. It never reaches another project.
TEAM = ("delegar", *(name for name in catalog.TEAM if name not in ("conversar", "preguntar")))
# orq's own names, and Claude Code's.
TOOL_NAMES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in catalog.DECLARED},
    **{name.lower(): tools for name, tools in CLAUDE_CODE.items()},
    **{name.lower(): CLAUDE_CODE[same] for name, same in SAME_PATHS.items()},
    **dict.fromkeys(("task", "agent"), TEAM),
}
EVERY_TOOL = {"*", "all", "all tools", "inherit"}
FIELDS = {
    *("name", "description", "tools", "allowedtools", "disallowedtools", "model", "url"),
    *("effort", "maxturns", "isolation", "remote", "program", "permissionmode", "team"),
}
UNUSED_FIELDS = {"color", "hooks", "mcpservers", "skills", "memory", "background", "initialprompt"}


class AgentType(Section):
    name: str
    description: str = ""
    prompt: str = ""
    tools: tuple[str, ...] | None = None  # orq's names and `mcp__` patterns; None: all
    disallowed: tuple[str, ...] = ()
    team: bool | None = None  # whether it has the team's tools; None: as `team.tools` says
    model: ModelId = ""
    url: Address = ""
    effort: Effort = ""
    max_turns: Count = 0
    isolated: bool = False
    remote: bool = False
    program: tuple[str, ...] = ()
    install: str = ""  # how to get a built-in program
    source: str = "built in"
    unused: tuple[str, ...] = ()  # the fields and tools of its file that orq has no use for

    def offers(self, tool: str) -> bool:
        allowed = self.tools is None or any(fnmatchcase(tool, name) for name in self.tools)
        return allowed and not any(fnmatchcase(tool, name) for name in self.disallowed)


BUILT_IN = {
    name: AgentType(
        name=name,
        description=title,
        program=tuple(command.split()),
        install=f"npm install -g {package}",
    )
    for name, title, command, package in (
        ("claude", "Claude Code", "claude-agent-acp", "@agentclientprotocol/claude-agent-acp"),
        ("codex", "Codex", "codex-acp", "@agentclientprotocol/codex-acp"),
        ("gemini", "Gemini CLI", "gemini --acp", "@google/gemini-cli"),
        ("opencode", "OpenCode", "opencode acp", "opencode-ai"),
    )
}


def types_in(folder: str, warnings: list[str]) -> list[AgentType]:
    """The types in a folder and its subfolders. Of two with one name, the first by path."""
    types: dict[str, AgentType] = {}
    for found in markdown_files(folder, warnings):
        path = os.path.realpath(found) if os.path.islink(found) else found
        try:
            read = parsed(path, read_type)
        except BadInput as error:
            warnings.append(str(error))
            continue
        if read:
            kind, doubts = read
            warnings += doubts
            if (first := types.setdefault(kind.name, kind)) is not kind:
                warnings.append(f"{path} is left out: {first.source} is also named {kind.name}.")
    return list(types.values())


def read_type(path: str) -> tuple[AgentType, list[str]]:
    """The type in a file, and what looks like a mistake in it."""
    if not path.lower().endswith(".md"):
        raise BadInput(f"{path} is linked as an agent file, and is not Markdown.")
    fields, body = front_matter.split(read_text(path), path, _is_field)
    unused = [key for key in fields if key not in FIELDS]
    try:
        for key in unused:
            if near := _meant(key):
                raise ValueError(f"there is no field {key!r}. Did you mean {near}?")
        kind, unknown = _type_of(fields, body, path)
        kind.model_dump_json()  # a YAML escape can spell half a character
    except ValidationError as error:
        raise BadInput(f"{path}: {explain(error)}.") from error
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from error
    doubts = [
        f"{path}: there is no tool {name!r}. Did you mean {near.title()}?"
        for name in unknown
        if (near := nearest(name.lower(), TOOL_NAMES))
    ]
    if unknown and kind.tools == () and not doubts:
        doubts.append(f"{path}: orq has none of its tools, so {kind.name} is offered none.")
    return kind.model_copy(update={"unused": (*unused, *unknown)}), doubts


def program_path(name: str, project: str, env: Mapping[str, str]) -> str | None:
    """Blocking. A name with a slash starts at the project."""
    wanted = os.path.join(project, expand_home(name, env)) if "/" in name else name
    return shutil.which(wanted, path=env.get("PATH"))


def _meant(key: str) -> str:
    """The field that a misspelt one stands for, among those that it is unsafe to pass over."""
    return nearest(key, ("tools", "disallowedtools", "program"), 0.8)


def _is_field(key: str) -> bool:
    return key in FIELDS or key in UNUSED_FIELDS or bool(_meant(key))


def _type_of(fields: dict[str, Any], body: str, path: str) -> tuple[AgentType, list[str]]:
    def text(key: str) -> str:
        if not isinstance(value := fields.get(key, ""), str):
            raise ValueError(f"{key} should be text.")
        return value.strip()

    name = text("name") or os.path.basename(path)[: -len(".md")]
    if not NAME.fullmatch(name):
        raise ValueError("the name should be at most 64 letters, digits, hyphens or dots.")
    unknown: list[str] = []
    tools = _tools(fields.get("tools", fields.get("allowedtools", "*")), unknown)
    dropped = len(unknown)
    disallowed = _tools(fields.get("disallowedtools", ""), unknown)
    for wrong in unknown[dropped:]:
        if near := nearest(wrong.lower(), TOOL_NAMES, 0.8):
            raise ValueError(
                f"there is no tool {wrong!r} to disallow. Did you mean {near.title()}?"
            )
    if text("permissionmode").lower() == "plan":
        tools = tuple(tool for tool in READS if tools is None or tool in tools)
    if (isolation := text("isolation").lower()) not in ("", "none", "worktree", "remote"):
        raise ValueError("isolation should be worktree or remote.")
    program = fields.get("program", ())
    values = {
        "name": "-".join(name.lower().split()),
        "description": text("description").replace("\\n", "\n"),
        "prompt": body,
        "tools": tools,
        "disallowed": ("*",) if disallowed is None else disallowed,
        "model": "" if text("model").lower() in ("inherit", "default") else text("model"),
        "team": text("team") or None,
        "url": text("url"),
        "effort": text("effort").lower(),
        "max_turns": text("maxturns") or 0,
        "isolated": isolation in ("worktree", "remote"),
        "remote": text("remote") or isolation == "remote",
        "program": shlex.split(program) if isinstance(program, str) else program,
        "source": path,
    }
    return AgentType.model_validate(values), unknown


def _tools(value: Any, unknown: list[str]) -> tuple[str, ...] | None:
    """orq's names for a list of tools, or None for all. Adds to `unknown` those that it lacks."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("tools should be a list of names, such as `Read, Grep`.")
    if any(item.strip().lower() in EVERY_TOOL for item in items):
        return None
    names: list[str] = []
    for name in re.findall(r"[^\s,;\[\]\"']+", re.sub(r"\([^()]*\)", " ", ",".join(items))):
        if name.startswith(MCP_PREFIX):
            whole_server = name.count("__") == 1 and not name.endswith("*")
            names.append(re.sub(r"[^A-Za-z0-9_*-]", "_", name) + ("__*" if whole_server else ""))
        elif name.lower() in TOOL_NAMES:
            names += TOOL_NAMES[name.lower()]
        else:
            unknown.append(name)
    return tuple(dict.fromkeys(names))
