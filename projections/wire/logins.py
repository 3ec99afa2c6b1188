"""Logging in to an MCP server."""

from msgspec import Struct

from projections.wire.api import Caller


class ServerAct(Caller, kw_only=True):
    server: str  # its name in the settings


class LoginStarted(Struct):
    url: str  # the server's
    open: str  # a loopback address, for the user's browser
