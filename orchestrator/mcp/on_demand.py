"""How servers' tools are offered. Past a small budget, two fixed tools stand for them.

A definition then reaches the model as the result of a search. So the system prompt and the list of
tools never change, the cache holds, and no protocol needs a feature for it.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Any

from pydantic import Field

from events.rule import MCP_PREFIX, denies
from events.values import Plan, Terms
from orchestrator.mcp.served import Origin, ServedTool, need_of
from projections.state.on_demand import CALL_TOOL, FIND_TOOL
from projections.views.display import brief, count
from tools import catalog
from tools.pipeline import BadArguments, definition
from tools.tool import Arguments, Context, Outcome, Tool, nothing_more

MAX_OFFERED_BYTES = 6_000  # of definitions and instructions, in every request
MAX_INDEX_CHARS = 1_000  # of tools' names and servers' first words, shared among the servers
MAX_ABOUT_CHARS = 120
MAX_FOUND = 5
MAX_OTHER_NAMES = 100
NAME_WEIGHT = 3
STEM_CHARS = 5
FILLERS = {"a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with"}
FINDING = "Get MCP tools' definitions, to use with mcp_call. Servers and their tools:"
CALLING = "Call an MCP tool whose definition mcp_find gave."

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


class Find(Arguments):
    query: str = Field(description="Tools' names, a server's, or words for what you need.")


class Wrapped(Arguments):
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Arrangement:
    defined: list[Tool[Any, Any]]  # in the model's list of tools
    on_demand: list[ServedTool]
    instructions: str  # for the system prompt


def arrange(tools: Sequence[ServedTool], deny: Iterable[str]) -> Arrangement:
    tools = _undenied(tools, deny)
    optional = [tool for tool in tools if not tool.origin.always_load]
    size = sum(len(_definition(tool)) for tool in optional) + len(_instructions(optional))
    if size <= MAX_OFFERED_BYTES:
        return Arrangement(list(tools), [], _instructions(tools))
    loaded = [tool for tool in tools if tool.origin.always_load]
    return Arrangement([*loaded, *_gateway(optional)], optional, _instructions(loaded))


def callable_by(
    tools: Sequence[ServedTool], offered: Iterable[str], terms: Terms
) -> list[Tool[Any, Any]]:
    """With the two that stand for the rest, which find only what this agent may call now."""
    names = set(offered)
    return [*tools, *_gateway(_undenied([t for t in tools if t.name in names], terms.deny))]


def _undenied(tools: Sequence[ServedTool], deny: Iterable[str]) -> list[ServedTool]:
    rules = tuple(deny)
    return [
        tool
        for tool in tools
        if not any(denies(rule, need_of(tool.name), catalog.PATH_TOOLS) for rule in rules)
    ]


def _gateway(tools: list[ServedTool]) -> list[Tool[Any, Any]]:
    about, find = f"{FINDING}\n{_index(tools)}", partial(_find, tools)
    return [
        Tool(FIND_TOOL, "read", about, Find, nothing_more, find, subject="query"),
        Tool(CALL_TOOL, "run", CALLING, Wrapped, _refuse, _refuse, subject="tool"),
    ]


async def _refuse(call: Wrapped, *_: object) -> Any:
    """A call that names a server's tool never gets here: see projections/state/on_demand.py."""
    raise BadArguments(f"Give the whole name, mcp__SERVER__TOOL, as {FIND_TOOL} gives it.")


def _by_server(tools: Iterable[ServedTool]) -> dict[Origin, list[ServedTool]]:
    servers: dict[Origin, list[ServedTool]] = {}
    for tool in tools:
        servers.setdefault(tool.origin, []).append(tool)
    return servers


