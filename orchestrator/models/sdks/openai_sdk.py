"""The `openai` SDK, given encoded bytes and no retries of its own."""

import ssl
from functools import cached_property

import openai

from orchestrator.models.sdks.transport import Connection, Direct, Transport, without_telemetry
from orchestrator.models.server import Server


class AsyncOpenAI(openai.AsyncOpenAI):
    @cached_property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return without_telemetry(super().default_headers)


class OpenAIConnection(Connection):
    listing = "/models"
    status_error = openai.APIStatusError
    connection_error = openai.APIConnectionError

    def __init__(self, server: Server, path: str, trust: ssl.SSLContext | bool) -> None:
        super().__init__(server, path)
        self.client = AsyncOpenAI(
            base_url=server.url,
            api_key=server.key or "none",  # it insists on one; local servers ignore it
            default_headers=dict(server.headers),
            http_client=Direct(Transport(server, trust)),
            max_retries=0,
            timeout=None,
        )
