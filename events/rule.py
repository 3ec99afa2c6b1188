"""Permission rules: the one place that reads a rule's text and says what it covers.

A rule is a class, a tool, or a tool with a pattern. A path denied to one file tool is denied to
all of its class. A guarded need is allowed only by a rule that names it.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, get_args

from events.tool_names import ALIASES
from events.values import Need, PathTools, ToolClass, Value

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

Access = Literal["read", "change"]

CLASSES: tuple[str, ...] = get_args(ToolClass)
NETWORK = "red"
OUTSIDE = "fuera"
MCP_PREFIX = "mcp__"
# Denied with no pattern, these cover every path. Any other tool's name covers only that tool.
EVERY_PATH: dict[str, Access] = {"leer": "read", "editar": "change"}
ANY_NAME = "<*>"  # stands for every name: a pattern that matches it is taken to match them all
MAX_CACHED_RULES = 4096
SETTINGS_FILES = ("/.claude/settings.json", "/.claude/settings.local.json")

_RULE = re.compile(r"\s*([^\s()]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_STAR = re.compile(r"(?<!\\)\*")


class Rule(Value, frozen=True):
    name: str
    pattern: str | None
    access: Access | None  # set when the pattern is a path


class DeniedPaths(Value, frozen=True):
    """What deny rules forbid reading, or changing. Paths start at the agent's folder."""

    patterns: tuple[str, ...]

    def covers(self, path: str) -> bool:
        if not self.patterns:
            return False
        # Some file systems ignore letter case.
        return any(_matches_path(pattern.lower(), path.lower()) for pattern in self.patterns)

    def covers_all_in(self, folder: str) -> bool:
        return self.covers(f"{folder}/{ANY_NAME}".removeprefix("/"))


@lru_cache(MAX_CACHED_RULES)
def parse(text: str, tools: PathTools) -> Rule:
    """Text that is no rule gives one with an empty name, which covers nothing."""
    found = _RULE.fullmatch(text)
    if not found:
        return Rule("", None, None)
    name, pattern = found.groups()
    name = ALIASES.get(name, name)
    return Rule(name, pattern and pattern.strip(), _access(name, tools))


def problem(text: str, names: Collection[str], tools: PathTools) -> str | None:
    """Why `text` is not a rule, if it is not. `names` are those of all tools."""
    rule = parse(text, tools)
    name, pattern = rule.name, rule.pattern
    if not name:
        return f"{text!r} is not a rule. Write a class, a tool or tool(pattern): ejecutar(pytest *)"
    known = (*CLASSES, *names, NETWORK, OUTSIDE)
    if name not in known and not name.startswith(MCP_PREFIX):
        return f"{text!r} names no class or tool. There are: {', '.join(known)}, mcp__SERVER__TOOL"
    if pattern is None:
        return None
    if name in CLASSES or name.startswith(MCP_PREFIX):
        return f"{text!r}: {name} takes no pattern. Write {name} alone, or editar(src/**)"
    if not pattern:
        return f"{text!r} has an empty pattern. Write {name} alone to cover every use"
    if rule.access and (pattern.startswith(("~/", "//", "../", "!", "#")) or not _spec(pattern)):
        return f"{text!r}: write a path from the project's folder, as in .gitignore: {name}(src/**)"
    return None


def denies(text: str, need: Need, tools: PathTools) -> bool:
    rule, access = parse(text, tools), _access(need.tool, tools)
    if rule.pattern is None:
        every_path = access is not None and EVERY_PATH.get(rule.name) == access
        return every_path or rule.name == need.kind or _is_tool(rule.name, need.tool)
    spellings = (need.subject, *need.aliases)
    if rule.access:
        return rule.access == access and any(map(DeniedPaths((rule.pattern,)).covers, spellings))
    return rule.name == need.tool and any(_matches_text(rule.pattern, s) for s in spellings)


