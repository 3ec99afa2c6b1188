"""This process's connections to the keeper, which it starts when there is none. It all blocks."""

import fcntl
import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from events.home.paths import short_address
from events.home.python import module_command
from events.values import Change
from tools.history.keeper import wire
from tools.history.seed import seed_of
from tools.history.store import Store
from tools.tool import ToolError

MAX_ANSWER_SECONDS = 600
ATTEMPTS = 3  # a keeper may be leaving just as it is reached

_answers = msgspec.msgpack.Decoder(wire.Answer)
_links: dict[tuple[str, str], "Link"] = {}
_links_lock = threading.Lock()


class Link:
    def __init__(self, home: str, folder: str) -> None:
        self.home, self.folder = home, folder
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def ask(self, order: wire.Order, env: Mapping[str, str]) -> list[Change]:
        """Raises `OSError` or `ToolError`. `env` says whose ignore rules apply."""
        store = Store(self.home)
        order.room = store.room()
        with self._lock:
            for _ in range(ATTEMPTS - 1):
                with suppress(ConnectionError):
                    return self._ask(store, order, env)
            return self._ask(store, order, env)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _ask(self, store: Store, order: wire.Order, env: Mapping[str, str]) -> list[Change]:
        try:
            if not self._socket:
                self._socket = self._follow(store, env)
            answer = _exchange(self._socket, order)
        except BaseException:
            self.close()
            raise
        if answer.refusal:
            raise ToolError(answer.refusal)
        return answer.changes

    def _follow(self, store: Store, env: Mapping[str, str]) -> socket.socket:
        place = store.about(self.folder, "scan")
        follow = wire.Follow(os.fsencode(self.folder), os.fsencode(place), room=store.room())
        with between_pauses(store):
            with store.locked(store.path, "keeper"):
                found = _connect(store)
                link = self._socket = found or _start(store)
            if not found or _exchange(link, follow).refusal:
                follow.seed, clean = seed_of(store, self.folder, env)
                link.settimeout(MAX_ANSWER_SECONDS)
                wire.send(link, follow)
                if refusal := _exchange(link, clean()).refusal:
                    raise ToolError(refusal)
        return link


def link_to(home: str, folder: str) -> Link:
    with _links_lock:
        if (home, folder) not in _links:
            for other in [key for key in _links if key[0] != home]:  # a process has one home
                _links.pop(other).close()
            _links[home, folder] = Link(home, folder)
        return _links[home, folder]


@contextmanager
def paused(home: str | Path, forgotten: Sequence[str] = ()) -> Iterator[wire.InUse]:
    """Meanwhile the keeper leaves the store alone, so all but what it gives may be deleted."""
    store, in_use = Store(home), wire.InUse()
    with _gate(store, fcntl.LOCK_EX), ExitStack() as stack:
        if link := _connect(store):
            stack.enter_context(link)
            with suppress(ConnectionError):  # it had no call open, and has ended
                in_use = _exchange(link, wire.Pause(list(forgotten))).in_use
        yield in_use


def between_pauses(store: Store) -> AbstractContextManager[None]:
    """For storing a version that a sweep under way would not know of."""
    return _gate(store, fcntl.LOCK_SH)


@contextmanager
def _gate(store: Store, how: int) -> Iterator[None]:
    descriptor = os.open(store.path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _exchange(link: socket.socket, order: wire.Order | wire.Clean) -> wire.Answer:
    link.settimeout(MAX_ANSWER_SECONDS)
    wire.send(link, order)
    return wire.receive(link, _answers)


def _connect(store: Store) -> socket.socket | None:
    link = socket.socket(socket.AF_UNIX)
    try:
        with short_address(store.path / wire.SOCKET) as address:
            link.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        link.close()
        return None
    return link


def _start(store: Store) -> socket.socket:
    """The socket listens before the keeper runs, so nobody waits for it to be ready."""
    (store.path / wire.SOCKET).unlink(missing_ok=True)
    link = socket.socket(socket.AF_UNIX)
    with (
        socket.socket(socket.AF_UNIX) as listener,
        short_address(store.path / wire.SOCKET) as address,
    ):
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        link.connect(address)
        keeper = subprocess.Popen(
            module_command("tools.history.keeper", str(store.path), str(listener.fileno())),
            cwd="/",
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=keeper.wait, daemon=True).start()
    return link
