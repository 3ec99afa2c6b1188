"""A tool's result, as the model reads it."""

import base64
import json
from typing import Any

from mcp import types

from tools.files.images import show_image
from tools.tool import Outcome, ToolError


def outcome_of(result: types.CallToolResult) -> Outcome:
    outcome, texts = Outcome("", error=result.is_error), []
    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "resource_link":
            texts.append(f"{block.name}: {block.uri}")
        elif block.type == "resource":
            texts.append(getattr(block.resource, "text", f"[binary: {block.resource.uri}]"))
        elif block.type == "image" and not outcome.image and (shown := _image(block.data)):
            texts.append(shown.text)
            outcome.image = shown.image
        else:
            texts.append(f"[{block.mime_type}, not shown]")
    structured = result.structured_content
    if structured is not None and not _repeats(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    outcome.text = "\n".join(texts)
    return outcome


def _image(data: str) -> Outcome | None:
    try:
        return show_image(base64.b64decode(data), "result")
    except (ToolError, ValueError):
        return None


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers should send it as text too. Some SDKs wrap a plain value in a field to do so."""
    if not texts:
        return False
    values = [_parsed(text) for text in texts]
    said = [*texts, *values, texts, values]
    is_wrapper = isinstance(structured, dict) and len(structured) == 1
    return structured in said or (is_wrapper and next(iter(structured.values())) in said)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