def allows(text: str, need: Need, tools: PathTools) -> bool:
    rule = parse(text, tools)
    if rule.pattern is None:
        if rule.name.startswith(MCP_PREFIX):
            return _is_tool(rule.name, need.tool)
        if need.guard:
            return rule.name == need.tool == NETWORK
        return rule.name in (need.kind, need.tool)
    if rule.name != need.tool:
        return False
    matches = _matches_path if rule.access else _matches_text
    return matches(rule.pattern, need.subject) and _names_guard(rule.pattern, need)


def changes_rules(need: Need, protected: tuple[str, ...]) -> bool:
    """Whether it changes a file that holds permission rules, or a hook's script."""
    return need.kind == "change" and any(
        f"/{path}".lower().endswith(SETTINGS_FILES)
        or any(is_protected(path, top) for top in protected)
        for path in (need.subject, *need.aliases)
    )


def is_protected(path: str, top: str) -> bool:
    return f"{path}/".lower().startswith(f"{top}/".lower())


def denies_class(deny: tuple[str, ...], kind: ToolClass, tools: PathTools) -> bool:
    return any(parse(text, tools).name == kind for text in deny)


@lru_cache(MAX_CACHED_RULES)
def denied_paths(deny: tuple[str, ...], access: Access, tools: PathTools) -> DeniedPaths:
    """For what reaches many files in one call: a search, the sandbox."""
    patterns = []
    for text in deny:
        rule = parse(text, tools)
        if rule.pattern is not None and rule.access == access:
            patterns.append(rule.pattern)
        elif rule.pattern is None and access in (rule.name, EVERY_PATH.get(rule.name)):
            patterns.append("**")
    return DeniedPaths(tuple(patterns))


def _access(tool: str, tools: PathTools) -> Access | None:
    if tool in tools.read:
        return "read"
    return "change" if tool in tools.change else None


def _is_tool(name: str, tool: str) -> bool:
    """`mcp__SERVER` alone is every tool of that server."""
    return _wildcard(name, tool) or (name.count("__") == 1 and tool.startswith(f"{name}__"))


def _names_guard(pattern: str, need: Need) -> bool:
    """Whether a pattern that matches a need also spells out what its guard is about."""
    match need.guard:
        case "" | "network":
            return True
        case "unsandboxed":
            return False
        case "secret":
            last, file = pattern.rpartition("/")[2], need.subject.rpartition("/")[2]
            return bool(re.search(r"\w\w", last)) and _matches_path(last, file)
        case "discard":  # the last spelling is the plain one: git SUBCOMMAND ...
            plain = (need.subject, *need.aliases)[-1].split()
            return set(plain[1:2]) <= set(re.split(r"[\s*:'\"]+", pattern))
        case "unkept":
            return bool(re.match(r"/[^*/]", pattern))
        case "program" | "outside":
            return bool(pattern.strip("*: "))


def _matches_path(pattern: str, path: str) -> bool:
    return bool(path) and _spec(pattern).match_file(path)


def _matches_text(pattern: str, text: str) -> bool:
    """`git status *` and `git status:*` both cover `git status`, with or without more words."""
    if pattern.endswith(":*"):
        return _wildcard(pattern, text) or _matches_text(pattern[:-2] + " *", text)
    return _wildcard(pattern, text) or (pattern.endswith(" *") and _wildcard(pattern[:-2], text))


def _wildcard(pattern: str, text: str) -> bool:
    """`*` is any text and `\\*` a star. Pieces are found left to right, with no backtracking."""
    first, *rest = _pieces(pattern)
    if not rest:
        return text == first
    at = len(first)
    for piece in rest[:-1]:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text.endswith(rest[-1], at)


@lru_cache(MAX_CACHED_RULES)
def _pieces(pattern: str) -> list[str]:
    return [piece.replace("\\*", "*") for piece in _STAR.split(pattern)]


@lru_cache(MAX_CACHED_RULES)
def _spec(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # most clients match no path

    try:
        return GitIgnoreSpec.from_lines([re.sub(r"^\./", "/", pattern)])
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines([])
