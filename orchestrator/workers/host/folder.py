"""A worker's own folder: one worker at a time, and no command that outlives it."""

import fcntl
import os
import signal
import socket
from hashlib import sha256

from events.home.paths import Home
from orchestrator.errors import BadInput
from tools.jobs import job


def name_of(home: Home) -> str:
    """The same at each start, so that its colleagues find it again."""
    return f"{socket.gethostname()}-{sha256(bytes(home.folder)).hexdigest()[:6]}"


def claim(home: Home) -> None:
    """Holds the folder until the process ends. Call it before any thread starts."""
    mark = home.folder / "worker.lock"
    if home.folder.is_file():
        raise BadInput(f"{home.folder} is a file. Give the worker a folder of its own.")
    if home.folder.is_dir() and not mark.exists() and any(home.folder.iterdir()):
        raise BadInput(f"{home.folder} holds other files. Give the worker a folder of its own.")
    home.create()
    held = os.open(mark, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInput(f"Another worker uses {home.folder}. Give each its own.") from None
    # The last worker's guard holds this until it has ended that worker's commands.
    guarding = os.open(home.folder / "guard.lock", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(guarding, fcntl.LOCK_EX)
    job.sweep(str(home.folder), set())
    lifeline, alive = os.pipe()
    if not os.fork():
        for descriptor in (held, alive):
            os.close(descriptor)
        _guard(home, lifeline)
    os.close(lifeline)


def _guard(home: Home, lifeline: int) -> None:
    """Commands are made to outlive a daemon. A worker's would only run on beside their repeats."""
    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it to all
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        os.read(lifeline, 1)
        job.sweep(str(home.folder), set())
    finally:
        os._exit(0)
