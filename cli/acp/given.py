"""What an editor gives, in the daemon's terms: a message, and its own MCP servers."""

import base64
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema as s

from cli.client.uploads import within_limit
from cli.errors import USAGE, Failure
from projections.wire.api import Upload

ONLY_ATTACHMENTS = "See what I attached."


def message(blocks: list[Any]) -> tuple[str, list[Upload]]:
    """A mention stays where it is in the sentence. Content that comes with it is attached."""
    text, uploads = "", []
    for block in blocks:
        match block:
            case s.TextContentBlock():
                part = block.text
            case s.ResourceContentBlock():
                part = _name(block.uri)
            case s.EmbeddedResourceContentBlock(resource=resource):
                part = _name(resource.uri)
                if isinstance(resource, s.TextResourceContents):
                    uploads.append(Upload(part, resource.text.encode(errors="replace")))
                else:
                    uploads.append(Upload(part, _decoded(resource.blob)))
            case s.ImageContentBlock():
                part = ""
                uploads.append(Upload(_name(block.uri or "image"), _decoded(block.data)))
            case _:
                raise Failure(f"orq takes no {block.type} in a message.", USAGE)
        touches = text[-1:].strip() and part[:1].strip()
        text += f" {part}" if touches else part
    if uploads and not text.strip():
        text = ONLY_ATTACHMENTS
    return text, within_limit(uploads)


def servers(listed: list[Any]) -> dict[str, Any]:
    """As a setting, which adds to the user's own servers."""
    entries = {}
    for server in listed:
        if isinstance(server, s.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": env}
        elif isinstance(server, s.HttpMcpServer | s.SseMcpServer):
            headers = {header.name: header.value for header in server.headers}
            entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
        else:
            raise Failure(f"orq cannot reach the MCP server {server.name!r} that way.", USAGE)
    return {"mcp.servers": entries} if entries else {}


def _name(uri: str) -> str:
    """A file's path, with the lines that were selected."""
    if not uri.startswith("file:"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise Failure("An attachment is not valid base64.", USAGE) from None
