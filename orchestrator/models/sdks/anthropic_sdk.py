"""The `anthropic` SDK, given encoded bytes and no retries of its own."""

import ssl
from functools import cached_property
from typing import Any

import anthropic
import httpx2
import msgspec
from anthropic.lib.credentials import InMemoryConfig

from orchestrator.models.sdks.transport import Connection, Direct, Transport, without_telemetry
from orchestrator.models.server import Server


class AsyncAnthropic(anthropic.AsyncAnthropic):
    @cached_property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        return without_telemetry(super().default_headers)


class AnthropicConnection(Connection):
    listing = "/v1/models?limit=1000"
    status_error = anthropic.APIStatusError
    connection_error = anthropic.APIConnectionError

    def __init__(self, server: Server, path: str, trust: ssl.SSLContext | bool) -> None:
        super().__init__(server, path)
        self.endpoint = httpx2.URL(self.endpoint)  # parsed once
        headers: dict[str, Any] = {}
        login: dict[str, Any] = {"api_key": server.key or "none"}
        if server.profile:
            token = (lambda: server.identity_token) if server.identity_token else None
            config = msgspec.json.decode(server.profile)
            login = {"credentials": InMemoryConfig(config, identity_token_provider=token)}
            headers |= login["credentials"].extra_headers()
        elif not server.key:
            headers["Authorization"] = anthropic.omit
        elif not server.bearer:
            headers |= {"Authorization": anthropic.omit, "X-Api-Key": server.key}
        self.client = AsyncAnthropic(
            base_url=server.url,
            default_headers=headers | dict(server.headers),
            http_client=Direct(Transport(server, trust)),
            max_retries=0,
            timeout=None,
            open_telemetry=False,
            **login,
        )
