"""Starting processes, and finding and ending all that they began."""

import ctypes
import os
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

KILL_SECONDS = 2
PR_SET_CHILD_SUBREAPER = 36
DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

libc = ctypes.CDLL(None, use_errno=True)
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def fork(work: "Callable[[], object]", keep: "Sequence[int]") -> int:
    """Does `work` in a child process, whose only open files are `keep` and the standard three."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for file in map(int, os.listdir("/dev/fd")):
            if file > 2 and file not in keep:
                os.closerange(file, file + 1)
        work()
        status = 0
    finally:
        os._exit(status)


def wake_on_exits() -> int:
    """A pipe that becomes readable when a child ends."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return woken


def reap() -> dict[int, int]:
    """The children that have ended, each with its status as a shell gives it."""
    statuses = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            statuses[ended[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        pass
    return statuses


def adopt_orphans() -> None:
    """Orphans come to this process, so that it can end them."""
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(root: int | None = None) -> list[int]:
    """The living ones, parents first. Without /proc none are found."""
    by_parent = None if _LISTS_CHILDREN else _by_parent()
    found = [root or os.getpid()]
    for pid in found:
        found += _children(pid) if by_parent is None else by_parent.pop(pid, ())
    return [pid for pid in found[1:] if _status(pid)[0] != b"Z"]


def name_of(pid: int) -> str:
    return _read(f"/proc/{pid}/comm").decode(errors="replace").strip()


def send(number: int, pids: list[int]) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def end_descendants(child: int) -> None:
    send(signal.SIGKILL, [-child])
    deadline = time.monotonic() + KILL_SECONDS
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                send(signal.SIGKILL, descendants())
                time.sleep(0.002)
    except ChildProcessError:
        return


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [
        int(child) for t in threads for child in _read(f"/proc/{pid}/task/{t}/children").split()
    ]


def _by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        children.setdefault(int(_status(int(name))[1]), []).append(int(name))
    return children


def _status(pid: int) -> list[bytes]:
    """Its state and its parent. One that has gone counts as ended."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:2] or [b"Z", b"0"]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
