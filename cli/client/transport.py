"""One HTTP exchange with the daemon, on a connection of its own."""

import socket
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse

import msgspec

from cli.errors import FAILED, USAGE, Failure
from events.home.paths import Home
from projections.wire.api import Problem

LOST = (ConnectionError, HTTPException)  # the daemon left in the middle of an exchange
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
) -> HTTPResponse:
    """The answer, if it is 200. The caller closes it, and `link`."""
    http = HTTPConnection("orq")
    http.sock = link.dup()
    headers = {"Content-Type": "application/json", "Connection": "close"}
    try:
        http.sock.settimeout(SILENCE_SECONDS)
        http.request(method, target, body, headers | ({"Orq-Build": build} if build else {}))
        _await_answer(home, http.sock, target)
        http.sock.settimeout(None)
        response = http.getresponse()
    except BaseException as error:
        http.close()
        if isinstance(error, TimeoutError | Frozen):
            pid = home.lock.read_text().strip()
            advice = f"`kill -KILL {pid}` loses nothing, and the next command starts another."
            if method == "POST":
                advice += " This is dropped unless it had begun, which `orq agents` shows."
            raise Frozen(f"The daemon (pid {pid}) does not answer. {advice}") from None
        raise
    if response.status == 200:
        return response
    with response:
        text = response.read()
    if response.status == 426:
        raise Outdated
    try:
        problem = msgspec.json.decode(text, type=Problem)
    except ValueError:
        problem = Problem(f"The daemon answered {response.status}. See `orq daemon logs`.")
    raise Failure(problem.error, USAGE if response.status == 400 else FAILED, problem.candidates)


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
    with connect(home) as link, exchange(home, link, method, target, body, build) as response:
        return response.read()
