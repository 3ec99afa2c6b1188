"""Writes versions into the store, in git's formats. The store has three folders of objects:

    objects    ordinary versions
    secret     versions of secret files, always loose; they are in no backup
    borrowed   hard links to the objects of the user's repositories

Git reads all three as one. An object appears whole or not at all.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha1
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from events.blobs import blob_id, object_header, object_id
from tools.files.chunks import CHUNK_BYTES, chunks_of

SECRET, BORROWED = "secret", "borrowed"
OBJECT_FILE = r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]{40}\.(?:pack|idx)"
SAMPLE_BYTES = 1 << 15
_INDEX_HEADER = b"\xfftOc\0\0\0\2"
_BLOB = 3  # its type in a pack


class Changing(OSError):
    """The file changed while it was read."""


def prepare(store: Path) -> None:
    for name in (SECRET, f"{BORROWED}/pack", "objects/info"):
        (store / name).mkdir(parents=True, exist_ok=True)
    if not (alternates := store / "objects/info/alternates").exists():
        with _draft(store) as file:
            file.write(f"../{SECRET}\n../{BORROWED}\n".encode())
            _install(file, alternates)


def secret_ids(store: Path) -> set[str]:
    return {path.parent.name + path.name for path in (store / SECRET).glob("??/*")}


def packed_ids(index: Path) -> list[bytes]:
    data, start = index.read_bytes(), len(_INDEX_HEADER) + 256 * 4
    count = int.from_bytes(data[start - 4 : start]) if data.startswith(_INDEX_HEADER) else 0
    return [data[n : n + 20] for n in range(start, start + 20 * count, 20)]


def borrow(store: Path, source: str, name: str, room: int) -> int | None:
    """Keeps one of a repository's object files. Gives the bytes that this took, or None."""
    target = f"{store}/{BORROWED}/{name}"
    try:
        try:
            os.link(source, target, follow_symlinks=False)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        pass
    except OSError:  # another disk, or another user's file
        with suppress(OSError), open(source, "rb") as original:
            if (size := os.fstat(original.fileno()).st_size) <= room:
                with _draft(store) as file:
                    file.writelines(chunks_of(original.fileno(), size))
                    _install(file, Path(target))
                return size
        return None
    return 0


def object_files(objects: str) -> Iterator[str]:
    """Their names, from the folder `objects`."""
    pattern = re.compile(OBJECT_FILE)
    for folder in os.scandir(objects):
        if folder.is_dir(follow_symlinks=False):
            with suppress(FileNotFoundError):  # a git at work removes its folders
                names = (f"{folder.name}/{name}" for name in os.listdir(folder))
                yield from filter(pattern.fullmatch, names)


