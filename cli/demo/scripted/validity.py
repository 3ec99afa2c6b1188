"""Whatever the real API refuses, the scripted model refuses, in about the same words."""

import re
from collections.abc import Container
from hashlib import sha256
from itertools import groupby

from cli.demo.scripted.request import THINKING, Invalid, Json, Request, blocks_of

NAME = re.compile(r"[\w-]{1,128}", re.ASCII)
MIN_THINKING_TOKENS = 1024
SIGNED = "scripted"


def check(request: Request, served: Container[str]) -> None:
    """`served` holds the signatures that a script wrote out itself."""
    if request.body.max_tokens < 0:
        raise Invalid("max_tokens: must not be negative")
    for name in {"temperature", "top_p", "top_k"} & request.json.keys():
        if request.headers.get("anthropic-version", "") >= "2026-10-21":
            raise Invalid(f"{name}: is not supported")
    if len(set(request.tools)) < len(request.tools):
        raise Invalid("tools: Tool names must be unique.")
    for tool in request.body.tools:
        schema = tool.get("input_schema", {}).get("type")
        if not NAME.fullmatch(tool["name"]) or (schema != "object" and "type" not in tool):
            raise Invalid(f"tools: {tool['name']!r} needs a valid name and an object schema")
    for block in blocks_of(request.body.system or []):
        _check_block("system", "system", block)
    _check_turns(request)
    if request.path == "/v1/messages":
        _check_thinking(request)
        _check_signatures(request, served)


def _check_thinking(request: Request) -> None:
    budget = request.body.thinking.get("budget_tokens")
    if budget is not None and not MIN_THINKING_TOKENS <= budget < request.body.max_tokens:
        raise Invalid("thinking.budget_tokens: must be at least 1024, and below the reply's limit")
    for place in request.places:
        if place.block.get("type") == "opaque" or "field" in place.block:
            raise Invalid(f"messages: unknown {place.block['type']} block")


def _check_turns(request: Request) -> None:
    if not request.messages or request.messages[-1].role == "assistant":
        raise Invalid("messages: the conversation must end with a user message")
    if not all(message.content for message in request.messages):
        raise Invalid("messages: all messages must have non-empty content")
    ids: set[str] = set()
    unanswered: set[str] = set()
    for n, (role, run) in enumerate(groupby(request.messages, lambda message: message.role)):
        where, asked = f"messages.{n}", set()
        for block in (block for message in run for block in message.blocks):
            _check_block(where, role, block)
            if block["type"] == "tool_result":
                if block["tool_use_id"] not in unanswered:
                    raise Invalid(f"{where}: unexpected tool_use_id {block['tool_use_id']}")
                unanswered.remove(block["tool_use_id"])
            elif unanswered:
                break  # results come first
            elif block["type"] == "tool_use":
                if block["id"] in ids:
                    raise Invalid(f"{where}: tool_use ids must be unique")
                ids.add(block["id"])
                asked.add(block["id"])
        if unanswered:
            raise Invalid(f"{where}: no tool_result immediately after {', '.join(unanswered)}")
        unanswered = asked


def _check_block(where: str, role: str, block: Json) -> None:
    kind = block["type"]
    if kind == "text" and not block["text"].strip():
        raise Invalid(f"{where}: text content blocks must contain non-whitespace text")
    if kind in ("tool_use", *THINKING) and role != "assistant":
        raise Invalid(f"{where}: {kind} blocks can only be in assistant messages")
    if kind == "tool_use":
        named = NAME.fullmatch(block["id"]) and NAME.fullmatch(block["name"])
        if not (named and isinstance(block["input"], dict)):
            raise Invalid(f"{where}: tool_use needs a valid id, name and input object")
    if kind == "tool_result":
        if role != "user" or not block.get("content"):
            raise Invalid(f"{where}: tool_result needs content, in a user message")
        for part in blocks_of(block["content"]):
            _check_block(where, role, part)


def signature(bound: bytes, thinking: str, previous: str) -> str:
    """Covers the turns before, the text, and apart from them the thinking block before."""
    return f"{SIGNED}.{_digest(bound + thinking.encode())}.{_digest(previous.encode())}"


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def _check_signatures(request: Request, served: Container[str]) -> None:
    bound, previous = b"", ""
    for place in request.places:
        if place.role != "assistant":
            bound = place.bound
        elif place.block["type"] == "thinking":
            given = place.block.get("signature", "")
            right = signature(bound, place.block["thinking"], previous)
            # Thinking may be removed from the start, so the first block's link is not checked.
            parts = 3 if previous else 2
            if given not in served and given.split(".")[:parts] != right.split(".")[:parts]:
                raise Invalid(
                    "messages: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            previous = given
