"""Answers the keeper's orders, in a thread a connection.

It ends when nobody is connected and no call is open.
"""

import os
import resource
import select
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import assert_never

import msgspec

from tools.history.keeper import wire
from tools.history.keeper.folder import Folder, Unrecorded
from tools.history.keeper.wire import Answer

BUSY_TICK_SECONDS = 0.02  # with no daemon, how late a command's end may be seen
TICK_SECONDS = 0.5
MAX_DESCRIPTORS = 200_000

_orders: msgspec.msgpack.Decoder[wire.Orders] = msgspec.msgpack.Decoder(wire.Orders)
_clean = msgspec.msgpack.Decoder(wire.Clean)


class Followed:
    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.folder: Folder | None = None


class Keeper:
    def __init__(self, store: Path, umask: int) -> None:
        self.umask = umask  # the daemon's, with which undo makes folders
        self.store, self.lock, self.connections = store, threading.Lock(), 0
        self.followed: dict[bytes, Followed] = {}

    def run(self, listener: socket.socket) -> None:
        while True:
            link = listener.accept()[0]
            with self.lock:
                self.connections += 1
            threading.Thread(target=self._connection, args=(link,), daemon=True).start()

    def _connection(self, link: socket.socket) -> None:
        try:
            with link, suppress(ConnectionError):
                first = wire.receive(link, _orders)
                if isinstance(first, wire.Follow):
                    self._follow(link, first)
                else:
                    self._pause(link, first.forgotten if isinstance(first, wire.Pause) else [])
        finally:
            with self.lock:
                self.connections -= 1
                if not self.connections:
                    os._exit(0)

    def _pause(self, link: socket.socket, forgotten: list[str]) -> None:
        """Commands go on meanwhile. The kernel notes what they change, and their ends wait."""
        with ExitStack() as held:
            held.enter_context(self.lock)
            in_use, open_folders = wire.InUse(), []
            for followed in self.followed.values():
                held.enter_context(followed.lock)
                if not (folder := followed.folder):
                    continue
                folder.pause(forgotten)
                if folder.is_idle:
                    folder.files.close()
                    followed.folder = None
                else:
                    folder.add_needs(in_use)
                    open_folders.append(folder)
            if not open_folders:
                os._exit(0)
            for folder in open_folders:
                held.callback(folder.resume)
            wire.send(link, Answer(in_use=in_use))
            link.recv(1)

    def _follow(self, link: socket.socket, order: wire.Follow) -> None:
        with self.lock:
            followed = self.followed.setdefault(order.folder, Followed())
            followed.users += 1
        try:
            with suppress(ConnectionError):
                self._serve(link, followed, order)
            link.close()
            if folder := followed.folder:
                with followed.lock:
                    folder.leave(link)
                while folder.spans and followed.users == 1 and self.store.exists():
                    select.select([], [], [], BUSY_TICK_SECONDS)
                    with followed.lock:
                        folder.tick()
        finally:
            with self.lock:
                followed.users -= 1
                if not followed.users and (folder := self.followed.pop(order.folder).folder):
                    folder.files.objects.sync()
                    folder.files.close()

    def _serve(self, link: socket.socket, followed: Followed, order: wire.Orders) -> None:
        waiting = select.poll()
        waiting.register(link, select.POLLIN)
        while True:
            with followed.lock:
                if not (followed.folder or isinstance(order, wire.Follow)):
                    return  # it was given up during a pause, and the caller will follow it anew
                answer = self._answer(order, followed, link)
            wire.send(link, answer)
            idle = 0.0
            while True:
                folder = followed.folder
                orphans = folder and any(s.owner is None for s in list(folder.spans.values()))
                seconds = BUSY_TICK_SECONDS if orphans else TICK_SECONDS
                if folder and not folder.spans:
                    with followed.lock:
                        folder.files.objects.sync()
                if waiting.poll(seconds * 1000):
                    break
                idle += seconds
                with followed.lock:
                    if folder is not followed.folder:
                        return
                    if folder:
                        folder.tick()
                if not self.store.exists() or (folder and idle > folder.patience()):
                    return
            order = wire.receive(link, _orders)

    def _answer(self, order: wire.Orders, followed: Followed, link: socket.socket) -> Answer:
        try:
            if isinstance(order, wire.Follow) and order.seed:
                self._begin_following(order, order.seed, followed, link)
            if not followed.folder:
                return Answer(refusal="it is not followed")
            followed.folder.files.room = order.room
            return _perform(order, followed.folder, link)
        except Unrecorded:
            return Answer(refusal="its beginning was not recorded")
        except Exception as error:  # whatever a command left in the folder
            return Answer(refusal=ascii(error))

    def _begin_following(
        self, order: wire.Follow, seed: wire.Seed, followed: Followed, link: socket.socket
    ) -> None:
        clean = cache(lambda: wire.receive(link, _clean))
        try:
            if not followed.folder:
                root, place = os.fsdecode(order.folder), Path(os.fsdecode(order.place))
                folder = Folder(root, self.store, place, seed, self.umask)
                folder.files.room = order.room
                with ExitStack() as on_failure:
                    on_failure.callback(folder.files.close)
                    folder.first_look(clean)
                    on_failure.pop_all()
                followed.folder = folder
        finally:
            clean()  # the caller sends it whatever happens here


def _perform(order: wire.Orders, folder: Folder, owner: object) -> Answer:
    match order:
        case wire.Begin():
            folder.begin(order, owner)
        case wire.End():
            return Answer(folder.end(order.job))
        case wire.Abandon():
            folder.abandon(order.job)
        case wire.Collect():
            return Answer(folder.collect(order.agent))
        case wire.Snapshot():
            folder.snapshot(order.job)
        case wire.Claim():
            folder.claim(order.paths, owner, order.token)
        case wire.Follow() | wire.Pause():
            pass
        case _:
            assert_never(order)
    return Answer()


def main() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(OSError, ValueError):
        most = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MAX_DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    umask = os.umask(0o077)
    Keeper(Path(sys.argv[1]), umask).run(socket.socket(fileno=int(sys.argv[2])))
