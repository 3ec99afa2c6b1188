"""What is piped to `orq send`."""

import errno
import os
import select
import sys
from contextlib import suppress

from cli.errors import USAGE, Failure
from cli.terminal.output import say
from projections.wire.api import MAX_UPLOAD_BYTES

PATIENCE_SECONDS = 3
CHUNK_BYTES = 2**16
SILENT = (
    f"Nothing came on stdin in {PATIENCE_SECONDS} seconds, so the task goes without it. "
    "`-` beside the task waits for it, and --no-stdin leaves it alone."
)


def read(*, wait: bool) -> bytes:
    """All of it. Without `wait`, nothing from a terminal or from a pipe that stays silent."""
    if not wait and sys.stdin.isatty():
        return b""
    if not wait and not _has_more():
        say(SILENT, "yellow")
        return b""
    data, told = bytearray(), wait
    while chunk := _chunk():
        data += chunk
        if len(data) > MAX_UPLOAD_BYTES:
            raise Failure("Stdin is too long. Put it in a file, and name the file.", USAGE)
        if not told and not _has_more():
            say("Waiting for the rest of stdin. --no-stdin leaves it alone.", "yellow")
            told = True
    if data:
        with suppress(OSError):  # questions are then asked on the terminal, if there is one
            os.dup2(os.open("/dev/tty", os.O_RDONLY), sys.stdin.fileno())
    return bytes(data)


def _has_more() -> bool:
    return bool(select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0])


def _chunk() -> bytes:
    select.select([sys.stdin], [], [])  # whoever opened it may have made it non-blocking
    try:
        return os.read(sys.stdin.fileno(), CHUNK_BYTES)
    except OSError as error:
        if error.errno == errno.EBADF:  # nohup opens it for writing only
            return b""
        raise
