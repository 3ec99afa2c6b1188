"""A job is one command's folder. Its wrapper outlives the daemon, which only reads what is there.

No process id is kept. The wrapper holds two named pipes open: `alive`, whose end of file says that
it is gone, and `stop`, on which it is told to end the command.
"""

import asyncio
import marshal
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from tools.tool import ToolError

END_SECONDS = 10  # how long a stop or a sweep waits for a wrapper
UNUSED_TMP_SECONDS = 7 * 86_400

_WRAPPER = str(Path(__file__).with_name("wrapper.py"))


class Order(Struct):
    """What the wrapper is told. It holds the environment, so it never touches the disk."""

    argv: list[str]
    folder: str
    seconds: float
    writes: bool
    env: dict[str, str] = {}
    options: list[str] = []  # bubblewrap's
    shares_network: bool = False
    watched: dict[str, str] = {}  # path: the link that it is, or "" if it must not appear


class Result(Struct):
    ending: str  # exited, timeout, interrupted, stopped (with the daemon), unready or unknown
    exit: int
    head: bytes
    tail: bytes
    size: int  # bytes printed
    set_aside: list[str]


class Job:
    """Methods that are not coroutines may block."""

    def __init__(self, home: str, name: str) -> None:
        if name in ("", ".", "..") or "/" in name:
            raise ValueError(f"{name!r} cannot name a job")
        self.folder = Path(home, "jobs", name)

    @property
    def started(self) -> bool:
        return (self.folder / "started").exists()

    def create(self) -> None:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        for pipe in ("alive", "stop"):
            with suppress(FileExistsError):
                os.mkfifo(self.folder / pipe, 0o600)

    def start(self, order: Order, before: str) -> None:
        """Returns once the wrapper is detached. Of several wrappers, one runs the command."""
        (self.folder / "before").write_text(before)
        with self._pipe("stop", os.O_RDWR) as stop, self._pipe("alive", os.O_RDWR) as alive:
            python = os.path.realpath(sys.executable)
            launch = subprocess.run(
                [python, "-I", "-S", "-X", "utf8", _WRAPPER, self.folder, str(stop), str(alive)],
                input=marshal.dumps(asdict(order)),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=(stop, alive),
                start_new_session=True,
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
            )
        if launch.returncode:
            cause = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(f"The command was not run: {cause}")

    def end(self, reason: str) -> None:
        with suppress(OSError), self._pipe("stop", os.O_WRONLY) as stop:
            os.write(stop, f"{reason} ".encode())

    async def wait(self, stop: asyncio.Event) -> None:
        """Returns when no wrapper is alive. Cancelling it leaves the command running."""
        with self._while_alive() as alive:
            if alive is None:
                return
            loop, gone = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(alive, gone.set)
            stopper = asyncio.create_task(self._end_on(stop))
            try:
                await gone.wait()
            finally:
                stopper.cancel()
                loop.remove_reader(alive)

    def join(self) -> None:
        with self._while_alive() as alive:
            if alive is not None:
                poll = select.poll()
                poll.register(alive)
                poll.poll(END_SECONDS * 1000)

    def read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return b""

    def result(self) -> Result | None:
        """What the wrapper left, or nothing if the command never started."""
        if not self.started:
            return None
        head, tail = self.read("head"), self.read("tail")
        status, *moved = os.fsdecode(self.read("status")).split("\n")
        ending, code, size = status.split() or ("unknown", "0", str(len(head) + len(tail)))
        return Result(ending, int(code), head, tail, int(size), moved)

    def clear_if_unready(self) -> bool:
        """A command whose sandbox could not be set up never ran, so it may be started again."""
        if unready := self.read("status").startswith(b"unready "):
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
            held = None
            try:
                alive = stack.enter_context(self._pipe("alive", os.O_RDONLY))
                os.read(alive, 1)
            except BlockingIOError:
                held = alive
            except (FileNotFoundError, NotADirectoryError):
                pass
            yield held


async def end_all(home: str) -> None:
    """Ends every running command. Each one's observation will say that the daemon's stop did it."""
    await asyncio.to_thread(_end, home, set())


def forget(home: str, job: str) -> None:
    """Blocking. Only once the result is in the log: without its folder a job could run again."""
    shutil.rmtree(Job(home, job).folder, ignore_errors=True)


def sweep(home: str, keep: set[str]) -> None:
    """Blocking. Ends and removes every job but those named."""
    for job in _end(home, keep):
        forget(home, job.folder.name)


def tmp_of(home: str, agent: str) -> str:
    """Blocking. An agent's /tmp. Making a new one removes those that have long been unused."""
    folder = Path(home, "tmp", agent.replace("/", "_"))
    if not folder.exists():
        for other in folder.parent.glob("*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - UNUSED_TMP_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
        folder.mkdir(0o700, parents=True, exist_ok=True)
    os.utime(folder)
    return str(folder)


def _end(home: str, keep: set[str]) -> list[Job]:
    jobs = [Job(home, path.name) for path in Path(home).glob("jobs/*") if path.name not in keep]
    for job in jobs:
        job.end("stopped")
    for job in jobs:
        job.join()
    return jobs
