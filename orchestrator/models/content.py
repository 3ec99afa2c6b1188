"""A reply is stored for good and sent back on every turn, so nothing in it may be refused later.

Blocks and fields that orq does not know pass through as they came.
"""

import re
from collections.abc import Callable, Container, Iterable
from secrets import token_hex
from typing import Any, TypeVar

import msgspec

Block = dict[str, Any]
T = TypeVar("T")

NESTING = (dict, list)
MAX_DEPTH_LEVELS = 64
MAX_INVALID_INPUT_CHARS = 2000
CALL_ID = re.compile(r"[\w-]{1,128}", re.ASCII)
NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


def leniently(decode: Callable[[bytes], T], data: bytes) -> T:
    """Decodes JSON in which broken UTF-8 and lone surrogates stand for U+FFFD."""
    try:
        return decode(data)
    except ValueError:
        text = ESCAPE.sub(lambda m: "\ufffd" if m[1] else m[0], data.decode(errors="replace"))
        return decode(text.encode())


def too_deep(value: object, levels: int = MAX_DEPTH_LEVELS) -> bool:
    if not isinstance(value, NESTING):
        return False
    for inner in value.values() if isinstance(value, dict) else value:
        if levels and isinstance(inner, NESTING) and too_deep(inner, levels - 1):
            return True
    return not levels


def input_of(text: str) -> Block:
    """A call's arguments. Anything but an object is wrapped, so that the model sees its mistake."""
    try:
        value = leniently(msgspec.json.decode, text.encode()) if text.strip() else {}
        if isinstance(value, dict) and not too_deep(value):
            return value
    except (ValueError, RecursionError):
        pass
    return {"INVALID_JSON": text[:MAX_INVALID_INPUT_CHARS]}


def content_of(blocks: Iterable[Block], used_ids: Container[str]) -> tuple[bytes, bool]:
    """The blocks to store, and whether they are only text and calls, which any server takes."""
    kept: list[Block] = []
    ids: set[str] = set()
    for block in blocks:
        if block.get("type") == "tool_use":
            id = block.get("id")
            if not (isinstance(id, str) and CALL_ID.fullmatch(id)) or id in ids or id in used_ids:
                block["id"] = f"toolu_{token_hex(12)}"
            ids.add(block["id"])
            block["name"] = NOT_IN_A_NAME.sub("_", str(block.get("name") or "unnamed")[:64])
            given = block.get("input")
            if not isinstance(given, dict) or too_deep(given):
                text = given if isinstance(given, str) else msgspec.json.encode(given).decode()
                block["input"] = {} if given is None else input_of(text)
        if _sendable(block):
            kept.append(block)
    return msgspec.json.encode(kept), all(block["type"] in ("text", "tool_use") for block in kept)


def _sendable(block: Block) -> bool:
    def filled(field: str) -> bool:
        return isinstance(value := block.get(field), str) and bool(value.strip())

    if too_deep(block, MAX_DEPTH_LEVELS + 1):
        return False
    match block.get("type"):
        case "text":
            return filled("text")
        case "thinking":
            text = block.setdefault("thinking", "")
            return isinstance(text, str) and (filled("signature") or filled("thinking"))
        case "redacted_thinking":
            return filled("data")
        case kind:
            return filled("type") and kind != "tool_result"
