"""One HTTP exchange with the daemon, on a connection of its own."""

import socket
from http.client import HTTPConnection, HTTPException, HTTPResponse

import msgspec

from cli.errors import FAILED, USAGE, Failure
from events.home import Home
from projections.wire import Problem

LOST = (ConnectionError, HTTPException)  # the daemon left in the middle of an exchange


class Absent(Exception):
    """No daemon listens, so nothing was sent."""


class Outdated(Exception):
    """The daemon is an older build, and did nothing."""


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
    link: socket.socket, method: str, target: str, body: bytes | None = None, build: str = ""
) -> HTTPResponse:
    """The answer, if it is 200. The caller closes it, and `link`."""
    http = HTTPConnection("orq")
    http.sock = link.dup()
    headers = {"Content-Type": "application/json", "Connection": "close"}
    try:
        http.request(method, target, body, headers | ({"Orq-Build": build} if build else {}))
        response = http.getresponse()
    except BaseException:
        http.close()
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


def call(home: Home, method: str, target: str, body: bytes | None = None, build: str = "") -> bytes:
    with connect(home) as link, exchange(link, method, target, body, build) as response:
        return response.read()
