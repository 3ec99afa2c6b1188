"""What servers really send, put right before the SDK checks it: one fault would fail the whole."""

import json
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter, ValidationError

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


async def lenient(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    result = await call_next(message)
    if message.method == "tools/list":
        listed = result.get("tools") or []
        named = [t for t in listed if isinstance(t, dict) and isinstance(t.get("name"), str)]
        return _without_nulls(result) | {"tools": [_tool(tool) for tool in named]}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return _result(_without_nulls(result))
    return result


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Only what orq uses."""
    schema = tool.get("inputSchema")
    schema = _without_nulls(schema) if isinstance(schema, dict) else {}
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    if not isinstance(schema.get("properties", {}), dict):  # PHP writes an empty one as []
        del schema["properties"]
    hints = tool.get("annotations")
    only_reads = isinstance(hints, dict) and hints.get("readOnlyHint") is True
    return {
        "annotations": {"readOnlyHint": only_reads},
        "name": tool["name"],
        "description": str(tool.get("description") or tool.get("title") or ""),
        "inputSchema": schema | {"type": "object"},
    }


def _result(result: dict[str, Any]) -> dict[str, Any]:
    content = result.get("content", [])
    result["content"] = [_block(b) for b in (content if isinstance(content, list) else [content])]
    if not isinstance(result.get("structuredContent", {}), dict):
        result["structuredContent"] = {"result": result["structuredContent"]}
    return result


def _block(block: Any) -> dict[str, Any]:
    """A block of an unknown kind is shown as it came."""
    if isinstance(block, dict) and "type" in block:
        try:
            known = _BLOCK.validate_python(block, by_name=False)
            return known.model_dump(mode="json", by_alias=True, exclude_none=True)
        except ValidationError:
            pass
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block)}
