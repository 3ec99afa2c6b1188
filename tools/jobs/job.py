"""A job is one command's folder. Its wrapper outlives the daemon, which only reads what is there.

The wrapper holds two named pipes open: `alive`, whose end of file says that it is gone, and `stop`,
on which it is told to end the command.
"""

import asyncio
import marshal
import os
import select
import shutil
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from events.home.files import use_folder
from tools.jobs import launch
from tools.jobs.launcher.wrapper import KEPT_BYTES
from tools.tool import ToolError

END_SECONDS = 10  # how long a stop or a sweep waits for a wrapper
UNUSED_TMP_SECONDS = 7 * 86_400
# macOS tells neither kqueue nor poll that a named pipe's last writer has gone: it must be asked.
LOOK_SECONDS = 0.25 if sys.platform == "linux" else 0.02


class Place(Struct):
    """Where a command runs. It holds the environment, so it never touches the disk."""

    argv: list[str]  # up to bash
    folder: str
    env: dict[str, str] = {}
    options: list[str] = []  # bubblewrap's
    overlays: dict[str, tuple[str, bool]] = {}  # see launcher.overlays


class Openings(Struct):
    """What an agent's own network reaches of the host's."""

    hosts: list[str]
    ports: list[int]
    refusals: str  # the file to which refused hosts are added


class Order(Struct, kw_only=True):
    """What the wrapper is told."""

    line: str
    seconds: float
    writes: bool
    background: bool = False
    watch_pipes: bool = False
    # While it runs, these ports of the user's and any host are open.
    bridged: list[int] | None = None
    watched: dict[str, str] = {}  # path: the link that it is, or "" if it must not appear


class Result(Struct):
    ending: str  # exited, timeout, unready, unknown, running, or the reason given to `end`
    exit: int
    head: bytes
    tail: bytes
    size: int  # bytes printed
    set_aside: list[str]
    left: list[str] = []  # the names of processes that it left behind, which were ended
    piped_exit: int | None = None  # the last failure that a pipe hid

    @property
    def unfinished(self) -> int:
        """The bytes of a last line that may yet go on."""
        last = self.tail or self.head
        return len(last) - last.rfind(b"\n") - 1 if self.ending == "running" else 0


