"""The daemon's event stream, which goes on across its restarts and misses no event."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Self

import msgspec

from cli.client import process
from cli.client.api import MAX_ATTEMPTS, STOPPED_POLL_SECONDS, Client, route
from cli.client.transport import LOST, Absent, Outdated, connect, exchange
from cli.errors import Failure
from events.codec import decode
from events.kinds import Event
from events.version import build
from projections.wire.api import Delta, Problem

STOPPED = "The daemon was stopped. Waiting for `orq daemon` to start it again."


def refuse_to_wait() -> None:
    raise Failure(STOPPED)


class Stopped(Problem):
    """The user stopped the daemon, so the stream waits."""


class Logged(msgspec.Struct):
    session: str
    event: Event


Heard = Logged | Delta | Problem


def _lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines, without their ends, from pieces that break anywhere."""
    begun: list[bytes] = []
    for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun = []
        begun.append(rest)


class Stream:
    """Iterate over it in one thread; `close` it from any. With no `after`, it starts from now.

    A daemon that crashed is started again. One that the user stopped is waited for: that is heard
    as a `Problem`, and its return as a `Problem` with no text.
    """

    def __init__(
        self,
        client: Client,
        after: int | None = None,
        *,
        on_link: Callable[[bool], None] = lambda up: None,
        **query: object,
    ) -> None:
        self.on_link = on_link
        self.home = client.home
        self.after = client.status().seq if after is None else after
        self.query = query
        self.link: socket.socket | None = None
        self.closed = threading.Event()

    def close(self) -> None:
        self.closed.set()
        if self.link:
            with suppress(OSError):
                self.link.shutdown(socket.SHUT_RDWR)

    def __iter__(self) -> Iterator[Heard]:
        failures = 0
        while failures < MAX_ATTEMPTS:
            failures += 1
            target = route("/events", self.query | {"after": self.after})
            with suppress(Absent, Outdated, *LOST), connect(self.home) as self.link:
                if self.closed.is_set():
                    return
                pieces = exchange(self.home, self.link, "GET", target, None, build())
                failures = 0
                self.on_link(True)
                yield from self._parse(_lines(pieces))
            if self.closed.wait(STOPPED_POLL_SECONDS):
                return
            self.on_link(False)
            yield from self._revive()
        raise Failure("The daemon keeps closing the event stream. See `orq daemon logs`.")

    def _revive(self) -> Iterator[Problem]:
        if process.start(self.home, unless_stopped=True).running:
            return
        yield Stopped(STOPPED)
        while process.stopped_on_purpose(self.home):
            if self.closed.wait(STOPPED_POLL_SECONDS):
                return
        process.start(self.home, unless_stopped=True)
        yield Problem("")

    def _parse(self, lines: Iterable[bytes]) -> Iterator[Heard]:
        fields: dict[bytes, bytes] = {}
        for line in lines:
            if line:
                name, _, value = line.partition(b": ")
                fields[name] = value
                continue
            kind, data = fields.get(b"event", b""), fields.get(b"data", b"")
            if b"id" in fields:
                self.after = int(fields[b"id"])
                try:
                    yield Logged(kind.decode(), decode(data))
                except (ValueError, RecursionError):
                    yield Problem(f"Event {self.after} cannot be read, and was skipped.")
            elif kind in (b"delta", b"thinking", b"output"):
                yield msgspec.json.decode(data, type=Delta)
            elif kind == b"problem":
                yield msgspec.json.decode(data, type=Problem)
            fields = {}


class Feed:
    """A stream read ahead in a thread, so that a person thinking never holds the daemon up."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.queue: SimpleQueue[Heard | Exception] = SimpleQueue()

    def __enter__(self) -> Self:
        threading.Thread(target=self._listen, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stream.close()

    def _listen(self) -> None:
        try:
            for heard in self.stream:
                self.queue.put(heard)
        except Exception as error:
            self.queue.put(error)

    def take(self, seconds: float) -> list[Heard]:
        """All that has arrived, waiting at most `seconds` for the first."""
        batch: list[Heard] = []
        with suppress(Empty):
            for index in range(max(1, self.queue.qsize())):
                item = self.queue.get(block=not index, timeout=seconds)
                if isinstance(item, Exception):
                    raise item
                batch.append(item)
        return batch
