"""Finds secret values as they are written, in common encodings, and inside archives."""

import gzip
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO, cast

from tools.files.disguises import forms_of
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
        self._others: set[bytes] = set()
        self._runs: set[bytes] = set()  # spellings that need only be sought in such runs
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self.values.add(value)
            for form in (value, json.dumps(value)[1:-1], *forms_of(value)):
                data = os.fsencode(form).translate(None, _PADDING)
                is_run = _RUN.fullmatch(data.translate(_LETTERS))
                (self._runs if is_run else self._others).add(data)

    def are_in(self, data: bytes) -> bool:
        return self.are_in_file(BytesIO(data))

    def are_in_file(self, file: IO[bytes], depth: int = 0) -> bool:
        overlap, tail = max(map(len, self._others | self._runs), default=0), b""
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
        yield from (spelling for spelling in self._others if spelling in data)
        runs = b" ".join(
            data[run.start() : run.end()] for run in _RUN.finditer(data.translate(_LETTERS))
        )
        yield from (spelling for spelling in self._runs if spelling in runs)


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
