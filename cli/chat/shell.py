"""Running the user's own command, or one of orq's, with its output shown as it comes."""

import asyncio
import codecs
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE, STDOUT

MAX_KEPT_CHARS = 30_000
CHUNK_BYTES = 2**15
GRACE_SECONDS = 2


async def run(
    command: Sequence[str], folder: str, show: Callable[[str], None], variables: dict[str, str]
) -> tuple[str, int]:
    """The end of the output, and the exit status. Cancelling it ends all that it started."""
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        env=os.environ | variables,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    kept, partial, total = "", "", 0
    try:
        while data := await process.stdout.read(CHUNK_BYTES):
            text = decoder.decode(data)
            kept, total = (kept + text)[-MAX_KEPT_CHARS:], total + len(text)
            lines, newline, partial = (partial + text).rpartition("\n")
            if newline:
                show(lines)
            if len(partial) > MAX_KEPT_CHARS:
                show(partial)
                partial = ""
            await asyncio.sleep(0.001)  # a flood must leave room for keys
        if partial:
            show(partial)
        status = await process.wait()
    except asyncio.CancelledError:
        await _end(process)
        raise
    if total > len(kept):
        kept = f"[the first {total - len(kept):,} characters are left out]\n{kept}"
    return kept, status


async def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGINT)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.communicate(), GRACE_SECONDS)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
