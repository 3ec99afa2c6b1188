"""A reply's calls as the model meant them. This comes before the log, which has only true names."""

import ast
import re
from collections.abc import Collection, Container, Mapping
from functools import cache
from secrets import token_hex
from typing import Any

import msgspec

from orchestrator.team import catalog as team
from projections.state.turns import CALL_AS_TEXT
from tools import catalog
from tools.dialects import Input, translate

Block = dict[str, Any]
Offered = Mapping[str, Collection[str]]

MAX_TEXT_CALL_CHARS = 200_000

_TAG = "<tool_call>"
_LAST_CHARACTERS = ("}", ")", "]", ">", "`")
_OPENS_A_CALL = re.compile(r"^[ \t]*(<tool_call>|<function=|<invoke name=|\[TOOL_CALLS\])", re.M)
_OPENS_JSON_CALL = re.compile(r'(```\w*\n)?\{\s*"name"\s*:')
_NAMED = re.compile(r'^\W*(?:name|tool)"\s*:\s*"([\w-]+)"|^`?(\w+)\((?=\w+\s*[=:]|["{])', re.M)


@cache
def _fields() -> dict[str, frozenset[str]]:
    tools = catalog.TOOLS | team.TOOLS
    return {name: frozenset(tool.arguments.model_fields) for name, tool in tools.items()}


def understood(
    content: bytes, stop: str, tools: Container[str], *, after_words: bool = False
) -> tuple[bytes, str]:
    """The reply's content and its reason to stop. Both stay as they are, if they can.

    `after_words`: a JSON call that ends a reply counts too. A small model means it, where a large
    one may be giving an example.
    """
    if stop not in ("tool_use", "end_turn"):
        return content, stop
    offered = {name: fields for name, fields in _fields().items() if name in tools}
    blocks: list[Block] = msgspec.json.decode(content)
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    if not uses:
        return _from_text(blocks, offered, after_words) or (content, stop)
    changed = False
    for use in uses:
        if use["name"] in tools and use["name"] not in offered:  # an MCP server's
            continue
        name, given = translate(use["name"], use["input"], offered)
        if (name, given) != (use["name"], use["input"]):
            use["name"], use["input"], changed = name, given, True
    return msgspec.json.encode(blocks) if changed else content, stop


def _from_text(
    blocks: list[Block], offered: Offered, after_words: bool
) -> tuple[bytes, str] | None:
    """A reply that is plainly calls becomes those. One that only ends like a call is no answer."""
    if not blocks or blocks[-1].get("type") != "text":
        return None
    text = blocks[-1]["text"].strip()
    if not text.endswith(_LAST_CHARACTERS) or len(text) > MAX_TEXT_CALL_CHARS:
        return None
    said, tag, rest = text.partition(_TAG)
    if not tag or said.count("`") % 2:  # in a code block, a tag may be an example
        opening = _OPENS_JSON_CALL.search(text) if after_words else None
        start = opening.start() if opening else 0
        said, rest = text[:start], text[start:]
    calls = [translate(*call, offered) for call in _parsed(rest, offered)]
    if calls and all(name in offered for name, _ in calls):
        kept = [*blocks[:-1], {"type": "text", "text": said}] if said.strip() else blocks[:-1]
        uses = [
            {"type": "tool_use", "id": f"toolu_{token_hex(12)}", "name": name, "input": given}
            for name, given in calls
        ]
        return msgspec.json.encode([*kept, *uses]), "tool_use"
    if _ends_like_a_call(text, offered):
        return msgspec.json.encode(blocks), CALL_AS_TEXT
    return None


def _parsed(text: str, offered: Offered) -> list[tuple[str, Input]]:
    """The calls that are all of the text: JSON objects, or `tool(argument="value")`."""
    text = _between_markup(text)
    try:
        if text.startswith(("{", "[")):
            found = msgspec.json.decode(text if text[0] == "[" else f"[{text}]")
            return [_json_call(one) for one in found]
        return [_python_call(line, offered) for line in ast.parse(text).body]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return []


def _between_markup(text: str) -> str:
    text = re.sub(r"\A```\w*\n|\n?```\Z", "", text.strip()).strip()
    text = text.removeprefix(_TAG).removesuffix("</tool_call>").strip()
    return re.sub(r"(?<=\})\s*</tool_call>\s*<tool_call>\s*(?=\{\s*\")", ",", text)


def _json_call(value: Any) -> tuple[str, Input]:
    match value:
        case {"name": str() as name, "arguments": dict() | str() as given}:
            return name, {"arguments": given}
        case {"name": str() as name, "parameters": dict() as given} if len(value) == 2:
            return name, given
        case {"name": str() as name, "input": dict() as given}:
            return name, given
    raise ValueError("not a call")


def _python_call(line: ast.stmt, offered: Offered) -> tuple[str, Input]:
    match line:
        case ast.Expr(ast.Call(ast.Name(name), [], [_, *_] as keywords)) if name in offered:
            given = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
            return name, msgspec.json.decode(msgspec.json.encode(given))
    raise ValueError("not a call")


def _ends_like_a_call(text: str, offered: Offered) -> bool:
    boundary = "```" if text.endswith("```") else "\n\n"
    ending = text.removesuffix("```").rpartition(boundary)[2]
    if _OPENS_A_CALL.search(ending) or text.endswith("</tool_call>"):
        return True
    has_arguments = re.search(r'"(arguments|parameters|input)"\s*:', ending)
    for in_json, in_code in _NAMED.findall(ending):
        # Code in an answer may well call `read` or `run`, so there only orq's own names count.
        if in_code in offered or (has_arguments and translate(in_json, {}, offered)[0] in offered):
            return True
    return False
