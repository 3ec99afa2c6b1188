"""What `orq mcp` asks of the daemon for an outside program."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from projections.wire.api import Caller

TOKEN_VARIABLE = "ORQ_AGENT_TOKEN"  # how an outside program's `orq mcp` learns who it is
MAX_CALL_SECONDS = 86_400


class Attach(Caller, kw_only=True):
    agent: str = ""  # empty for a new one
    token: str = ""  # the last one given, if any


class Attached(Struct):
    agent: str
    token: str


class Offer(Struct):
    tools: list[dict[str, Any]]  # each has `name`, `description` and `input_schema`


class Relay(Struct, forbid_unknown_fields=True):
    token: str
    name: str
    arguments: dict[str, Any] = {}
    seconds: Annotated[float, Meta(gt=0, le=MAX_CALL_SECONDS)] = 45  # to wait for its result


class Relayed(Struct):
    text: str
    error: bool = False


class Absent(Struct):
    """The token no longer holds."""
