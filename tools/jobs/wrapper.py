"""Runs one command, detached from the daemon: at most once, within its limit, leaving no process.

Started as `python -I -S wrapper.py FOLDER STOP_FD ALIVE_FD` with its order on stdin, it uses
only the standard library, and little of it. It writes in FOLDER:

    started   the claim, on disk before the command starts
    head      the start of the output, as it comes
    tail      the end of the output
    status    `ENDING EXIT BYTES`, then a line for each thing set aside; written last
"""

import ctypes
import errno
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` imports `enum`, a third of this program's start

KEPT_BYTES = 131_072  # of each end of the output
GRACE_SECONDS = 0.5  # between TERM and KILL: enough for git to remove its locks
MAX_NEW_CONFIG_BYTES = 4096
INERT_GIT_SETTINGS = (
    *(b"[core]", b"repositoryformatversion", b"filemode", b"bare", b"logallrefupdates"),
    *(b"ignorecase", b"symlinks", b"[user]", b"name", b"email"),
)
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38
LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF, LANDLOCK_SCOPE_ABSTRACT_SOCKETS = 444, 446, 1


class Output:
    """Keeps both ends of a pipe's bytes, and counts the rest."""

    def __init__(self, pipe: int) -> None:
        self.pipe, self.open, self.size, self.tail = pipe, True, 0, b""
        self.head = create("head")

    def read(self) -> None:
        chunk = os.read(self.pipe, KEPT_BYTES)
        self.open = bool(chunk)
        room = max(0, KEPT_BYTES - self.size)
        self.size += len(chunk)
        self.tail = (self.tail + chunk[room:])[-KEPT_BYTES:]
        if room:
            try:  # noqa: SIM105  (contextlib is slow to import)
                os.write(self.head, chunk[:room])
            except OSError:
                pass  # a full disk must not end the watch over the command

    def wait(self, seconds: float, *others: int) -> list[int]:
        """Reads a chunk if one comes in time. Gives the descriptors that were ready."""
        ready = select.select([*others, *[self.pipe] * self.open], [], [], max(0, seconds))[0]
        if self.pipe in ready:
            self.read()
        return ready


def create(name: str) -> int:
    return os.open(f"{sys.argv[1]}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def claim(durably: bool) -> None:
    """Raises if another wrapper has the job. Not even a reboot may let a change run twice."""
    os.close(create("started"))
    for folder in (sys.argv[1], os.path.dirname(sys.argv[1])) * durably:
        os.fsync(descriptor := os.open(folder, os.O_RDONLY))
        os.close(descriptor)


def prepare_process(shares_network: bool) -> None:
    """Orphans come to this process, so that it can end them."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if shares_network:  # abstract sockets, such as X11's, come with the host's network
        scope = (ctypes.c_uint64 * 3)(0, 0, LANDLOCK_SCOPE_ABSTRACT_SOCKETS)
        if (rules := libc.syscall(LANDLOCK_CREATE_RULESET, scope, ctypes.sizeof(scope), 0)) >= 0:
            libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            libc.syscall(LANDLOCK_RESTRICT_SELF, rules, 0)


def memory_file() -> int:
    """Portable builds of Python, such as conda's, lack `os.memfd_create` and spawn's `setsid`."""
    return int(ctypes.CDLL(None).memfd_create(b"orq", 0))


def spawn(argv: list[str], env: dict[str, str], options: list[str], output: int) -> int:
    if options:  # through memory, since they hold the environment and `ps` shows arguments
        memory = memory_file()
        os.pwrite(memory, os.fsencode("\0".join(options) + "\0"), 0)
        argv = [argv[0], "--args", str(memory), *argv[1:]]
    streams = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
    defaults = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
    return os.posix_spawn(argv[0], argv, env, file_actions=streams, setpgroup=0, setsigdef=defaults)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            children.setdefault(int(parent), []).append(int(name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, ())
    return found[1:]


def send(number: int, pids: list[int]) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def ask_to_end(child: int, output: Output, sandboxed: bool) -> None:
    if sandboxed:  # bwrap would end at once, and take the others with it before they tidy up
        send(signal.SIGSTOP, [child])
        send(signal.SIGTERM, [pid for pid in descendants() if pid != child])
    else:
        send(signal.SIGTERM, descendants() or [-child])
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline and len(descendants()) > sandboxed:
        output.wait(0.02)


def end_descendants(child: int) -> None:
    send(signal.SIGKILL, [-child])
    deadline = time.monotonic() + 4 * GRACE_SECONDS
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                send(signal.SIGKILL, descendants())
                time.sleep(0.001)
    except ChildProcessError:
        return


def watch(child: int, output: Output, seconds: float, stop: int, woken: int) -> tuple[str, int]:
    """How the command ended, or why it must."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        ready = output.wait(left, stop, woken)
        if woken in ready:
            os.read(woken, 4096)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return "exited", code if code >= 0 else 128 - code
        if stop in ready:
            return os.read(stop, 64).split()[0].decode(), 0
    return "timeout", 0


def is_inert(path: str) -> bool:
    """Whether it is only what a plain `git init` makes."""
    name = os.path.basename(path)
    if os.path.islink(path):
        return False
    if os.path.isdir(path):
        return name == ".git" or all(entry.endswith(".sample") for entry in os.listdir(path))
    if name != "config" or not os.path.isfile(path) or os.stat(path).st_size > MAX_NEW_CONFIG_BYTES:
        return False
    with open(path, "rb") as file:
        return all(line.split(b"=")[0].strip() in INERT_GIT_SETTINGS for line in file)


def set_aside(watched: dict[str, str]) -> list[str]:
    """No mount can guard a link, or a file that is yet to be. What appeared there is renamed."""
    moved = []
    for path, link in watched.items():
        if not os.path.lexists(path):
            continue
        try:
            kept = os.readlink(path) == link if os.path.islink(path) else is_inert(path)
        except OSError:
            kept = False
        if not kept:
            os.chmod(folder := os.path.dirname(path), os.stat(folder).st_mode | 0o700)
            os.rename(path, aside := f"{path}.untrusted-{os.urandom(3).hex()}")
            moved.append(aside)
    return moved


def report(tail: bytes, status: bytes, stop: int, patient: bool) -> None:
    """A full disk must not cost the outcome, so this waits for room until it is told to end."""
    while True:
        try:
            for name, data in (("tail", tail), ("status.new", status)):
                with open(f"{sys.argv[1]}/{name}", "wb") as file:
                    file.write(data)
            return os.rename(f"{sys.argv[1]}/status.new", f"{sys.argv[1]}/status")
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            if not (full and patient) or select.select([stop], [], [], GRACE_SECONDS)[0]:
                raise


def main() -> None:
    order = marshal.loads(sys.stdin.buffer.read())
    os.chdir(order["folder"])
    stop = int(sys.argv[2])
    for descriptor in sys.argv[2:]:
        os.set_inheritable(int(descriptor), False)
    if os.fork():
        return
    for stream in (0, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    prepare_process(order["shares_network"])
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    claim(order["writes"])
    pipe, written = os.pipe()
    output = Output(pipe)
    if options := order["options"]:  # bwrap reads this byte last of all before the command
        os.pwrite(gate := memory_file(), b"1", 0)
        options += ["--block-fd", str(gate)]
    child = spawn(order["argv"], order["env"], options, written)
    os.close(written)
    ending, code = watch(child, output, order["seconds"], stop, woken)
    if ending != "exited":
        ask_to_end(child, output, bool(options))
    elif options and not os.lseek(gate, 0, os.SEEK_CUR):
        ending = "unready"
    end_descendants(child)
    deadline = time.monotonic() + GRACE_SECONDS
    while output.wait(0) and time.monotonic() < deadline:
        pass
    status = "\n".join([f"{ending} {code} {output.size}", *set_aside(order["watched"])])
    report(output.tail, os.fsencode(status), stop, patient=ending in ("exited", "timeout"))


if __name__ == "__main__":
    main()
    os._exit(0)
