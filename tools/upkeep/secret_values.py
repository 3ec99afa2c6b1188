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
from tools.files.needles import Needles
from tools.files.secrets import MASK

CHUNK_BYTES = 8 << 20
MAX_ARCHIVE_DEPTH = 2
MAX_UNPACKED_BYTES = 1 << 30  # of one file in an archive

_PADDING = b"\0\r\n"  # UTF-16 has zeros between letters, and base64 is broken into lines


class SecretValues:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self._spellings: set[bytes] = set()
        self._needles: Needles | None = None
        self.add(values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self.values.add(value)
            for form in (value, json.dumps(value)[1:-1], *forms_of(value)):
                self._spellings.add(os.fsencode(form).translate(None, _PADDING))
            self._needles = None

    def are_in(self, data: bytes) -> bool:
        return self.are_in_file(BytesIO(data))

    def are_in_file(self, file: IO[bytes], depth: int = 0) -> bool:
        overlap, tail = self._sought().longest, b""
        start = chunk = file.read(CHUNK_BYTES)
        while chunk and not (depth and file.tell() > MAX_UNPACKED_BYTES):
            tail += chunk.translate(None, _PADDING)
            if any(self._sought().found_in(tail)):
                return True
            tail, chunk = tail[-overlap:], file.read(CHUNK_BYTES)
        with suppress(Exception):  # each format has its own errors for a damaged or locked archive
            inner = _unpacked(file, start) if depth < MAX_ARCHIVE_DEPTH else ()
            return any(self.are_in_file(member, depth + 1) for member in inner)
        return False

    def masked(self, text: str) -> str:
        found = self._sought().found_in(text.encode(errors="replace").translate(None, _PADDING))
        for spelling in sorted(found, key=len, reverse=True):
            letters = map(re.escape, spelling.decode(errors="replace"))
            text = re.sub("[\0\r\n]*".join(letters), MASK, text)
        return text

    def _sought(self) -> Needles:
        self._needles = self._needles or Needles(self._spellings)
        return self._needles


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
