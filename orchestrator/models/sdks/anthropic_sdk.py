"""The `anthropic` SDK, given encoded bytes and no retries of its own."""

import ssl
from functools import cached_property
from typing import Any

import anthropic
import httpx2
import msgspec
from anthropic._models import FinalRequestOptions
from anthropic.lib.credentials import InMemoryConfig

from orchestrator.models.sdks.transport import Connection, Direct, Transport, without_telemetry
from orchestrator.models.server import Server


class AsyncAnthropic(anthropic.AsyncAnthropic):
    """Turns differ only in their bytes, so what the SDK works out for the first serves the rest.

    These methods are private, so pyproject.toml allows only the SDK's tested minor version.
    """

    _turn_headers: httpx2.Headers | None = None
    _checked_headers: httpx2.Headers | None = None

    @cached_property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        return without_telemetry(super().default_headers)

    async def _copy_and_prepare(self, options: FinalRequestOptions) -> FinalRequestOptions:
        if options.content is None:
            return await super()._copy_and_prepare(options)
        return options  # a copy already, with no data to encode

    def _idempotency_key(self) -> str:
        return super()._idempotency_key() if self._idempotency_header else ""

    def _build_headers(self, options: FinalRequestOptions, **how: Any) -> httpx2.Headers:
        if options.content is None or options.idempotency_key:
            return super()._build_headers(options, **how)
        if self._turn_headers is None:
            self._turn_headers = super()._build_headers(options, **how)
        return self._turn_headers

    def _clean_credential_headers(self, request: httpx2.Request) -> None:
        if request.headers is not self._checked_headers:
            super()._clean_credential_headers(request)
            self._checked_headers = request.headers


class AnthropicConnection(Connection):
    listing = "/v1/models?limit=1000"
    status_error = anthropic.APIStatusError
    connection_error = anthropic.APIConnectionError

    def __init__(self, server: Server, path: str, trust: ssl.SSLContext | bool) -> None:
        super().__init__(server, path)
        parsed: Any = httpx2.URL(self.endpoint)  # else it is parsed for each turn
        self.call = FinalRequestOptions.construct(method="post", url=parsed)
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
