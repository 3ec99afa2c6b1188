"""Linux namespaces: the launcher's own user namespace, and a network for each agent."""

import ctypes
import fcntl
import os
import socket
import struct

from tools.jobs.launcher import messages
from tools.jobs.launcher.children import fork, libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

CLONE_NEWNET = 0x4000_0000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_NO_NEW_PRIVS = 38
LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF, LANDLOCK_SCOPE_ABSTRACT_SOCKETS = 444, 446, 1


def gain_privilege(bwrap: str) -> None:
    """Joins a user namespace in which this process may make networks, unless it already may.

    bubblewrap makes it, since under Ubuntu's AppArmor rules no other program can.
    """
    try:
        if os.getuid() == 0:
            os.close(new_network())
            return
    except OSError:
        pass  # root in a container
    ours, theirs = socket.socketpair()
    streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), stream) for stream in (0, 1)]
    argv = [bwrap, "--unshare-user", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]
    pid = os.posix_spawn(bwrap, argv, {}, file_actions=streams)
    theirs.close()
    with ours:
        inside = ours.recv(32).strip()
        if inside:
            with open(f"/proc/{int(inside)}/ns/user") as namespace:
                join(namespace.fileno())
    os.waitpid(pid, 0)


def new_network() -> int:
    """An open namespace with only a loopback device. It lasts while it is open or in use."""

    def make() -> list[int]:
        _check(libc.unshare(CLONE_NEWNET))
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        return [os.open("/proc/self/ns/net", os.O_RDONLY)]

    return opened_by_child(make)[0]


def join(namespace: int) -> None:
    _check(libc.setns(namespace, 0))


def opened_by_child(open_files: "Callable[[], list[int]]", keep: "Sequence[int]" = ()) -> list[int]:
    """A process cannot return to the host's network, but a socket stays in the one that made it."""
    ours, theirs = socket.socketpair()

    def work() -> None:
        try:
            messages.send(theirs, None, open_files())
        except OSError as error:
            messages.send(theirs, error.strerror or str(error))

    with ours:
        with theirs:
            pid = fork(work, [theirs.fileno(), *keep])
        problem, files = messages.receive(ours)
    os.waitpid(pid, 0)
    if problem:
        raise OSError(problem)
    return files


def hide_abstract_sockets() -> None:
    """They come with the host's network, and X11's is among them."""
    scope = (ctypes.c_uint64 * 3)(0, 0, LANDLOCK_SCOPE_ABSTRACT_SOCKETS)
    rules = libc.syscall(LANDLOCK_CREATE_RULESET, scope, ctypes.sizeof(scope), 0)
    if rules >= 0:
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        libc.syscall(LANDLOCK_RESTRICT_SELF, rules, 0)


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
