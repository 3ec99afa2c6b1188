"""MCP servers, from `.mcp.json`. A wrong entry is a warning that blocks no other."""

import json
import re
from collections.abc import Mapping

from pydantic import ValidationError

from orchestrator.errors import BadInput
from orchestrator.settings.files import read_text
from orchestrator.settings.json_comments import without_comments
from orchestrator.settings.layers import explain
from orchestrator.settings.schema import McpServer

VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")


def read_servers(path: str) -> tuple[dict[str, McpServer], list[str]]:
    try:
        document = json.loads(without_comments(read_text(path)).rstrip() or "{}")
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}.") from error
    entries = None
    if isinstance(document, dict):  # VS Code's name is `servers`
        entries = document.get("mcpServers", document.get("servers")) if document else {}
    if not isinstance(entries, dict):
        raise BadInput(f'{path} should hold {{"mcpServers": {{NAME: SERVER}}}}.')
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            json.dumps([name, entry], ensure_ascii=False).encode()
            servers[name] = McpServer.model_validate(entry)
        except ValidationError as error:
            warnings.append(f"{path}: server {name!r} is left out: {explain(error)}.")
        except UnicodeEncodeError:
            warnings.append(f"{path}: server {name!r} is left out: it holds half a character.")
    return servers, warnings


def expanded(name: str, server: McpServer, env: Mapping[str, str]) -> McpServer:
    """The server with `${VAR}` and `${VAR:-default}` filled in from the sender's environment."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in env and found[2] is None:
            raise BadInput(f"MCP server {name!r} is left out: {found[1]} is not set.")
        return env.get(found[1]) or found[2] or ""

    def fill(text: str) -> str:
        return VARIABLE.sub(value, text)

    client = {name: fill(getattr(server.oauth, name)) for name in ("client_id", "client_secret")}
    return server.model_copy(
        update={
            "command": fill(server.command),
            "args": tuple(map(fill, server.args)),
            "url": fill(server.url),
            "cwd": fill(server.cwd),
            "oauth": server.oauth.model_copy(update=client),
            "env": {key: fill(text) for key, text in server.env.items()},
            "headers": {key: fill(text) for key, text in server.headers.items()},
        }
    )
