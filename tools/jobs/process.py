"""The one way to start a process group, and to end it: TERM, a grace, then KILL.

What must outlive the daemon, or catch children that leave their group, runs under `wrapper`.
"""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

GRACE_SECONDS = 0.5  # enough for git to remove its locks
POLL_SECONDS = 0.01

_NO_STREAMS = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)


async def start_group(
    command: Sequence[str], folder: str | Path, env: Mapping[str, str], **options: Any
) -> asyncio.subprocess.Process:
    """It has no terminal, and no stream but those given. `options` are those of `subprocess`."""
    return await asyncio.create_subprocess_exec(*command, **_options(folder, env, options))


def start_group_blocking(
    command: Sequence[str], folder: str | Path, env: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, **_options(folder, env, options))


async def end_group(leader: asyncio.subprocess.Process) -> None:
    """Ends whatever is left of the group. Cancelling it only cuts the grace short."""
    with closing(_ending(leader.pid)) as pauses:
        for seconds in pauses:
            await asyncio.sleep(seconds)


def end_group_blocking(leader: subprocess.Popen[bytes]) -> None:
    with closing(_ending(leader.pid)) as pauses:
        for seconds in pauses:
            time.sleep(seconds)
            leader.poll()  # until it is reaped, it counts as one of the group
    leader.wait()


def _options(folder: str | Path, env: Mapping[str, str], given: dict[str, Any]) -> dict[str, Any]:
    return {**_NO_STREAMS, **given, "cwd": folder, "env": env, "start_new_session": True}


def _ending(group: int) -> Generator[float, None, None]:
    """Yields the pauses to make while the group has its grace."""
    deadline = time.monotonic() + GRACE_SECONDS
    alive = _send(group, signal.SIGTERM)
    try:
        while alive and time.monotonic() < deadline:
            yield POLL_SECONDS
            alive = _send(group, 0)
    finally:
        if alive:
            _send(group, signal.SIGKILL)


def _send(group: int, number: int) -> bool:
    """Whether anyone was there to receive it."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
