"""Permissions: a call is allowed when each of its needs is, and one deny rule beats everything.

A rule is a class, a tool, or a tool with a pattern. A guarded need is beyond `--yes` and broad
rules: it takes the user's answer, or a rule that names it.
"""

import re
from functools import lru_cache
from typing import Literal

from pathspec import GitIgnoreSpec

from events.values import Need, Plan, Terms, Value

CLASSES = ("read", "change", "run", "team")
# A path denied to one of these tools is denied to the others of its class.
PATH_TOOLS = dict.fromkeys(("leer", "buscar"), "read")
PATH_TOOLS |= dict.fromkeys(("editar", "escribir", "integrar"), "change")
TOOLS = (
    *PATH_TOOLS,
    *("ejecutar", "red", "delegar", "abrir", "decir", "mirar", "despedir", "conversar"),
)
WHY = {
    "secret": "it touches a file that holds secrets",
    "network": "it needs the network",
    "program": "it starts an outside program",
    "discard": "it can discard work",
    "unsandboxed": "there is no OS sandbox here",
    "outside": "it runs outside the sandbox",
}
MAX_CACHED_RULES = 4096

_RULE = re.compile(r"\s*([^\s()]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_STAR = re.compile(r"(?<!\\)\*")


class Verdict(Value, frozen=True):
    decision: Literal["allow", "deny", "ask"]
    by: str  # what decided
    rules: tuple[str, ...] = ()  # what the answer `always` would save
    why: str = ""  # a clause for the question


_FREE = {
    "read": Verdict("allow", "read"),
    "change": Verdict("allow", "change"),
    "run": Verdict("allow", "read-only command"),
    "team": Verdict("allow", "team"),
}
_NOTHING_NEEDED = Verdict("allow", "no permission needed")


def judge(plan: Plan, terms: Terms) -> Verdict:
    """Whether a call may run, must not, or is for the user to decide."""
    needs = plan.needs
    for rule in terms.deny:
        if any(_denies(rule, need) for need in needs):
            return Verdict("deny", f"rule {rule}")
    for need in needs:
        if need.guard or not need.free:
            break
    else:
        return _FREE[needs[0].kind] if needs else _NOTHING_NEEDED

    rules = terms.allow + plan.saved
    grounds = [(n, _ground(n, rules, terms.yes)) for n in needs if n.guard or not n.free]
    unmet = [need for need, ground in grounds if not ground]
    if not unmet:
        return Verdict("allow", ", ".join(dict.fromkeys(ground for _, ground in grounds)))
    offered = dict.fromkeys(n.rule for n in unmet if n.rule and n.guard != "unsandboxed")
    why = dict.fromkeys(WHY[need.guard] for need in unmet if need.guard)
    return Verdict("ask", "no rule", tuple(offered), " and ".join(why))


def check_rule(text: str) -> str:
    """Why `text` is not a rule, or nothing if it is one."""
    name, pattern = _parse(text)
    if not name:
        return f"{text!r} is not a rule. Write a class, a tool or tool(pattern): ejecutar(pytest *)"
    if name not in CLASSES and name not in TOOLS and not name.startswith("mcp__"):
        known = ", ".join((*CLASSES, *TOOLS, "mcp__SERVER__TOOL"))
        return f"{text!r} names no class or tool. There are: {known}"
    if pattern is None:
        return ""
    if name in CLASSES or name.startswith("mcp__"):
        return f"{text!r}: {name} takes no pattern. Write {name} alone, or editar(src/**)"
    if not pattern:
        return f"{text!r} has an empty pattern. Write {name} alone to cover every use"
    if name in PATH_TOOLS and (pattern.startswith(("~/", "../", "!", "#")) or not _spec(pattern)):
        return f"{text!r}: write a path from the project's folder, as in .gitignore: {name}(src/**)"
    if name in ("ejecutar", "red") and pattern.endswith(":*"):
        return f"{text!r}: write {name}({pattern[:-2]} *), or {name}({pattern}*) to match the colon"
    return ""


def _ground(need: Need, rules: tuple[str, ...], yes: bool) -> str:
    """What allows a need, if anything does."""
    if yes and not need.guard:
        return "--yes"
    return next((f"rule {rule}" for rule in rules if _allows(rule, need)), "")


def _denies(rule: str, need: Need) -> bool:
    name, pattern = _parse(rule)
    if pattern is None:
        return name == need.kind or _is_tool(name, need.tool)
    if name != need.tool and PATH_TOOLS.get(name) != PATH_TOOLS.get(need.tool, ""):
        return False
    texts = (need.subject, *need.aliases)
    if name in PATH_TOOLS:  # some file systems ignore letter case
        return any(_matches(name, pattern.lower(), text.lower()) for text in texts)
    return any(_matches(name, pattern, text) for text in texts)


def _allows(rule: str, need: Need) -> bool:
    name, pattern = _parse(rule)
    if pattern is None:
        if name.startswith("mcp__"):
            return _is_tool(name, need.tool)
        if need.guard:
            return name == need.tool == "red"
        return name in (need.kind, need.tool)
    return name == need.tool and _matches(name, pattern, need.subject) and _names(pattern, need)


def _is_tool(name: str, tool: str) -> bool:
    """`mcp__SERVER` alone is every tool of that server."""
    return _wildcard(name, tool) or (name.count("__") == 1 and tool.startswith(f"{name}__"))


def _names(pattern: str, need: Need) -> bool:
    """Whether a pattern that matches a need also spells out what its guard is about."""
    match need.guard:
        case "" | "network":
            return True
        case "unsandboxed":
            return False
        case "secret":
            last, file = pattern.rpartition("/")[2], need.subject.rpartition("/")[2]
            return bool(re.search(r"\w\w", last)) and _matches(need.tool, last, file)
        case "discard":  # the last spelling is the plain one: git SUBCOMMAND ...
            plain = (need.subject, *need.aliases)[-1].split()
            return set(plain[1:2]) <= set(re.split(r"[\s*'\"]+", pattern))
        case "program" | "outside":
            return bool(pattern.strip("* "))


def _matches(tool: str, pattern: str, text: str) -> bool:
    if tool in PATH_TOOLS:
        return bool(text) and _spec(pattern).match_file(text)
    return _wildcard(pattern, text) or (pattern.endswith(" *") and _wildcard(pattern[:-2], text))


def _wildcard(pattern: str, text: str) -> bool:
    """`*` is any text and `\\*` a star. Pieces are found left to right, with no backtracking."""
    first, *rest = _pieces(pattern)
    if not rest:
        return text == first
    at = len(first)
    for piece in rest[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text.endswith(rest[-1], at)


@lru_cache(MAX_CACHED_RULES)
def _parse(rule: str) -> tuple[str, str | None]:
    if not (found := _RULE.fullmatch(rule)):
        return "", None
    return found[1], found[2] and found[2].strip()


@lru_cache(MAX_CACHED_RULES)
def _pieces(pattern: str) -> list[str]:
    return [piece.replace("\\*", "*") for piece in _STAR.split(pattern)]


@lru_cache(MAX_CACHED_RULES)
def _spec(pattern: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines([re.sub(r"^\./", "/", pattern)])
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines([])
