"""One HTTP exchange with the daemon, on a connection of its own.

Through h11, since `http.client` would load TLS and e-mail parsing into every command.
"""

import socket
from collections.abc import Iterator
from contextlib import suppress

import h11
import msgspec

from cli.errors import FAILED, USAGE, Failure
from events.home.paths import Home
from projections.wire.api import Problem

LOST = (ConnectionError, h11.RemoteProtocolError)  # the daemon left during an exchange
READ_BYTES = 65_536
SILENCE_SECONDS = 15  # then the daemon is asked whether it is alive, and has as long to say so


class Absent(Exception):
    """No daemon listens, so nothing was sent."""


class Outdated(Exception):
    """The daemon is an older build, and did nothing."""


class Frozen(Failure):
    """The daemon is there, and does not even give its status."""


def connect(home: Home) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    try:
        with home.socket_address() as address:
            link.connect(address)
    except OSError as error:
        link.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            raise Absent from error
        raise Failure(f"Cannot reach the daemon at {home.socket}: {error.strerror}.") from error
    return link


def exchange(
    home: Home, link: socket.socket, method: str, target: str, body: bytes | None, build: str
) -> Iterator[bytes]:
    """The answer's body as it arrives, if the status is 200. The caller closes `link`."""
    http, body = h11.Connection(h11.CLIENT), body or b""
    headers = {"Host": "orq", "Content-Type": "application/json", "Connection": "close"}
    headers["Content-Length"] = str(len(body))
    if build:
        headers["Orq-Build"] = build
    head = h11.Request(method=method, target=target, headers=list(headers.items()))
    try:
        link.settimeout(SILENCE_SECONDS)
        link.sendall(http.send(head) + http.send(h11.Data(body)))
        _await_answer(home, link, target)
        link.settimeout(None)
    except (TimeoutError, Frozen):
        pid = home.lock.read_text().strip()
        advice = f"`kill -KILL {pid}` loses nothing, and the next command starts another."
        if method == "POST":
            advice += " This is dropped unless it had begun, which `orq agents` shows."
        raise Frozen(f"The daemon (pid {pid}) does not answer. {advice}") from None
    events = _received(http, link)
    status = next(event.status_code for event in events if isinstance(event, h11.Response))
    pieces = (bytes(event.data) for event in events if isinstance(event, h11.Data))
    if status == 200:
        return pieces
    if status == 426:
        raise Outdated
    try:
        problem = msgspec.json.decode(b"".join(pieces), type=Problem)
    except ValueError:
        problem = Problem(f"The daemon answered {status}. See `orq daemon logs`.")
    raise Failure(problem.error, USAGE if problem.usage else FAILED, problem.candidates)


def _received(http: h11.Connection, link: socket.socket) -> Iterator[object]:
    """Raises one of `LOST` if the connection closes before the answer's end."""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(link.recv(READ_BYTES))
        else:
            yield event


def _await_answer(home: Home, link: socket.socket, target: str) -> None:
    """An answer may take hours, so only a daemon that cannot give its status counts as frozen."""
    while True:
        try:
            link.recv(1, socket.MSG_PEEK)
            return
        except TimeoutError:
            if target == "/status":
                raise
        with suppress(Absent, *LOST):  # it is leaving, and may still answer
            call(home, "GET", "/status")


def call(home: Home, method: str, target: str, body: bytes | None = None, build: str = "") -> bytes:
    with connect(home) as link:
        return b"".join(exchange(home, link, method, target, body, build))
