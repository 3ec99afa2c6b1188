"""Copies bytes between an agent's network and the host's, with two threads for each connection."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

CHUNK_BYTES = 65_536
CONNECT_SECONDS = 30
MAX_CONNECTIONS = 400  # to one listener; more wait their turn

Handler = Callable[[socket.socket], None]


def listen_locally(port: int) -> list[socket.socket]:
    """On both of localhost's addresses, where the machine has both."""
    listeners = [socket.create_server(("127.0.0.1", port))]
    with suppress(OSError):
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    return listeners


def accept(listener: socket.socket, handle: Handler) -> None:
    """Serves in the background, for as long as the process lives."""
    room = threading.Semaphore(MAX_CONNECTIONS)

    def serve(client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                handle(client)
        finally:
            room.release()

    def loop() -> None:
        while room.acquire():
            try:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
            except OSError:  # out of descriptors, until some connection ends
                room.release()
                time.sleep(0.1)

    threading.Thread(target=loop, daemon=True).start()


def to_localhost(port: int) -> Handler:
    def handle(client: socket.socket) -> None:
        with connect(["127.0.0.1", "::1"], port) as server:
            join(client, server)

    return handle


def connect(addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), CONNECT_SECONDS)
    return socket.create_connection((addresses[-1], port), CONNECT_SECONDS)


def join(client: socket.socket, server: socket.socket) -> None:
    """Returns when neither has more to say."""
    for side in (client, server):
        side.settimeout(None)
        side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    upward = threading.Thread(target=_copy, args=(client, server), daemon=True)
    upward.start()
    _copy(server, client)
    upward.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    how = socket.SHUT_WR
    try:
        while chunk := source.recv(CHUNK_BYTES):
            sink.sendall(chunk)
    except OSError:
        how = socket.SHUT_RDWR
    with suppress(OSError):
        sink.shutdown(how)
