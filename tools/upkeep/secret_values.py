"""Finds secret values as they are written, in common encodings, and inside archives."""

import base64
import gzip
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO, cast
from urllib.parse import quote, quote_plus

from tools.files.secrets import MASK

CHUNK_BYTES = 8 << 20
MAX_ARCHIVE_DEPTH = 2
MAX_UNPACKED_BYTES = 1 << 30  # of one file in an archive

_PADDING = b"\0\r\n"  # UTF-16 has zeros between letters, and base64 is broken into lines
# With each letter of base64 turned into `a`, runs of them are found four times as fast.
_LETTERS = bytes(ord("a" if re.match(rb"[\w+/-]", bytes([n])) else " ") for n in range(256))
_RUN = re.compile(b"aaaaaaaaaa*")


class SecretValues:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._written: set[bytes] = set()
        self._encoded: set[bytes] = set()
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self._written)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self.values.add(value)
            data = os.fsencode(value)
            escaped = quote(data, safe=""), quote_plus(data), json.dumps(value)[1:-1]
            self._written |= {data.translate(None, _PADDING), *map(str.encode, escaped)}
            self._encoded |= {data.hex().encode(), data.hex().upper().encode(), *_in_base64(data)}

    def are_in(self, data: bytes) -> bool:
        return self.are_in_file(BytesIO(data))

    def are_in_file(self, file: IO[bytes], depth: int = 0) -> bool:
        overlap, tail = max(map(len, self._written | self._encoded), default=0), b""
        start = chunk = file.read(CHUNK_BYTES)
        while chunk and not (depth and file.tell() > MAX_UNPACKED_BYTES):
            tail += chunk.translate(None, _PADDING)
            if any(self._spellings_in(tail)):
                return True
            tail, chunk = tail[-overlap:], file.read(CHUNK_BYTES)
        with suppress(Exception):  # each format has its own errors for a damaged or locked archive
            inner = _unpacked(file, start) if depth < MAX_ARCHIVE_DEPTH else ()
            return any(self.are_in_file(member, depth + 1) for member in inner)
        return False

    def masked(self, text: str) -> str:
        found = self._spellings_in(text.encode(errors="replace").translate(None, _PADDING))
        for spelling in sorted(found, key=len, reverse=True):
            letters = map(re.escape, spelling.decode(errors="replace"))
            text = re.sub("[\0\r\n]*".join(letters), MASK, text)
        return text

    def _spellings_in(self, data: bytes) -> Iterator[bytes]:
        yield from (spelling for spelling in self._written if spelling in data)
        runs = b" ".join(
            data[run.start() : run.end()] for run in _RUN.finditer(data.translate(_LETTERS))
        )
        yield from (spelling for spelling in self._encoded if spelling in runs)


def _in_base64(data: bytes) -> Iterator[bytes]:
    """The letters that do not depend on what stands around it, wherever it starts."""
    for shift, skipped in enumerate((0, 2, 3)):
        end = (shift + len(data)) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + data)[skipped:end]


def _unpacked(file: IO[bytes], start: bytes) -> Iterator[IO[bytes]]:
    file.seek(0)
    if start.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.open, archive.infolist())
    elif start.startswith(b"\x1f\x8b"):
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file))
    elif start.startswith(b"BZh"):
        import bz2  # some builds of Python lack it, or the next

        yield bz2.BZ2File(file)
    elif start.startswith(b"\xfd7zXZ"):
        import lzma

        with lzma.LZMAFile(file) as content:
            yield content