def _index(tools: list[ServedTool]) -> str:
    """A line for each server. What a small one leaves of its share goes to the larger ones."""
    servers = sorted(_by_server(tools).items(), key=lambda server: len(server[1]))
    lines, left = [], MAX_INDEX_CHARS
    for number, (origin, own) in enumerate(servers):
        room = left // (len(servers) - number)
        prose = re.sub(r"(?m)^#.*", "", origin.instructions)
        about = brief(prose, max(1, min(MAX_ABOUT_CHARS, room // 2)))
        names = [tool.name.removeprefix(f"{origin.prefix}__") for tool in own]
        head = f"{origin.prefix} ({about})" if about else origin.prefix
        lines.append(f"{head}: {_sample(names, room - len(head))}")
        left = max(0, left - len(lines[-1]))
    return "\n".join(sorted(lines))


def _sample(names: list[str], room: int) -> str:
    """As many as fit, from all over the list, since its start may be only `add_…`."""
    size = len(" ".join(names))
    if size <= room:
        return " ".join(names)
    kept = max(0, len(names) * room // size - 1)
    chosen = [names[number * len(names) // kept] for number in range(kept)]
    return " ".join([*chosen, f"(of {len(names)})"])


def _instructions(tools: Iterable[ServedTool]) -> str:
    return "\n\n".join(
        f"The server behind the tools {origin.prefix}__* says:\n{origin.instructions}"
        for origin in _by_server(tools)
        if origin.instructions
    )


def _definition(tool: ServedTool) -> str:
    return json.dumps(definition(tool), ensure_ascii=False, separators=(",", ":"))


async def _find(
    tools: list[ServedTool], call: Find, _: Plan, context: Context, __: asyncio.Event
) -> Outcome:
    named = _named(tools, call.query)
    ranked = named or await asyncio.to_thread(_ranked, tools, call.query)
    shown: list[ServedTool] = []
    room = context.max_output_bytes * 2 // 3
    for tool in named or ranked[:MAX_FOUND]:
        room -= len(_definition(tool).encode())
        if shown and room < 0:
            break
        shown.append(tool)
    others = [tool.name for tool in ranked[len(shown) :]] if shown else [t.name for t in tools]
    heading = f"Found {count(len(shown), 'tool')}." if shown else "No tool matches."
    parts = [heading, *map(_definition, shown), _instructions(shown)]
    if others:
        more = " …" if len(others) > MAX_OTHER_NAMES else ""
        parts.append(f"Others, to find by name: {' '.join(others[:MAX_OTHER_NAMES])}{more}")
    return Outcome("\n".join(filter(None, parts)))


def _named(tools: list[ServedTool], query: str) -> list[ServedTool]:
    """The tools of a query that is nothing but their names, whole or without the server's."""
    found: list[ServedTool] = []
    for word in dict.fromkeys(re.findall(r"[\w-]+", query)):
        same = [tool for tool in tools if word == tool.name or tool.name.endswith(f"__{word}")]
        if not same:
            return []
        found += same
    return found


def _ranked(tools: list[ServedTool], query: str) -> list[ServedTool]:
    """Best first. A word counts for more in a name, and the fewer tools have it."""
    wanted = _words(query)
    in_names = [_words(tool.name.removeprefix(MCP_PREFIX)) for tool in tools]
    hits = [
        wanted & (name | _words(tool.description))
        for tool, name in zip(tools, in_names, strict=True)
    ]
    having = Counter(word for words in hits for word in words)
    weight = {word: log(1 + len(tools) / number) for word, number in having.items()}
    scores = {
        tool.name: sum(weight[word] * (NAME_WEIGHT if word in name else 1) for word in sorted(hit))
        for tool, name, hit in zip(tools, in_names, hits, strict=True)
    }
    matching = [tool for tool in tools if scores[tool.name]]
    return sorted(matching, key=lambda tool: (-scores[tool.name], len(tool.name)))


def _words(text: str) -> set[str]:
    """Their stems, roughly: `entity` must find `entities`."""
    words = set(map(str.lower, _WORD.findall(text))) - FILLERS
    return {word.removesuffix("s")[:STEM_CHARS] for word in words}
