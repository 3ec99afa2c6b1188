"""The launcher: it holds each agent's network, and forks a wrapper for each command.

One serves every agent of a state folder, so a further agent costs a fork and not a Python. After
each command it prepares a spare: a wrapper whose sandbox is up, for the next one with the same
mounts. It ends when no command runs, once it has long been idle or its daemon has gone.
"""

import gc
import os
import select
import socket
import stat
import sys
import time

from tools.jobs.launcher import children, messages, namespaces, wrapper
from tools.jobs.launcher.network import Network
from tools.jobs.launcher.overlays import Overlays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

IDLE_SECONDS = 120  # a model may think this long between two commands
MAX_SPARES = 16
MAX_SPARE_FOLDERS = 150  # each is held open, below the descriptors that `shell` gives bash
REQUEST_SECONDS = 10


class Wrapper:
    def __init__(self, agent: str, place: "dict[str, Any]", network: Network | None) -> None:
        self.agent, self.place, self.since = agent, place, time.monotonic()
        self.mounted = _identities(place)
        self.link, theirs = socket.socketpair()
        self.link.settimeout(REQUEST_SECONDS)
        namespace = network.namespace if network else None

        def work() -> None:
            folders = [path for path, found in self.mounted.items() if found and not found[2]]
            for folder in folders[:MAX_SPARE_FOLDERS]:
                _hold_open(folder)
            wrapper.serve(theirs, place, namespace)

        with theirs:
            self.pid = children.fork(work, [theirs.fileno(), namespace or 0])

    def fits(self, place: "dict[str, Any]") -> bool:
        """A file that is replaced takes with it the mount that hid or froze it."""
        return place == self.place and _identities(place) == self.mounted


class Launcher:
    def __init__(self, listener: socket.socket) -> None:
        self.listener, self.used = listener, time.monotonic()
        self.daemon: int | None = None  # a pipe that ends when the last daemon to call does
        self.networks: dict[str, Network] = {}
        self.spares: dict[tuple[str, bool], Wrapper] = {}  # by agent, and whether it may write
        self.running: dict[int, str] = {}  # wrapper: its agent
        self.overlays = Overlays()
        self.woken = children.wake_on_exits()

    def serve(self) -> None:
        while True:
            watched = [self.listener.fileno(), self.woken]
            if self.daemon is not None:
                watched.append(self.daemon)
            ready = select.select(watched, [], [], IDLE_SECONDS / 4)[0]
            if self.daemon is not None and self.daemon in ready:
                os.close(self.daemon)
                self.daemon, self.used = None, -IDLE_SECONDS
            if self.woken in ready:
                os.read(self.woken, 4096)
            self._tidy()
            if self.listener.fileno() in ready:
                self._answer()
            elif not self.running and _is_old(self.used):
                return

    def _answer(self) -> None:
        link, files = self.listener.accept()[0], list[int]()
        link.settimeout(REQUEST_SECONDS)
        self.used = time.monotonic()
        try:
            request, files = messages.receive(link)
            if "forward" in request:
                network = self.networks.get(request["agent"])
                messages.send(link, {"port": network and network.forward(request["forward"])})
            else:
                self._run(link, request, files)
        except OSError as error:
            try:  # noqa: SIM105  (contextlib is slow to import)
                messages.send(link, {"problem": str(error)})
            except OSError:
                pass
        finally:
            link.close()
            messages.close(files)

    def _run(self, link: socket.socket, request: "dict[str, Any]", files: list[int]) -> None:
        agent, place, order = request["agent"], request["place"], request["order"]
        if self.daemon is not None:
            os.close(self.daemon)
        self.daemon = files.pop()
        network = self._network(agent, request["openings"])
        if network:
            place["options"] = [word for word in place["options"] if word != "--unshare-net"]
        for point, lower in self.overlays.mount(place["overlays"]).items():
            at = place["options"].index(point)
            place["options"][at - 1 : at + 1] = ["--ro-bind", lower]
        key = (agent, order["writes"])
        chosen = self.spares.pop(key, None)
        if chosen and not chosen.fits(place):
            chosen.link.close()
            chosen = None
        chosen = chosen or Wrapper(agent, place, network)
        if network and order["bridged"] is not None:
            network.bridge(chosen.pid, order["bridged"])
        with chosen.link:
            messages.send(chosen.link, (request["job"], order), files)
        self.running[chosen.pid] = agent
        while files:
            os.close(files.pop())
        messages.send(link, {"own_network": network is not None})
        if request["spare"] and len(chosen.mounted) <= MAX_SPARE_FOLDERS:
            self.spares[key] = Wrapper(agent, place, network)

    def _network(self, agent: str, openings: "dict[str, Any] | None") -> Network | None:
        """None if the command is on the host's, or this machine lets only bubblewrap make one."""
        if openings is None:
            return None
        if agent not in self.networks:
            try:
                self.networks[agent] = Network()
            except OSError:
                return None
        self.networks[agent].open(openings)
        return self.networks[agent]

    def _tidy(self) -> None:
        ended = children.reap()
        for pid in ended:
            self.running.pop(pid, None)
            for network in self.networks.values():
                network.ended(pid)
        for key, spare in list(self.spares.items()):
            unwanted = self.daemon is None or len(self.spares) > MAX_SPARES
            if unwanted or spare.pid in ended or _is_old(spare.since):
                self.spares.pop(key).link.close()
        in_use = {*self.running.values(), *(agent for agent, _ in self.spares)}
        for agent in self.networks.keys() - in_use:
            self.networks.pop(agent).close()


def _is_old(since: float) -> bool:
    return time.monotonic() - since > IDLE_SECONDS


def _identities(place: "dict[str, Any]") -> dict[str, tuple[int, int, int] | None]:
    """For each path in the options: its device, its inode, and unless a folder its last change."""
    found: dict[str, tuple[int, int, int] | None] = {}
    for word in place["options"]:
        if word.startswith("/") and word not in found:
            try:
                status = os.stat(word)
            except OSError:
                found[word] = None
                continue
            changed = 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
            found[word] = status.st_dev, status.st_ino, changed
    return found


def _hold_open(folder: str) -> None:
    """So that no new folder at its path can get its inode's number, and pass for it."""
    try:  # noqa: SIM105
        os.open(folder, os.O_PATH)
    except OSError:
        pass


def main() -> None:
    """Takes a listening socket, bubblewrap's path if it confines commands, and a name for `ps`."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    listener.set_inheritable(False)
    if os.fork():
        os._exit(0)
    os.dup2(1, 2)  # the daemon reads errors until here
    if bwrap := sys.argv[2]:
        try:  # noqa: SIM105
            namespaces.gain_privilege(bwrap)
        except OSError:
            pass  # each command gets a network of its own, and is told so where it matters
    gc.freeze()  # a collection in a wrapper would copy every page that it shares
    Launcher(listener).serve()
    os._exit(0)
