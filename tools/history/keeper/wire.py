"""What the keeper is asked over its socket, and what it answers. A connection has one folder."""

import socket
from typing import TypeVar

import msgspec

from events.values import Change

SOCKET = "keeper"  # in the store
LENGTH_BYTES = 4
T = TypeVar("T")


class Seed(msgspec.Struct):
    """What git knows of a folder that a walk of it needs."""

    tracked_folders: set[str] = set()
    exclude: str = ""  # the ignore rules that are not in the folder


class Listed(msgspec.Struct, array_like=True, gc=False):
    """One folder's clean files, with the id and size of each one's object."""

    names: str  # with slashes between them
    ids: bytes
    sizes: bytes  # encoded, as a batch has them


class Clean(msgspec.Struct):
    """The files that need not be read. Git finds them while the keeper walks the folder."""

    taken_ns: int = 0
    folders: dict[str, Listed] = {}


class Order(msgspec.Struct, tag=True, kw_only=True):
    room: int = 0  # bytes that may be stored


class Follow(Order):
    folder: bytes
    place: bytes  # where its journal is
    seed: Seed | None = None  # needed unless the folder is already followed; `Clean` comes next


class Begin(Order):
    """A call that can write anywhere. It ends when `until` exists, or else with the connection."""

    job: str
    agent: str
    until: bytes | None = None
    background: bool = False


class End(Order):
    """Gives the call's changes. Repeating it gives the same."""

    job: str


class Abandon(Order):
    job: str


class Collect(Order):
    """Gives what changed while only the agent's background commands ran."""

    agent: str


class Snapshot(Order):
    job: str


class Claim(Order):
    """Until `token` claims nothing, what happens to its paths is no open call's work."""

    token: int
    paths: list[str]


class Pause(Order):
    """Until the connection closes, the keeper leaves the store alone. With no call open it ends."""

    forgotten: list[str] = []  # sessions whose calls no longer matter


class InUse(msgspec.Struct):
    """What open calls need from the store, and the log may not name yet."""

    versions: dict[str, str] = {}  # each id, and a path that it had
    borrowed: set[str] = set()  # object files, by their names in that folder


class Answer(msgspec.Struct):
    changes: list[Change] = []
    refusal: str | None = None
    in_use: InUse = msgspec.field(default_factory=InUse)


Orders = Follow | Begin | End | Abandon | Collect | Snapshot | Claim | Pause


def send(link: socket.socket, message: Order | Clean | Answer) -> None:
    data = msgspec.msgpack.encode(message)
    link.sendall(len(data).to_bytes(LENGTH_BYTES) + data)


def receive(link: socket.socket, decoder: "msgspec.msgpack.Decoder[T]") -> T:
    size = int.from_bytes(_exactly(link, LENGTH_BYTES))
    return decoder.decode(_exactly(link, size))


def _exactly(link: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (chunk := link.recv(size - len(data))):
            raise ConnectionResetError("the keeper's connection closed")
        data += chunk
    return data
