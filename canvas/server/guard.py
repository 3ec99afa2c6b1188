"""Who may use the canvas: a request with the secret, for this host, from this origin or none.

The secret travels in each address. A cookie would also go to every other port of 127.0.0.1.
"""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

HOST = "127.0.0.1"
HEADERS = {
    # xterm.js writes its own style sheets.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "base-uri 'self'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


class Guard:
    def __init__(self, port: int) -> None:
        self.host = f"{HOST}:{port}"
        self.origin = f"http://{self.host}"
        self.secret = secrets.token_urlsafe(24)
        self.url = f"{self.origin}/?token={self.secret}"
        self.ticket = ""

    def launch_url(self) -> str:
        """An address that works once, since other users can read a browser's command line."""
        self.ticket = secrets.token_urlsafe(24)
        return f"{self.origin}/?ticket={self.ticket}"

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Host") != self.host:
            raise web.HTTPForbidden(text=f"The canvas answers only as {self.host}.")
        if request.headers.get("Origin", self.origin) != self.origin:
            raise web.HTTPForbidden(text="The canvas answers only its own page.")
        if self.ticket and same(request.query.get("ticket", ""), self.ticket):
            self.ticket = ""
            raise web.HTTPSeeOther(self.url)
        in_path = request.path.split("/")[2] if request.path.startswith("/files/") else ""
        if not same(in_path or request.query.get("token", ""), self.secret):
            raise web.HTTPUnauthorized(text="Open the address that `orq canvas` printed.")
        return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