class Job:
    """Methods that are not coroutines may block."""

    def __init__(self, home: str, name: str, background: bool = False) -> None:
        if name in ("", ".", "..") or "/" in name:
            raise ValueError(f"{name!r} cannot name a job")
        self.home = home
        self.folder = Path(home, "background" if background else "jobs", name)

    @property
    def started(self) -> bool:
        return (self.folder / "started").exists()

    @property
    def running(self) -> bool:
        with self._while_alive() as alive:
            return alive is not None

    def create(self) -> None:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        for pipe in ("alive", "stop"):
            with suppress(FileExistsError):
                os.mkfifo(self.folder / pipe, 0o600)

    def start(self, order: Order, place: Place, agent: str, openings: Openings | None) -> bool:
        """Returns once a wrapper has the order. Of several wrappers, one runs the command.

        With `openings` it is to join the agent's network. Returns whether it did.
        """
        own_files = str(self.folder)
        request = {
            "job": own_files,
            "agent": agent or self.folder.name,
            "order": asdict(order),
            "place": asdict(place),
            "openings": openings and asdict(openings),
            "spare": bool(agent and openings) and own_files not in "\0".join(place.options),
        }
        bwrap = place.argv[0] if place.options else ""
        with self._pipe("stop", os.O_RDWR) as stop, self._pipe("alive", os.O_RDWR) as alive:
            reply = launch.ask(self.home, bwrap, request, (stop, alive, launch.lifeline()))
        if problem := reply.get("problem"):
            raise ToolError(f"The command was not run: {problem}.")
        return bool(reply["own_network"])

    def end(self, reason: str) -> None:
        with suppress(OSError), self._pipe("stop", os.O_WRONLY) as stop:
            os.write(stop, f"{reason} ".encode())

    async def wait(
        self,
        stop: asyncio.Event | None = None,
        meanwhile: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Returns when no wrapper is alive. Cancelling it leaves the command running."""
        with self._while_alive() as alive:
            if alive is None:
                return
            loop, gone = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(alive, gone.set)
            stopper = stop and asyncio.create_task(self._end_on(stop))
            try:
                while not gone.is_set() and _has_writer(alive):
                    try:
                        async with asyncio.timeout(LOOK_SECONDS):
                            await gone.wait()
                    except TimeoutError:
                        if meanwhile:
                            await meanwhile()
            finally:
                if stopper:
                    stopper.cancel()
                loop.remove_reader(alive)

    def join(self) -> None:
        deadline = time.monotonic() + END_SECONDS
        with self._while_alive() as alive:
            while alive is not None and _has_writer(alive) and time.monotonic() < deadline:
                poll = select.poll()
                poll.register(alive)
                poll.poll(LOOK_SECONDS * 1000)

    def read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return b""

    def result(self, since: int = 0, most: int = KEPT_BYTES) -> Result | None:
        """How it stands, or nothing if it never started.

        Of the output from byte `since` on, it has up to `most` bytes of each end.
        """
        if not self.started:
            return None
        running = self.running
        status, *moved = os.fsdecode(self.read("status")).split("\n")
        if status:
            (ending, code, size), tail = status.split(), self.read("tail")
        else:
            ending, code = "running" if running else "unknown", "0"
            counted, _, tail = self.read("recent").partition(b"\n")
            size = counted.decode() or "0"
        head, tail, total = self._ends(tail, int(size), since, most)
        details: dict[str, Any] = marshal.loads(self.read("details") or marshal.dumps({}))
        return Result(ending, int(code), head, tail, total, moved, **details)

    def _ends(self, tail: bytes, size: int, since: int, most: int) -> tuple[bytes, bytes, int]:
        """Two ends that do not overlap, and the number of bytes from `since` to the last."""
        try:
            file = open(self.folder / "head", "rb")  # noqa: SIM115
        except FileNotFoundError:
            return b"", b"", 0
        with file:
            stored = os.fstat(file.fileno()).st_size
            size = max(size, stored)
            head = os.pread(file.fileno(), max(0, min(most, stored - since)), since)
            start = max(since + len(head), size - most)
            if start < stored and stored + len(tail) == size:
                tail = os.pread(file.fileno(), stored - start, start) + tail
        return head, tail[max(0, len(tail) - (size - start)) :], max(0, size - since)

    def clear_if_unready(self) -> bool:
        """A command whose sandbox could not be set up never ran, so it may be started again."""
        lost = self.folder.exists() and not self.started and not self.running
        if unready := lost or self.read("status").startswith(b"unready "):
            shutil.rmtree(self.folder)
        return unready

    async def _end_on(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self.end("interrupted")

    @contextmanager
    def _pipe(self, name: str, mode: int) -> Iterator[int]:
        descriptor = os.open(self.folder / name, mode | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def _while_alive(self) -> Iterator[int | None]:
        """A descriptor that becomes readable when the wrapper is gone, if there is a wrapper."""
        with ExitStack() as stack:
            try:
                alive = stack.enter_context(self._pipe("alive", os.O_RDONLY))
            except (FileNotFoundError, NotADirectoryError):
                alive = None
            yield alive if alive is not None and _has_writer(alive) else None


def _has_writer(pipe: int) -> bool:
    try:
        os.read(pipe, 1)
    except BlockingIOError:
        return True
    return False


async def end_all(home: str) -> None:
    """Ends every running command. Each one's observation will say that the daemon's stop did it."""
    await asyncio.to_thread(_end, [*jobs_in(home), *jobs_in(home, background=True)])


def forget(home: str, job: str) -> None:
    """Blocking. Only once the result is in the log: without its folder a job could run again."""
    shutil.rmtree(Job(home, job).folder, ignore_errors=True)


def sweep(home: str, keep: set[str]) -> None:
    """Blocking. Ends and removes every job but those named."""
    strays = [job for job in jobs_in(home) if job.folder.name not in keep]
    _end(strays)
    for job in strays:
        forget(home, job.folder.name)


def tmp_of(home: str, agent: str) -> str:
    """Blocking. An agent's /tmp."""
    folder = Path(home, "tmp", agent.replace("/", "_"))
    use_folder(folder, UNUSED_TMP_SECONDS)
    return str(folder)


def jobs_in(home: str, background: bool = False) -> list[Job]:
    """Blocking."""
    folder = Job(home, "any", background).folder.parent
    return [Job(home, path.name, background) for path in folder.glob("*")]


def _end(jobs: list[Job]) -> None:
    for job in jobs:
        job.end("stopped")
    for job in jobs:
        job.join()
