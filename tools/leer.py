"""`leer`: a file's text in pages, a folder's entries, or an image."""

import asyncio
import io
import os
import stat
from collections.abc import Iterator

from msgspec.structs import replace
from pydantic import Field

from events.blobs import blob_id
from events.values import Facts, Plan
from tools.files import paths
from tools.files.images import is_image, show_image
from tools.files.pages import Page, page, page_of_chunks
from tools.files.search import listing
from tools.files.seen import Seen
from tools.files.text import MAX_FILE_BYTES, SNIFF_BYTES, encoding_of, readable
from tools.tool import Arguments, Context, Outcome, Tool, ToolError, nothing_more

MAX_INLINE_BYTES = 32_768  # up to here, a cached file costs less to read than a thread does
CHUNK_CHARS = 262_144
UNHASHED = "large"  # the version of a file that is too large to edit

_NOWAIT: int = getattr(os, "RWF_NOWAIT", 0)


class Leer(Arguments):
    ruta: str
    desde: int | None = Field(None, ge=0, description="first line")
    lineas: int | None = Field(None, ge=1)

    @property
    def first(self) -> int:
        return self.desde or 1


async def run(call: Leer, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    place = paths.confirm(paths.resolve(call.ruta, context), plan, context)
    data = _cached(place)
    if data is not None and not is_image(data):
        return _show_text(data, place, call, context)
    try:
        return await asyncio.to_thread(_read, place, call, context, stop)
    except (FileNotFoundError, NotADirectoryError):
        raise await asyncio.to_thread(listing.missing, place, context) from None


def _cached(place: paths.Place) -> bytes | None:
    """A small file's bytes, if the kernel has them at hand. `_read` explains any failure."""
    if not _NOWAIT:
        return None
    try:
        file = paths.open_for_reading(place)
        try:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_INLINE_BYTES:
                return None
            buffer = bytearray(status.st_size + 1)
            size = os.preadv(file, [buffer], 0, _NOWAIT)
            return bytes(buffer[:size]) if size == status.st_size else None
        finally:
            os.close(file)
    except OSError:
        return None


def _read(place: paths.Place, call: Leer, context: Context, stop: asyncio.Event) -> Outcome:
    descriptor = paths.open_for_reading(place)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            return _show_folder(descriptor, call, context)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{place.path} is a pipe or a device, not a file.")
        with open(descriptor, "rb", closefd=False) as file:
            if status.st_size > MAX_FILE_BYTES:
                chunks = _chunks(file, place.path, stop)
                text, _, lines = page_of_chunks(chunks, call.first, call.lineas, context)
                return Outcome(text, seen={place.path: UNHASHED}, facts=Facts(lines=lines))
            data = file.read(status.st_size)
    finally:
        os.close(descriptor)
    if is_image(data):
        return show_image(data, place.path)
    return _show_text(data, place, call, context)


def _show_text(data: bytes, place: paths.Place, call: Leer, context: Context) -> Outcome:
    text = encoding_of(data, place.path).decode(data)
    found = page(text, call.first, call.lineas, context) if text else Page("(empty file)")
    shown, last, lines = found
    if shown.isspace():
        shown += "(only blank space)"
    seen = Seen.of(place.path, context).after_reading(blob_id(data), call.first, last)
    return Outcome(shown, seen={place.path: str(seen)}, facts=Facts(lines=lines))


def _show_folder(descriptor: int, call: Leer, context: Context) -> Outcome:
    with os.scandir(descriptor) as entries:
        names = sorted(f"{e.name}/" if e.is_dir(follow_symlinks=False) else e.name for e in entries)
    if not names:
        return Outcome("(empty folder)")
    unnumbered = replace(context, numbered=False)
    return Outcome(page(readable("\n".join(names)), call.first, call.lineas, unnumbered).text)


def _chunks(file: io.BufferedReader, path: str, stop: asyncio.Event) -> Iterator[str]:
    head = file.read(SNIFF_BYTES)
    if is_image(head):
        raise ToolError(f"{path} is an image of over {MAX_FILE_BYTES:,} bytes. Scale it down.")
    encoding = encoding_of(head, path)
    file.seek(len(encoding.bom))
    errors = "replace" if encoding.errors == "strict" else encoding.errors
    with io.TextIOWrapper(file, encoding.name, errors, newline="\n") as text:
        while chunk := text.read(CHUNK_CHARS):
            if stop.is_set():
                raise ToolError("Interrupted.")
            yield chunk


TOOL: Tool[Leer, Context] = Tool(
    name="leer",
    kind="read",
    description="Read a file or image, or list a folder.",
    arguments=Leer,
    inspect=nothing_more,
    run=run,
    subject="ruta",
    paths=("ruta",),
)
