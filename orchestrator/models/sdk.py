"""The SDK, on an aiohttp transport that reads nothing from the daemon's own environment.

Importing this takes seconds, so only `Models.warm` does it, in a thread.
"""

import errno
import re
import socket
import ssl
from contextvars import ContextVar
from functools import cached_property
from typing import Any, cast

import aiohttp
import anthropic
import httpx2
import msgspec
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError
from anthropic.lib.credentials import InMemoryConfig

from orchestrator.models.failures import failure_of
from orchestrator.models.outcome import Failure
from orchestrator.models.server import Server

CONNECT_SECONDS = 15
MAX_STALE_CONNECTIONS = 4
MAX_BODY_BYTES = 4 * 2**20  # of an error or a listing
MIN_LARGE_BODY_BYTES = 2**17
LOST = (anthropic.APIConnectionError, aiohttp.ClientError, HttpProcessingError, OSError)
NOTHING = httpx2.ByteStream(b"")
# The sockets opened for the request in hand: none means that it took a kept-alive connection.
_opened: ContextVar[list[socket.socket]] = ContextVar("opened")


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    _opened.get().append(opened)
    return opened


class LargeBody(aiohttp.BytesPayload):
    """Follows its headers in a write of its own, which spares a copy of the whole conversation."""

    async def write_with_length(self, writer: AbstractStreamWriter, length: int | None) -> None:
        writer.send_headers()
        await self.write(writer)


class Transport(httpx2.AsyncBaseTransport):
    """Follows no redirect and keeps no cookie, so credentials reach one address only."""

    def __init__(self, server: Server, trust: ssl.SSLContext | bool) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust, socket_factory=_open_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            proxy=server.proxy or None,
            skip_auto_headers=["Accept-Encoding"],
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """A stream is left unread, in the extension `stream`."""
        response = await self._open(request)
        if response.status == 200 and request.method == "POST":
            return httpx2.Response(
                200, request=request, stream=NOTHING, extensions={"stream": response}
            )
        async with response:
            body = bytearray()
            while len(body) < MAX_BODY_BYTES and (chunk := await response.content.readany()):
                body += chunk
        # aiohttp has undone any compression.
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(
            response.status, request=request, headers=headers, content=bytes(body)
        )

    async def _open(self, request: httpx2.Request) -> aiohttp.ClientResponse:
        opened: list[socket.socket] = []
        _opened.set(opened)
        stale, body = 0, request.read()
        while True:
            try:
                return await self.session.request(
                    request.method,
                    str(request.url),
                    headers=request.headers.multi_items(),
                    data=LargeBody(body) if len(body) >= MIN_LARGE_BODY_BYTES else body or None,
                    allow_redirects=False,
                )
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                if opened or (stale := stale + 1) > MAX_STALE_CONNECTIONS:
                    raise

    async def aclose(self) -> None:
        await self.session.close()


class Direct(httpx2.AsyncClient):
    """Skips httpx's merging of defaults, cookies and hooks: a third of the cost of a turn."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport=transport, trust_env=False)
        self.direct = transport

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        request = httpx2.Request(method, url, stream=httpx2.ByteStream(parts.get("content") or b""))
        request.headers = parts["headers"]
        request.headers.encoding = "utf-8"  # else it is guessed from every value
        return request

    async def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        if "auth" in how:  # a profile, whose token the SDK keeps fresh
            return await super().send(request, **how)
        return await self.direct.handle_async_request(request)


class AsyncAnthropic(anthropic.AsyncAnthropic):
    @cached_property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        """Without those that describe this machine."""
        return {n: v for n, v in super().default_headers.items() if "X-Stainless" not in n}


def trust_of(server: Server) -> ssl.SSLContext | bool:
    """Reads files: call it in a thread."""
    if server.url.startswith("http:") and not server.proxy.startswith("https:"):
        return True
    file, folder = server.ca_file or None, server.ca_folder or None
    if not (file or folder):
        return httpx2.create_ssl_context(trust_env=False)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise ValueError(f"SSL_CERT_FILE, {file}, holds no certificate ({error})") from error


class Connection:
    def __init__(self, server: Server, trust: ssl.SSLContext | bool) -> None:
        headers: dict[str, Any] = {}
        login: dict[str, Any] = {"api_key": server.key or "none"}
        if server.profile:
            token = (lambda: server.identity_token) if server.identity_token else None
            config = msgspec.json.decode(server.profile)
            login = {"credentials": InMemoryConfig(config, identity_token_provider=token)}
            headers |= login["credentials"].extra_headers()
        elif not server.key:
            headers["Authorization"] = anthropic.omit
        self.client = AsyncAnthropic(
            base_url=server.url,
            default_headers=headers | dict(server.headers),
            http_client=Direct(Transport(server, trust)),
            max_retries=0,
            timeout=None,
            open_telemetry=False,
            **login,
        )
        self.messages = httpx2.URL(f"{server.url}/v1/messages")  # parsed once

    async def post(self, body: bytes) -> aiohttp.ClientResponse:
        response: Any = await self.client.post(
            cast(str, self.messages), cast_to=httpx2.Response, content=body, stream=True
        )
        stream: aiohttp.ClientResponse = response.extensions["stream"]
        return stream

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
    if isinstance(cause, aiohttp.ClientSSLError) and re.search("WRONG_VERSION|RECORD_LAYER", why):
        return 0, Failure("final", f"{server.url} does not speak TLS. Is its address http://?")
    if isinstance(cause, aiohttp.ClientHttpProxyError):  # its text holds the proxy's password
        message = f"The proxy answered {cause.status} for {server.url}."
        return 0, Failure("passing" if cause.status >= 500 else "final", message)
    if isinstance(cause, aiohttp.ClientConnectorError) and cause.errno == errno.ECONNREFUSED:
        return 0, Failure("passing", f"The connection to {server.url} was refused.")
    if isinstance(error, LOST):
        return 0, Failure("passing", f"The connection to {server.url} failed: {why}.")
    return 0, Failure("final", f"{server.url} cannot be asked: {why}.")
