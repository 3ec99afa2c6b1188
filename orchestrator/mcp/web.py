"""HTTP to a server and to its login service, by the sender's proxy and certificates."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

from orchestrator.models.server import proxy_for
from orchestrator.models.trust import trusted


class _SendersRoute(httpx2.AsyncBaseTransport):
    """Chooses the proxy for each address: a login service is often on another host."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        self.by_proxy: dict[str, httpx2.AsyncHTTPTransport] = {}
        self.trust = trusted(env.get("SSL_CERT_FILE"), env.get("SSL_CERT_DIR"))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(self.env, urlsplit(str(request.url)))
        if proxy not in self.by_proxy:
            self.by_proxy[proxy] = httpx2.AsyncHTTPTransport(self.trust, proxy=proxy or None)
        return await self.by_proxy[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self.by_proxy.values():
            await transport.aclose()


def http_client(env: Mapping[str, str], **options: Any) -> httpx2.AsyncClient:
    """Slow: it reads the certificates."""
    return httpx2.AsyncClient(transport=_SendersRoute(env), trust_env=False, **options)
