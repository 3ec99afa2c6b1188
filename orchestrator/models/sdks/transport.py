"""What both SDKs run on: an aiohttp transport that reads nothing of the daemon's environment."""

import errno
import re
import socket
import ssl
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

import aiohttp
import httpx2
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError

from orchestrator.models.failures import failure_of
from orchestrator.models.outcome import Failure
from orchestrator.models.server import Server
from orchestrator.models.trust import trusted

T = TypeVar("T")
CONNECT_SECONDS = 15
MAX_STALE_CONNECTIONS = 4
MAX_BODY_BYTES = 4 * 2**20  # of an error or a listing
MIN_LARGE_BODY_BYTES = 2**17
LOST = (aiohttp.ClientError, HttpProcessingError, OSError)
NOTHING = httpx2.ByteStream(b"")
# The clients have the same. An SDK makes a deep copy of the default of each that a call leaves out.
OPTIONS = {"headers": {}, "max_retries": 0, "timeout": None}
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
            extensions = {"stream": response, "reason_phrase": b"OK"}
            return httpx2.Response(200, request=request, stream=NOTHING, extensions=extensions)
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
        payload = LargeBody if len(body) >= MIN_LARGE_BODY_BYTES else aiohttp.BytesPayload
        while True:
            try:
                return await self.session.request(
                    request.method,
                    str(request.url),
                    headers=request.headers.multi_items(),
                    data=payload(body) if body else None,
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
        headers = parts["headers"]
        request.headers = headers if type(headers) is httpx2.Headers else httpx2.Headers(headers)
        request.headers.encoding = "utf-8"  # else it is guessed from every value
        return request

    async def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        if "auth" in how:  # a profile, whose token the SDK keeps fresh
            return await super().send(request, **how)
        return await self.direct.handle_async_request(request)


def trust_of(server: Server) -> ssl.SSLContext | bool:
    """Reads files: call it in a thread."""
    if server.url.startswith("http:") and not server.proxy.startswith("https:"):
        return True
    return trusted(server.ca_file, server.ca_folder)


class Connection:
    """One SDK's client, for one server."""

    client: Any
    listing: str  # the path of the server's models
    status_error: type[Any]
    connection_error: type[Exception]

    def __init__(self, server: Server, path: str) -> None:
        self.server = server
        self.endpoint: httpx2.URL | str = server.url + path

    async def post(self, body: bytes) -> aiohttp.ClientResponse:
        response = await self.client.post(
            self.endpoint, cast_to=httpx2.Response, content=body, stream=True, options=OPTIONS
        )
        stream: aiohttp.ClientResponse = response.extensions["stream"]
        return stream

    async def models(self) -> object:
        return await self.client.get(self.listing, cast_to=object)

    def explain(self, error: Exception) -> tuple[int, Failure]:
        """The HTTP status, if there was one, and the failure."""
        if isinstance(error, self.status_error):
            status = error.status_code
            return status, failure_of(status, error.body, error.response.headers, self.server)
        lost = isinstance(error, self.connection_error)
        cause = error.__cause__ if lost and error.__cause__ else error
        return 0, _unreached(cause, self.server, lost or isinstance(error, LOST))


def without_telemetry(headers: Mapping[str, T]) -> dict[str, T]:
    """Without the headers that describe this machine."""
    return {name: value for name, value in headers.items() if "X-Stainless" not in name}


def _unreached(cause: BaseException, server: Server, lost: bool) -> Failure:
    why = str(cause).rstrip(".") or type(cause).__name__
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        advice = "Set SSL_CERT_FILE to its authority's certificate."
        return Failure("final", f"{server.url} is not trusted: {why}. {advice}")
    if isinstance(cause, aiohttp.ClientSSLError) and re.search("WRONG_VERSION|RECORD_LAYER", why):
        return Failure("final", f"{server.url} does not speak TLS. Is its address http://?")
    if isinstance(cause, aiohttp.ClientHttpProxyError):  # its text holds the proxy's password
        message = f"The proxy answered {cause.status} for {server.url}."
        return Failure("passing" if cause.status >= 500 else "final", message)
    if isinstance(cause, aiohttp.ClientConnectorError) and cause.errno == errno.ECONNREFUSED:
        return Failure("passing", f"The connection to {server.url} was refused.")
    if lost:
        return Failure("passing", f"The connection to {server.url} failed: {why}.")
    return Failure("final", f"{server.url} cannot be asked: {why}.")
