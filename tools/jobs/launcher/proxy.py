"""An HTTP proxy that reaches the listed hosts and no others.

It connects to the address that it checked, so a name cannot be pointed elsewhere in between. It
follows no redirect: the client asks again, and is checked again.
"""

import ipaddress
import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from tools.jobs.launcher import relay

MAX_HEAD_BYTES = 65_536
HEAD_SECONDS = 60
MAX_REFUSALS_BYTES = 4096
_NAME = re.compile(r"[a-z0-9_.:-]{1,253}")
_FOR_THE_PROXY = re.compile(rb"(proxy-[\w-]+|connection|keep-alive|host):", re.IGNORECASE)


class Refused(Exception):
    pass


def addresses_of(host: str, port: int, hosts: list[str]) -> list[str]:
    """Where a host may be reached. Each of `hosts` is `NAME` or `*.NAME`, with `:PORT` or not."""
    named = covered = False
    for entry in map(urlsplit, (f"//{text}" for text in hosts)):
        pattern = entry.hostname or ""
        if entry.port in (None, port):
            named = named or pattern == host
            covered = covered or (pattern.startswith("*.") and host.endswith(pattern[1:]))
    if not (named or covered):
        raise Refused("not listed")
    found = [str(row[4][0]) for row in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if not (named or all(map(_is_public, found))):
        raise Refused("a private address, which a wildcard does not cover")
    return found


def handler(hosts: list[str] | None, refusals: str = "") -> relay.Handler:
    """Each refused host is added to the file `refusals`. With no list, none is refused."""

    def handle(client: socket.socket) -> None:
        client.settimeout(HEAD_SECONDS)
        try:
            host, port, opening, tunnel = _read_request(client)
        except ValueError:
            return _answer(client, "400 Bad Request", "This is orq's HTTP proxy.")
        try:
            addresses = [host] if hosts is None else addresses_of(host, port, hosts)
            server = relay.connect(addresses, port)
        except Refused as why:
            with suppress(OSError), open(refusals, "a") as file:
                if file.tell() < MAX_REFUSALS_BYTES:
                    file.write(f"{host} {port} {why}\n")
            text = f"orq refused {host} ({why}). The user can add it to the `hosts` setting."
            return _answer(client, "403 Forbidden", text)
        except (OSError, UnicodeError) as error:
            return _answer(client, "502 Bad Gateway", f"orq cannot reach {host}: {error}")
        with server:
            if tunnel:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(opening)
            return relay.join(client, server)

    return handle


def _read_request(client: socket.socket) -> tuple[str, int, bytes, bool]:
    """The host, its port, the first bytes for it, and whether the client wants a tunnel."""
    data = b""
    while b"\r\n\r\n" not in data:
        chunk = client.recv(MAX_HEAD_BYTES)
        if not chunk or len(data) > MAX_HEAD_BYTES:
            raise ValueError("no request")
        data += chunk
    head, _, rest = data.partition(b"\r\n\r\n")
    first, *headers = head.split(b"\r\n")
    method, target, version = first.decode("latin-1").split(" ")
    tunnel = method == "CONNECT"
    url = urlsplit(f"//{target}" if tunnel else target)
    host = (url.hostname or "").removesuffix(".")
    if not _NAME.fullmatch(host) or not (tunnel or url.scheme == "http"):
        raise ValueError("no host")
    if tunnel:
        return host, url.port or 443, rest, True
    path = target[len(f"http://{url.netloc}") :].removeprefix("/")
    # One request for each connection, since the client's next may be for another host.
    start = f"{method} /{path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}"
    kept = [header for header in headers if not _FOR_THE_PROXY.match(header)]
    lines = [start.encode("latin-1"), *kept, b"Connection: close", b"", rest]
    return host, url.port or 80, b"\r\n".join(lines), False


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_global


def _answer(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    client.sendall(head.encode() + b"Connection: close\r\n\r\n" + body)