class Objects:
    """Nothing may be deleted from the store while one is in use."""

    def __init__(self, store: Path) -> None:
        prepare(store)
        self.store = store
        self._secret = secret_ids(store)
        self._packed: set[bytes] = set()
        self._indexes: set[Path] = set()
        self._unsynced: list[Path] = []
        self._pack: _Pack | None = None
        self._read_indexes()

    def has(self, id: str) -> bool:
        return id in self._secret or self._is_ordinary(id)

    def is_secret(self, id: str) -> bool:
        return id in self._secret and not self._is_ordinary(id)

    def read_loose(self, id: str) -> bytes:
        """Empty if it is not one of those."""
        for folder in (SECRET, "objects"):
            with suppress(OSError, zlib.error):
                stored = (self.store / folder / id[:2] / id[2:]).read_bytes()
                return zlib.decompress(stored).partition(b"\0")[2]
        return b""

    def put(self, data: bytes, *, secret: bool = False, compress: bool = True) -> str:
        id = blob_id(data)
        if self.has(id):
            return id
        level = _level(data) if compress else 0
        if self._pack and not secret:
            self._pack.add(id, data, level)
            self._packed.add(bytes.fromhex(id))
            return id
        return self._put_loose(b"blob", len(data), [data], level, secret=secret and bool(data))

    def put_open(self, descriptor: int, *, secret: bool = False, compress: bool = True) -> str:
        """A file of any size."""
        size = os.fstat(descriptor).st_size
        level = _level(os.pread(descriptor, CHUNK_BYTES, 0)) if compress else 0
        return self._put_loose(b"blob", size, chunks_of(descriptor, size), level, secret=secret)

    def put_tree(self, files: dict[bytes, tuple[int, str]]) -> str:
        """Each name's mode and id. No name holds a slash."""
        data = b"".join(
            b"%o %b\0%b" % (mode, name, bytes.fromhex(id))
            for name, (mode, id) in sorted(files.items())
        )
        return self._put_loose(b"tree", len(data), [data], _level(data), secret=False)

    @contextmanager
    def packing(self) -> Iterator[None]:
        """Meanwhile versions go to one file, which is far quicker than one each."""
        self._read_indexes()
        with _draft(self.store) as file:
            pack = self._pack = _Pack(file)
            try:
                yield
                pack.finish(self.store)
            except BaseException:
                self._packed -= pack.places.keys()
                raise
            finally:
                self._pack = None

    def sync(self) -> None:
        """What was put so far then survives a power cut."""
        while self._unsynced:
            with suppress(OSError), open(self._unsynced.pop(), "rb") as file:
                os.fsync(file)

    def _is_ordinary(self, id: str) -> bool:
        if bytes.fromhex(id) in self._packed:
            return True
        try:  # a power cut can leave an empty one
            return os.stat(f"{self.store}/objects/{id[:2]}/{id[2:]}").st_size > 0
        except OSError:
            return False

    def _put_loose(
        self, kind: bytes, size: int, chunks: Iterable[bytes], level: int, *, secret: bool
    ) -> str:
        packer = zlib.compressobj(level)

        def written() -> Iterator[bytes]:
            left = size
            for chunk in chunks:
                file.write(packer.compress(chunk))
                left -= len(chunk)
                yield chunk
            if left:
                raise Changing

        with _draft(self.store) as file:
            file.write(packer.compress(object_header(kind, size)))
            id = object_id(kind, size, written())
            file.write(packer.flush())
            if not self.has(id):
                target = self.store / (SECRET if secret else "objects") / id[:2] / id[2:]
                _install(file, target)
                self._unsynced.append(target)
                if secret:
                    self._secret.add(id)
        return id

    def _read_indexes(self) -> None:
        for path in set(self.store.glob("objects/pack/*.idx")) - self._indexes:
            self._packed.update(packed_ids(path))
            self._indexes.add(path)


class _Pack:
    """Under 2 GiB, so that every offset fits the index's short form."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.places: dict[bytes, tuple[int, int]] = {}  # id: checksum and offset
        self.size = file.write(bytes(12))

    def add(self, id: str, data: bytes, level: int) -> None:
        header, rest = bytearray([_BLOB << 4 | len(data) & 15]), len(data) >> 4
        while rest:
            header[-1] |= 128
            header.append(rest & 127)
            rest >>= 7
        entry = header + zlib.compress(data, level)
        self.places[bytes.fromhex(id)] = zlib.crc32(entry), self.size
        self.size += self.file.write(entry)

    def finish(self, store: Path) -> None:
        if not self.places:
            return
        file, digest = self.file, sha1(usedforsecurity=False)
        file.seek(0)
        file.write(b"PACK" + struct.pack(">II", 2, len(self.places)))
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
        file.write(digest.digest())
        ids, counts = sorted(self.places), [0] * 256
        for id in ids:
            counts[id[0]] += 1
        checksums, offsets = zip(*map(self.places.__getitem__, ids), strict=True)
        index = _INDEX_HEADER + struct.pack(">256I", *accumulate(counts)) + b"".join(ids)
        index += struct.pack(f">{2 * len(ids)}I", *checksums, *offsets) + digest.digest()
        name = store / f"objects/pack/pack-{digest.hexdigest()}"
        with _draft(store) as second:
            second.write(index + sha1(index, usedforsecurity=False).digest())
            for part in (file, second):
                part.flush()
                os.fsync(part)
            _install(file, name.with_suffix(".pack"))
            _install(second, name.with_suffix(".idx"))


def _level(data: bytes) -> int:
    """Compressing photos and archives takes long and gains nothing."""
    if len(data) < 4 * SAMPLE_BYTES:
        return 1
    return 1 if len(zlib.compress(data[-SAMPLE_BYTES:], 1)) < 0.9 * SAMPLE_BYTES else 0


@contextmanager
def _draft(store: Path) -> Iterator[BinaryIO]:
    name = f"{store}/tmp/object-{os.urandom(8).hex()}"
    try:
        with open(name, "x+b") as file:
            yield file
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name)


def _install(file: BinaryIO, target: Path) -> None:
    file.flush()
    target.parent.mkdir(exist_ok=True)
    os.replace(file.name, target)
