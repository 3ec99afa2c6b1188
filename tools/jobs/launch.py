"""The daemon's side of the launcher: it starts one when none answers."""

import fcntl
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from events.home.paths import short_address
from tools.jobs.launcher import messages
from tools.tool import ToolError

PROTOCOL = 1  # in the socket's name, since a launcher may outlive an upgrade
ATTEMPTS = 3  # a launcher may be ending just as it is called
ANSWER_SECONDS = 60

_ROOT = str(Path(__file__).parents[2])
_START = f"import sys; sys.path.append({_ROOT!r}); import tools.jobs.launcher.main as m; m.main()"


@cache
def lifeline() -> int:
    """A pipe that ends when this process does."""
    return os.pipe()[0]


def ask(home: str, bwrap: str, request: dict[str, Any], files: Sequence[int]) -> dict[str, Any]:
    """Blocking. Commands with no `bwrap` have a launcher of their own, in no namespace."""
    for _ in range(ATTEMPTS):
        if (reply := ask_if_running(home, bool(bwrap), request, files)) is not None:
            return reply
        _start(_socket(home, bool(bwrap)), bwrap)
    raise ToolError("The command was not run: orq's launcher does not answer.")


def ask_if_running(
    home: str, confined: bool, request: dict[str, Any], files: Sequence[int] = ()
) -> dict[str, Any] | None:
    """Blocking."""
    try:
        with _connect(_socket(home, confined)) as link:
            messages.send(link, request, files)
            reply: dict[str, Any] = messages.receive(link)[0]
    except (ConnectionError, FileNotFoundError):
        return None
    return reply


def _socket(home: str, confined: bool) -> Path:
    return Path(home, "launcher", f"{'in' if confined else 'out'}{PROTOCOL}")


def _connect(path: Path) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    try:
        with short_address(path) as address:
            link.connect(address)
    except OSError:
        link.close()
        raise
    link.settimeout(ANSWER_SECONDS)
    return link


def _start(path: Path, bwrap: str) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(ConnectionError, FileNotFoundError), _connect(path):
            return  # another call has just started it
        path.unlink(missing_ok=True)
        with short_address(path) as address:
            listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        python = os.path.realpath(sys.executable)
        launch = subprocess.run(
            [python, "-I", "-S", "-X", "utf8", "-c", _START, str(listener.fileno()), bwrap, path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=(listener.fileno(),),
            start_new_session=True,
            cwd="/",
            env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
        )
    if launch.returncode:
        cause = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The command was not run: {cause}")
