"""Claude Code's permission rules as orq's. One that has no equal says why."""

import os
import re
from fnmatch import fnmatchcase

from events.rule import CLASSES, MCP_PREFIX, parse, problem
from events.tool_names import ALIASES, CLAUDE_CODE, ON_AGENTS, SAME_PATHS
from tools import catalog

# An imported allow rule is for these and MCP tools alone. `Edit` stands for every way to edit.
GRANTABLE = {name: CLAUDE_CODE[name] for name in ALIASES} | {"Edit": ("editar", "escribir")}
WHOLE_TOOLS = {"*": CLASSES, **ON_AGENTS}
_BY_LOWER_CASE = {name.lower(): name for name in (*ALIASES, *WHOLE_TOOLS, *SAME_PATHS)}
_RULE = re.compile(r"\s*([\w*.-]+)(?::\*|\s*\((.*)\))?\s*", re.DOTALL)


class NoEqual(ValueError):
    """The rule is about something that orq does not have, or does not import."""


def translate(text: str, project: str, home: str, *, grants: bool) -> tuple[str, ...]:
    """Raises `NoEqual`, or `ValueError` for a rule that is wrong."""
    found = _RULE.fullmatch(text)
    if not found:
        raise ValueError("it is not a rule")
    name, pattern = _BY_LOWER_CASE.get(found[1].lower(), found[1]), (found[2] or "").strip()
    if pattern == "*":
        pattern = ""
    tools = _tools(SAME_PATHS.get(name, name) if pattern else name, pattern, grants)
    if not pattern:
        return tools
    is_path = parse(tools[0], catalog.PATH_TOOLS).access
    patterns = _paths(pattern, project, home, grants) if is_path else [pattern]
    rules = tuple(f"{tool}({one})" for tool in tools for one in patterns)
    for rule in rules:
        if fault := problem(rule, catalog.DECLARED, catalog.PATH_TOOLS):
            raise ValueError(fault)
    return rules


def _tools(name: str, pattern: str, grants: bool) -> tuple[str, ...]:
    if name.startswith(MCP_PREFIX):
        if grants and "*" in name.split("__")[1]:
            raise NoEqual("an allow rule must name its server")
        return (re.sub(r"[^\w*-]", "_", name),)
    if grants and name in GRANTABLE:
        return GRANTABLE[name]
    if grants and name in ("WebFetch", "WebSearch"):
        raise NoEqual("nothing imported grants the network")
    if not grants and name in ALIASES:
        return (ALIASES[name],)
    if not grants and name in WHOLE_TOOLS:
        if pattern:
            raise ValueError(f"orq can deny {name} only as a whole")
        return WHOLE_TOOLS[name]
    raise NoEqual("orq has no such tool, or never asks for it")


def _paths(pattern: str, project: str, home: str, grants: bool) -> list[str]:
    """orq's patterns start at the project. A path outside it is matched from the root."""
    if pattern.startswith("~/"):
        full = os.path.realpath(home) + pattern[1:]
    elif pattern.startswith("//"):
        full = pattern[1:]
    elif pattern.startswith("../"):
        full = os.path.normpath(f"{project}/{pattern}")
    elif pattern.startswith(f"{project}/"):  # meant as absolute, though it has one slash
        full = pattern
    else:
        return [pattern]
    inside = _inside(full, project)
    if grants and not inside:
        raise NoEqual("it is outside the project: see the `readable` and `writable` settings")
    if inside and (grants or full.startswith(f"{project}/")):
        return [inside]
    return [inside, full] if inside else [full]


def _inside(full: str, project: str) -> str | None:
    """What an absolute pattern covers of the project."""
    parts = full.strip("/").split("/")
    for folder in project.strip("/").split("/"):
        if not parts or parts[0] == "**":
            return "/".join(parts) or "**"
        if parts[0] != folder and not fnmatchcase(folder, parts[0]):
            return None
        del parts[0]
    return "/" + "/".join(parts) if parts else "**"
