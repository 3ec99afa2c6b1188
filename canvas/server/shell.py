"""A shell on a real terminal. It outlasts the page that shows it, and ends with the canvas."""

import asyncio
import os
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from typing import Annotated

import msgspec
from aiohttp import WSCloseCode, web
from msgspec import Meta, Struct

TAKEN_OVER = 4000  # the code with which a page's socket closes when another page takes the shell
LAST_OUTPUT_SECONDS = 0.1
MAX_KEPT_BYTES = 256 * 1024
MAX_UNSHOWN_CHUNKS = 8  # then the shell waits for the page, as it would for any slow terminal
# Makes the terminal the shell's own, so that Ctrl-C and job control work. Python ignores two
# signals, which a shell would hand down to every pipeline.
LAUNCH = """import os, signal, sys
os.login_tty(os.dup(0))
for number in signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])"""

Cells = Annotated[int, Meta(ge=1, le=10_000)]


class Keys(Struct, tag="keys"):
    text: str


class Size(Struct, tag="size"):
    rows: Cells
    columns: Cells


class Shown(Struct, tag="shown"):
    pass


_decode = msgspec.json.Decoder(Keys | Size | Shown).decode


class Shell(asyncio.Protocol):
    def __init__(self, folder: str) -> None:
        self.kept = bytearray()  # the latest output, for the next page
        self.chunks: asyncio.Queue[bytes] | None = None  # for the page; an empty one ends it
        self.unshown = 0
        self.ended = False
        self.terminal, inner = os.openpty()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", LAUNCH, os.environ.get("SHELL") or "sh"],
                cwd=folder,
                env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
                stdin=inner,
                stdout=inner,
                stderr=inner,
            )
        except OSError:
            os.close(self.terminal)
            raise
        finally:
            os.close(inner)

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        keys, output = os.fdopen(os.dup(self.terminal), "wb"), os.fdopen(self.terminal, "rb")
        self.keys, _ = await loop.connect_write_pipe(asyncio.Protocol, keys)
        self.output, _ = await loop.connect_read_pipe(lambda: self, output)
        threading.Thread(target=self._end_with_process, args=[loop], daemon=True).start()

    def _end_with_process(self, loop: asyncio.AbstractEventLoop) -> None:
        """A job in the background may hold the terminal open long after the shell has left."""
        self.process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(loop.call_later, LAST_OUTPUT_SECONDS, self.close)

    def data_received(self, data: bytes) -> None:
        self.kept += data
        del self.kept[:-MAX_KEPT_BYTES]
        if self.chunks:
            self.chunks.put_nowait(data)
            self._owe(self.unshown + 1)

    def connection_lost(self, _: Exception | None) -> None:
        self.ended = True
        self.keys.abort()
        self._attach(None)

    def close(self) -> None:
        """Hangs up, as closing a terminal window does."""
        self.output.close()

    async def serve(self, socket: web.WebSocketResponse) -> None:
        """Shows the shell on this page, and no longer on any other."""
        chunks: asyncio.Queue[bytes] = asyncio.Queue()
        self._attach(chunks)
        showing = asyncio.create_task(self._show(bytes(self.kept), chunks, socket))
        try:
            async for message in socket:
                if self.chunks is chunks:
                    self._take(_decode(message.data))
        finally:
            showing.cancel()
            if self.chunks is chunks:
                self._attach(None)

    def _take(self, message: Keys | Size | Shown) -> None:
        match message:
            case Keys(text):
                self.keys.write(text.encode())
            case Size(rows, columns):
                termios.tcsetwinsize(self.terminal, (rows, columns))
            case Shown():
                self._owe(max(0, self.unshown - 1))

    def _attach(self, chunks: asyncio.Queue[bytes] | None) -> None:
        if self.chunks:
            self.chunks.put_nowait(b"")
        self.chunks = chunks
        self._owe(0)

    def _owe(self, unshown: int) -> None:
        self.unshown = unshown
        if unshown >= MAX_UNSHOWN_CHUNKS:
            self.output.pause_reading()
        else:
            self.output.resume_reading()

    async def _show(
        self, past: bytes, chunks: asyncio.Queue[bytes], socket: web.WebSocketResponse
    ) -> None:
        """The first message is always the past, to whose queries the page must not reply."""
        with suppress(ConnectionError):
            await socket.send_bytes(past)
            while chunk := await chunks.get():
                await socket.send_bytes(chunk)
        await socket.close(code=WSCloseCode.OK if self.ended else TAKEN_OVER)
