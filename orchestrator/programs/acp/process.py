"""A program's process, as a stream of JSON messages. Whatever it writes, the cost is bounded."""

import asyncio
import json
import os
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, cast

from events.home.python import module_command
from tools.jobs.process import end_group, start_group

MAX_LINE_BYTES = 32_000_000
MAX_TURN_BYTES = 256_000_000
MIN_MESSAGE_BYTES = 500  # what a short one counts as
MAX_NONSENSE_LINES = 1000
MAX_STDERR_BYTES = 100_000
EXIT_SECONDS = 15
KEEPER = "orchestrator.programs.acp.keeper"


async def printed_by(command: list[str], folder: str, env: dict[str, str]) -> bytes:
    """What a short command prints. In a file, since some programs exit before a pipe is read."""
    with TemporaryFile() as output:
        process = await start_group(command, folder, env, stdout=output)
        try:
            await process.wait()
        finally:
            await end_group(process)
        return os.pread(output.fileno(), MAX_LINE_BYTES, 0)


class Process:
    """The transport of an `acp.Connection`. Past a bound, it ends the stream and sets `fault`."""

    def __init__(self, keeper: asyncio.subprocess.Process, lifeline: int) -> None:
        self.fault = ""
        self.stderr = b""  # its end
        self._keeper, self._lifeline = keeper, lifeline
        self._input = cast(asyncio.StreamWriter, keeper.stdin)
        self._output = cast(asyncio.StreamReader, keeper.stdout)
        self._draining = asyncio.create_task(self._drain(cast(asyncio.StreamReader, keeper.stderr)))
        self.begin_turn()

    @classmethod
    async def start(cls, command: list[str], folder: str, env: dict[str, str]) -> "Process":
        theirs, ours = os.pipe()
        try:
            keeper = await start_group(
                module_command(KEEPER, str(theirs), *command),
                folder,
                env,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                pass_fds=[theirs],
                limit=MAX_LINE_BYTES,
            )
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        return cls(keeper, ours)

    @property
    def status(self) -> int | None:
        return self._keeper.returncode

    def begin_turn(self) -> None:
        self.heard_at = time.monotonic()
        self._bytes = self._nonsense = 0

    def note_nonsense(self) -> None:
        self._nonsense += 1
        if self._nonsense >= MAX_NONSENSE_LINES:
            self.fail(f"wrote {MAX_NONSENSE_LINES} lines that are not ACP")

    def fail(self, why: str) -> None:
        self.fault = self.fault or why
        self._cut_lifeline()

    async def send(self, message: dict[str, Any]) -> None:
        if self._input.is_closing():
            raise ConnectionError
        self._input.write(json.dumps(message).encode() + b"\n")
        await self._input.drain()

    async def receive(self) -> dict[str, Any] | None:
        while not self.fault:
            await asyncio.sleep(0)  # the last message is handled, and other agents go on
            try:
                line = await self._output.readline()
            except ValueError:
                self.fail(f"wrote a line of over {MAX_LINE_BYTES:,} bytes")
                break
            if not line:
                break
            self.heard_at = time.monotonic()
            self._bytes += max(len(line), MIN_MESSAGE_BYTES)
            if self._bytes > MAX_TURN_BYTES:
                self.fail(f"wrote over {MAX_TURN_BYTES:,} bytes in one turn")
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                    return message
            self.note_nonsense()
        while await self._output.read(MAX_LINE_BYTES):  # a pipe is only closed at its end
            await asyncio.sleep(0)
        return None

    async def close(self) -> None:
        """Returns once the program, and all that it began, has ended."""
        self._cut_lifeline()
        self._input.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                await self._keeper.wait()
                await self._draining

    def _cut_lifeline(self) -> None:
        if self._lifeline >= 0:
            os.close(self._lifeline)
            self._lifeline = -1

    async def _drain(self, stderr: asyncio.StreamReader) -> None:
        while data := await stderr.read(MAX_LINE_BYTES):
            self.stderr = (self.stderr + data)[-MAX_STDERR_BYTES:]
            await asyncio.sleep(len(data) / MAX_LINE_BYTES)  # a flood waits, not the daemon
