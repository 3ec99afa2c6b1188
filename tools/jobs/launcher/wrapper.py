"""Runs one command: at most once, within its limit, leaving no process. It writes, for the job:

started   the claim, on disk before the command starts; it holds this process's id
head      the output as it comes, up to MAX_HEAD_BYTES
recent    past that, while it runs: the number of bytes printed, a newline, and the last of them
tail      past that, the end of the output
details   a dictionary, in `marshal`'s format
status    `ENDING EXIT BYTES`, then a line for each thing set aside; written last
"""

import errno
import fcntl
import marshal
import os
import select
import socket
import time

from tools.jobs.launcher import children, messages, namespaces
from tools.jobs.launcher.guard import set_aside
from tools.jobs.launcher.shell import GRACE_SECONDS, Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_HEAD_BYTES = 16_777_216
KEPT_BYTES = 131_072  # of the end of the output
TICK_SECONDS = 0.5


class Output:
    """Keeps the start and the end of what is printed, and counts the rest."""

    def __init__(self, job: str) -> None:
        self.job, self.size, self.tail = job, 0, b""
        self._head, self._room, self._published = _create(f"{job}/head"), MAX_HEAD_BYTES, 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        written = 0
        if self._room and chunk:
            try:  # noqa: SIM105  (contextlib is slow to import)
                written = os.write(self._head, chunk[: self._room])
            except OSError:
                pass  # a full disk must not end the watch over the command
            self._room = self._room - written if written == len(chunk) else 0
        self.tail = (self.tail + chunk[written:])[-KEPT_BYTES:]

    def publish(self) -> None:
        if self.tail and self.size > self._published:
            try:
                _replace(f"{self.job}/recent", b"%d\n%b" % (self.size, self.tail))
                self._published = self.size
            except OSError:
                pass


def serve(link: socket.socket, place: "dict[str, Any]", network: int | None) -> None:
    """Starts the shell that `place` describes, then runs the one order that comes on `link`."""
    children.adopt_orphans()
    if network is not None:
        namespaces.join(network)
        os.close(network)
    elif place["options"] and "--unshare-net" not in place["options"]:
        namespaces.hide_abstract_sockets()
    shell = Shell(place["argv"], place["env"], place["options"], place["folder"])
    try:
        (job, order), (stop, alive) = messages.receive(link)
        claim(job, durably=order["writes"])
        _run(shell, job, order, stop)
        os.close(alive)
    finally:
        children.end_descendants(shell.pid)


def claim(job: str, durably: bool) -> None:
    """Raises if another wrapper has the job. Not even a reboot may let a change run twice."""
    started = _create(f"{job}/started")
    if durably:
        _sync(job)
        _sync(os.path.dirname(job))
    try:  # noqa: SIM105
        os.write(started, b"%d" % os.getpid())
    except OSError:
        pass
    os.close(started)


def _sync(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.fcntl(descriptor, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
    except (AttributeError, OSError):  # only macOS has it, whose fsync stops at the drive's cache
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _run(shell: Shell, job: str, order: "dict[str, Any]", stop: int) -> None:
    output, moved = Output(job), list[str]()
    ending = _watch(shell, order, output, moved, stop)
    code = shell.exit if ending in ("exited", "unready") else 0
    left = list(map(children.name_of, shell.processes())) if ending == "exited" else []
    output.add(shell.end())
    moved += set_aside(order["watched"])
    files = {}
    if output.tail:
        files["tail"] = output.tail
    if left or shell.piped_exit:
        files["details"] = marshal.dumps({"left": left, "piped_exit": shell.piped_exit or None})
    files["status"] = os.fsencode("\n".join([f"{ending} {code} {output.size}", *moved]))
    _report(job, files, stop, patient=ending in ("exited", "timeout"))


def _watch(
    shell: Shell, order: "dict[str, Any]", output: Output, moved: list[str], stop: int
) -> str:
    """How the command ended, or why it must."""
    deadline, tick = time.monotonic() + order["seconds"], time.monotonic() + TICK_SECONDS
    begun = False
    while (now := time.monotonic()) < deadline:
        if now >= tick:
            tick = now + TICK_SECONDS
            output.publish()
            if order["background"]:  # the user's git may run long before it ends
                moved += set_aside(order["watched"])
        printed, ready = shell.wait(min(deadline, tick) - now, stop)
        if begun or not shell.ready:  # what the waiting shell says, the command's will say again
            output.add(printed)
        if shell.exit is not None:
            return "exited" if begun else "unready"
        if stop in ready:
            return os.read(stop, 64).split()[0].decode()
        if shell.ready and not begun:
            try:
                shell.run(order["line"], order["watch_pipes"])
            except BrokenPipeError:
                shell.exit = 1
                return "unready"
            begun = True
    return "timeout"


def _report(job: str, files: dict[str, bytes], stop: int, patient: bool) -> None:
    """A full disk must not cost the outcome, so this waits for room until it is told to end."""
    while True:
        try:
            for name, data in files.items():
                _replace(f"{job}/{name}", data)
            return
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            if not (full and patient) or select.select([stop], [], [], GRACE_SECONDS)[0]:
                raise


def _create(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def _replace(path: str, data: bytes) -> None:
    with open(f"{path}.new", "wb") as file:
        file.write(data)
    os.rename(f"{path}.new", path)
