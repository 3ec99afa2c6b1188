"""The SDK, on an aiohttp transport that reads nothing from the daemon's own environment.

Importing this takes seconds, so only `Models.warm` does it, in a thread.
"""

import socket
import ssl
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import aiohttp
import anthropic
import httpx2
import msgspec
from anthropic.lib.credentials import InMemoryConfig

from orchestrator.models.failures import failure_of
from orchestrator.models.outcome import Failure
from orchestrator.models.server import Server

CONNECT_SECONDS = 15
MAX_STALE_CONNECTIONS = 4
# The sockets opened for the request in hand: none means that it took a kept-alive connection.
_opened: ContextVar[list[socket.socket]] = ContextVar("opened")


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    _opened.get().append(opened)
    return opened


class Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response

    def __aiter__(self) -> AsyncIterator[bytes]:  # type: ignore[override]
        return self.response.content.iter_any()

    async def aclose(self) -> None:
        self.response.release()


class Transport(httpx2.AsyncBaseTransport):
    """Follows no redirect and keeps no cookie, so credentials reach one address only."""

    def __init__(self, server: Server, trust: ssl.SSLContext | bool) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust, socket_factory=_open_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            proxy=server.proxy or None,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        _opened.set(opened := [])
        stale = 0
        while True:
            try:
                response = await self.session.request(
                    request.method,
                    str(request.url),
                    headers=request.headers.multi_items(),
                    data=request.content or None,
                    allow_redirects=False,
                )
                break
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                if opened or (stale := stale + 1) > MAX_STALE_CONNECTIONS:
                    raise
        # aiohttp has undone any compression.
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(response.status, headers=headers, stream=Body(response))

    async def aclose(self) -> None:
        await self.session.close()


def trust_of(server: Server) -> ssl.SSLContext | bool:
    """Reads files: call it in a thread."""
    if server.url.startswith("http:") and not server.proxy.startswith("https:"):
        return True
    if server.ca_file or server.ca_folder:
        return ssl.create_default_context(
            cafile=server.ca_file or None, capath=server.ca_folder or None
        )
    return httpx2.create_ssl_context(trust_env=False)


class Connection:
    def __init__(self, server: Server, trust: ssl.SSLContext | bool) -> None:
        headers: dict[str, Any] = {"Accept-Encoding": "identity"}
        login: dict[str, Any] = {"api_key": server.key or "none"}
        if server.profile:
            token = (lambda: server.identity_token) if server.identity_token else None
            config = msgspec.json.decode(server.profile)
            login = {"credentials": InMemoryConfig(config, identity_token_provider=token)}
            headers |= login["credentials"].extra_headers()
        elif not server.key:
            headers["Authorization"] = anthropic.omit
        self.client = anthropic.AsyncAnthropic(
            base_url=server.url,
            default_headers=headers | dict(server.headers),
            http_client=httpx2.AsyncClient(transport=Transport(server, trust), trust_env=False),
            max_retries=0,
            timeout=None,
            open_telemetry=False,
            **login,
        )
        self.messages = f"{server.url}/v1/messages"  # whole, since joining it costs on every turn

    async def post(self, body: bytes) -> httpx2.Response:
        return await self.client.post(  # type: ignore[call-overload, no-any-return]
            self.messages, content=body, cast_to=httpx2.Response, stream=True
        )

    async def models(self) -> object:
        return await self.client.get("/v1/models?limit=1000", cast_to=object)


def explain(error: Exception, server: Server) -> tuple[int, Failure]:
    """The HTTP status, if there was one, and the failure."""
    if isinstance(error, anthropic.APIStatusError):
        return error.status_code, failure_of(error.status_code, error.body, error.response.headers)
    cause = error.__cause__ or error if isinstance(error, anthropic.APIConnectionError) else error
    why = str(cause).rstrip(".") or type(cause).__name__
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        advice = "Set SSL_CERT_FILE to its authority's certificate."
        return 0, Failure("final", f"{server.url} is not trusted: {why}. {advice}")
    if isinstance(cause, aiohttp.ClientHttpProxyError):  # its text holds the proxy's password
        message = f"The proxy answered {cause.status} for {server.url}."
        return 0, Failure("passing" if cause.status >= 500 else "final", message)
    if isinstance(error, anthropic.APIConnectionError | aiohttp.ClientError | ConnectionError):
        return 0, Failure("passing", f"The connection to {server.url} failed: {why}.")
    return 0, Failure("final", f"{server.url} cannot be asked: {why}.")
