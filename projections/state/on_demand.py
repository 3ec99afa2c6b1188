"""A tool that is offered on demand is called through another. Only the messages keep that wrapper:
rules, questions and views see the tool that runs.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from events.rule import MCP_PREFIX

FIND_TOOL = "mcp_find"
CALL_TOOL = "mcp_call"


class _Wrapped(Struct, forbid_unknown_fields=True):
    tool: str
    arguments: Raw = Raw(b"{}")


def true_call(name: str, input: Raw | bytes) -> tuple[str, bytes]:
    """The tool and the arguments that are meant. A wrapper that is malformed stays as it is."""
    if name != CALL_TOOL:
        return name, bytes(input)
    try:
        wrapped = msgspec.json.decode(input, type=_Wrapped)
        given = msgspec.json.decode(wrapped.arguments)
        if isinstance(given, str):  # some models write JSON inside a string
            given = msgspec.json.decode(given, type=dict[str, Any])
    except (ValueError, RecursionError):
        return name, bytes(input)
    if not wrapped.tool.startswith(MCP_PREFIX) or not isinstance(given, dict | None):
        return name, bytes(input)
    return wrapped.tool, msgspec.json.encode(given or {})
