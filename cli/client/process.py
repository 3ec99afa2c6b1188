"""The daemon as a process. Clients start it one at a time, so many at once start only one."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from cli.client.transport import LOST, Absent, call
from cli.errors import Failure
from events.home.paths import ANOTHER_RUNS, Home
from events.version import build, is_newer
from projections.wire.api import DaemonStatus

COMMAND = [sys.executable, "-P", "-m", "orchestrator.daemon"]
PATIENCE_SECONDS = 120
POLL_SECONDS = 0.01
SOCKET_SECONDS = 2
PASSED = ("PATH", "HOME", "LANG", "LANGUAGE", "TZ", "TMPDIR")
PASSED_PREFIXES = ("LC_", "OTEL_", "SSL_")


def environment(home: Home) -> dict[str, str]:
    """The daemon outlives this shell and serves others, so it gets none of its keys."""
    passed = {n: v for n, v in os.environ.items() if n in PASSED or n.startswith(PASSED_PREFIXES)}
    return passed | {"ORQ_HOME": str(home.folder)}


def status(home: Home) -> DaemonStatus:
    _recover_socket(home)
    try:
        return msgspec.json.decode(call(home, "GET", "/status"), type=DaemonStatus)
    except (Absent, *LOST):
        return DaemonStatus(running=False)


def stopped_on_purpose(home: Home) -> bool:
    return home.stopped.exists()


def start(home: Home, unless_stopped: bool = False) -> DaemonStatus:
    """Returns once a daemon of this build, or a newer one, is ready."""
    if unless_stopped and not home.folder.is_dir():
        raise Failure(f"The daemon is gone, and so is {home.folder}.")
    with _turn_to_replace(home, only_older=True):
        if unless_stopped and stopped_on_purpose(home):
            return DaemonStatus(running=False)
        found = status(home)
        if found.running and not is_newer(build(), found.build):
            return found
        if found.running:
            _shut_down(home, "/shutdown")
        return _launch(home)


def restart(home: Home, *, now: bool = False) -> DaemonStatus:
    with _turn(home) if now else _turn_to_replace(home):
        _shut_down(home, "/shutdown")
        return _launch(home)


@contextmanager
def paused(home: Home) -> Iterator[None]:
    """No daemon runs meanwhile, and no client starts one. Running commands go on."""
    with _turn_to_replace(home):
        ran = _shut_down(home, "/shutdown")
        try:
            yield
        finally:
            if ran:
                _launch(home)


@contextmanager
def exclusive(home: Home) -> Iterator[None]:
    """As `paused`, and not even a service manager can start a daemon."""
    with paused(home), open(home.lock, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("A service restarted the daemon. Stop that service, and retry.") from None
        yield


def stop(home: Home) -> bool:
    """Ends the daemon and its running commands. False if there was none."""
    if not home.folder.is_dir():
        return False
    with _turn(home):
        return _shut_down(home, "/shutdown?end_commands=1")


@contextmanager
def _turn(home: Home) -> Iterator[None]:
    home.create()
    with open(home.folder / "start.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _turn_to_replace(home: Home, *, only_older: bool = False) -> Iterator[None]:
    """A turn at a moment when no outside program is at work. Others go on during the wait."""
    announced = False
    while True:
        with _turn(home):
            found, began = status(home), time.monotonic()
            if not found.running or (only_older and not is_newer(build(), found.build)):
                yield
                return
            from cli.client import programs

            if not (names := programs.at_work(home)):
                yield
                return
        if not announced:
            programs.announce(names)
            announced = True
        programs.pause(began)


def _holder(home: Home) -> str | None:
    """The pid of the daemon that holds the lock, whether or not it answers."""
    with suppress(FileNotFoundError), open(home.lock) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return lock.read().strip()
    return None


def _recover_socket(home: Home) -> None:
    """A daemon whose socket was deleted makes it again on a signal that others ignore."""
    deadline = time.monotonic() + SOCKET_SECONDS
    while not home.socket.exists() and time.monotonic() < deadline:
        holder = _holder(home)
        if not (holder and holder.isdigit()):
            return
        with suppress(OSError):
            os.kill(int(holder), signal.SIGURG)
        time.sleep(POLL_SECONDS)


def _patiently(goal: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(POLL_SECONDS)
    raise Failure(f"The daemon did not {goal} in {PATIENCE_SECONDS} s. See `orq daemon logs`.")


def _shut_down(home: Home, target: str) -> bool:
    told = None
    for _ in _patiently("stop"):
        holder = _holder(home)
        if holder is None or told not in (None, holder):  # a service manager may start the next
            break
        if told is None:
            _recover_socket(home)
            with suppress(Absent, *LOST):  # it is still starting, or already leaving
                call(home, "POST", target)
                told = holder
    return told is not None


def _launch(home: Home) -> DaemonStatus:
    import subprocess

    child = None
    with open(home.daemon_log, "a+b") as log:
        log_start = log.tell()
        for _ in _patiently("start"):
            if (found := status(home)).running:
                break
            if child and child.poll() is None:
                continue
            if child and child.returncode != ANOTHER_RUNS:
                log.seek(log_start)
                raise Failure(_last_words(log.read().decode(errors="replace"), child.returncode))
            if _holder(home) is None:
                child = subprocess.Popen(
                    COMMAND,
                    cwd="/",
                    env=environment(home),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
    return found


def _last_words(output: str, code: int) -> str:
    lines = output.strip().splitlines() or [f"exit status {code}"]
    for line in reversed(lines):
        if line.startswith("orq: "):
            return line.removeprefix("orq: ")
    return f"The daemon could not start ({lines[-1]}). See `orq daemon logs`."
