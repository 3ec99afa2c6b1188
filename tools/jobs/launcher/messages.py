"""Messages between the daemon, the launcher and its wrappers: plain data, and open files."""

import marshal
import os
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

LENGTH_BYTES = 4
MAX_FILES = 250  # the kernel takes 253 in one message


def send(link: socket.socket, message: "Any", files: "Sequence[int]" = ()) -> None:
    data = marshal.dumps(message)
    data = len(data).to_bytes(LENGTH_BYTES) + data
    if rest := data[socket.send_fds(link, [data], files) :]:
        link.sendall(rest)


def receive(link: socket.socket) -> "tuple[Any, list[int]]":
    """Raises ConnectionError if the other side has gone."""
    length, files, _, _ = socket.recv_fds(link, LENGTH_BYTES, MAX_FILES)
    for file in files:
        os.set_inheritable(file, False)
    data, size = bytearray(), int.from_bytes(length)
    while len(data) < size and (chunk := link.recv(size - len(data))):
        data += chunk
    if not size or len(data) < size:
        close(files)
        raise ConnectionResetError("the launcher ended")
    return marshal.loads(data), files


def close(files: "Sequence[int]") -> None:
    for file in files:
        os.close(file)
