"""An agent's own network, and the processes that join it to the host's where the user said so."""

import os
import signal
import socket

from tools.jobs.launcher import children, messages, namespaces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROXY_PORT = 61_080  # above the ports that the kernel hands out
BRIDGE_PORT = PROXY_PORT + 1
MAX_BRIDGED_PORTS = 100


class Network:
    def __init__(self) -> None:
        self.namespace = namespaces.new_network()
        # Its helpers read this pipe, and so end when it is closed or the launcher is killed.
        self._lifeline, self._held = os.pipe()
        self._openings: dict[str, Any] | None = None
        self._gateway: int | None = None
        self._forwarded: dict[int, int] = {}
        self._bridges: dict[int, int] = {}  # by the wrapper that each lasts for

    def close(self) -> None:
        messages.close([self.namespace, self._lifeline, self._held])

    def ended(self, pid: int) -> None:
        if pid == self._gateway:
            self._gateway = self._openings = None
        self._bridges = {wrapper: own for wrapper, own in self._bridges.items() if own != pid}
        if bridge := self._bridges.pop(pid, None):
            _end(bridge)

    def open(self, openings: "dict[str, Any]") -> None:
        """From now on, commands reach these `hosts` and `ports` of the host, and nothing else."""
        if openings == self._openings:
            return
        if self._gateway:
            _end(self._gateway)
        self._gateway = self._openings = None
        ports = list(openings["ports"])
        if openings["hosts"]:
            ports.append(PROXY_PORT)
        if ports:
            listeners = namespaces.opened_by_child(lambda: self._listen(ports), [self.namespace])
            self._gateway = children.fork(
                lambda: self._let_out(listeners, openings), [*listeners, self._lifeline]
            )
            messages.close(listeners)
        self._openings = openings

    def bridge(self, wrapper: int, ports: list[int]) -> None:
        """Until the wrapper ends, opens any host, and each of the host's ports that is free."""

        def listen() -> list[int]:
            from tools.jobs.launcher import relay

            namespaces.join(self.namespace)
            listeners = []
            for port in (BRIDGE_PORT, *ports[:MAX_BRIDGED_PORTS]):
                try:
                    listeners += [listener.detach() for listener in relay.listen_locally(port)]
                except OSError:
                    continue  # the agent's own server has it
            return listeners

        listeners = namespaces.opened_by_child(listen, [self.namespace])
        self._bridges[wrapper] = children.fork(
            lambda: self._let_out(listeners, {}), [*listeners, self._lifeline]
        )
        messages.close(listeners)

    def forward(self, port: int) -> int:
        """The port of the host's loopback that leads to `port` here: the same one, if free."""
        if port not in self._forwarded:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            with listener:
                keep = [listener.fileno(), self.namespace, self._lifeline]
                children.fork(lambda: self._let_in(listener, port), keep)
                self._forwarded[port] = listener.getsockname()[1]
        return self._forwarded[port]

    def _listen(self, ports: list[int]) -> list[int]:
        from tools.jobs.launcher import relay

        namespaces.join(self.namespace)
        listeners = []
        for port in ports:
            try:
                listeners += [listener.detach() for listener in relay.listen_locally(port)]
            except OSError:
                cause = f"the `ports` setting opens {port}, where a background command listens"
                raise OSError(cause) from None
        return listeners

    def _let_out(self, listeners: list[int], openings: "dict[str, Any]") -> None:
        from tools.jobs.launcher import proxy, relay

        for listener in (socket.socket(fileno=file) for file in listeners):
            port = listener.getsockname()[1]
            if port == PROXY_PORT and openings:
                relay.accept(listener, proxy.handler(openings["hosts"], openings["refusals"]))
            elif port == BRIDGE_PORT and not openings:
                relay.accept(listener, proxy.handler(None))
            else:
                relay.accept(listener, relay.to_localhost(port))
        os.read(self._lifeline, 1)

    def _let_in(self, listener: socket.socket, port: int) -> None:
        from tools.jobs.launcher import relay

        namespaces.join(self.namespace)
        relay.accept(listener, relay.to_localhost(port))
        os.read(self._lifeline, 1)


def _end(helper: int) -> None:
    try:
        os.kill(helper, signal.SIGKILL)
        os.waitpid(helper, 0)
    except OSError:
        pass  # it ended by itself, and has just been reaped
