"""The one writer of a user's file: it is replaced whole or not at all, and durably.

It keeps its owner, its extended attributes and its hard links, except among dependencies, whose
other name is in the user's cache. No symbolic link is followed.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from msgspec import Struct

from events.blobs import blob_id, object_id
from tools.files import swap
from tools.files.chunks import CHUNK_BYTES, chunks_of
from tools.files.paths import Place, open_for_reading, open_parent
from tools.files.status import TEMPORARY, stamp_of
from tools.files.text import MAX_FILE_BYTES
from tools.tool import ToolError


class Version(Struct, frozen=True):
    """A file as it was read. With no status and an empty id, there was no such file."""

    data: bytes = b""
    id: str = ""
    status: os.stat_result | None = None


def read(place: Place) -> Version:
    try:
        descriptor = open_for_reading(place)
    except FileNotFoundError:
        return Version()
    except NotADirectoryError:
        raise ToolError(f"{place.path} cannot exist: one of its folders is a file.") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{place.path} is a folder, a pipe or a device, not a file.")
        check_size(status.st_size, place)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(status.st_size)
    finally:
        os.close(descriptor)
    return Version(data, blob_id(data), status)


def check_size(size: int, place: Place) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(
            f"{place.path}: {size:,} bytes is over the {MAX_FILE_BYTES:,} that can be edited. "
            "Use a command."
        )


def write(place: Place, old: Version, data: bytes, job: str) -> bool:
    """False, with nothing changed, if the file is no longer `old`."""
    with _drafting(place, job) as (parent, draft):
        _write_draft(parent, draft, BytesIO(data), place, mode=None)
        if stamp_of(_status(parent, place.name)) != stamp_of(old.status):
            return False
        return _install(parent, draft, place.name, not place.is_dependency, {old.id})


def put(
    place: Place,
    content: BinaryIO,
    job: str,
    *,
    mode: int,
    keep_links: bool = True,
    expected: Set[str] | None = None,
) -> bool:
    """Replaces whatever is there, which may be a link or a folder that holds no file.

    False, with nothing changed, if that is a file whose id is not among those `expected`.
    """
    with _drafting(place, job) as (parent, draft):
        _write_draft(parent, draft, content, place, mode)
        keep_links = keep_links and not place.is_dependency
        return _install(parent, draft, place.name, keep_links, expected)


def put_link(place: Place, target: bytes, job: str) -> None:
    with _drafting(place, job) as (parent, draft):
        os.symlink(target, draft, dir_fd=parent)
        _install(parent, draft, place.name, keep_links=False, expected=None)


def save(path: Path, data: bytes, *, mode: int) -> None:
    """For a file that the user named, wherever it is. A link keeps pointing at the file."""
    real = path.resolve()
    if real.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    put(Place(str(real.parent), real.name), BytesIO(data), token_hex(), mode=mode)


def remove(place: Place, expected: str | None = None) -> bool:
    """Removes the file, and like git the folders that this leaves empty.

    False, with nothing changed, if it is a file whose id is not the one `expected`.
    """
    with _parent_of(place) as parent:
        if expected and not _is_among(parent, place.name, {expected}):
            return False
        os.unlink(place.name, dir_fd=parent)
        os.fsync(parent)
    with suppress(OSError):
        for path in Path(place.path).parents[:-1]:
            with _parent_of(Place(place.folder, str(path))) as parent:
                os.rmdir(path.name, dir_fd=parent)
    return True


def recover(place: Place, before: str, after: str, job: str) -> None:
    """Removes the draft that a crash left.

    First it finishes from it a write that was torn, or puts back a save that it had displaced.
    """
    draft = _draft_name(job)
    with suppress(FileNotFoundError, NotADirectoryError), _parent_of(place) as parent:
        found = _status(parent, place.name)
        if _is_file(_status(parent, draft)) and _is_file(found):
            drafted, present = _id_of(parent, draft), _id_of(parent, place.name)
            if _has_hard_links(found) and drafted == after and present not in (before, after):
                _overwrite(parent, draft, place.name)
            elif present == after and drafted != before and not _begins(parent, draft, place.name):
                os.replace(draft, place.name, src_dir_fd=parent, dst_dir_fd=parent)
        os.unlink(draft, dir_fd=parent)


@contextmanager
def _parent_of(place: Place, *, create: bool = False) -> Iterator[int]:
    parent = open_parent(place, create)
    try:
        yield parent
    finally:
        os.close(parent)


@contextmanager
def _drafting(place: Place, job: str) -> Iterator[tuple[int, str]]:
    """The file's open folder, and a name in it that is free before and afterwards."""
    draft = _draft_name(job)
    with _parent_of(place, create=True) as parent:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)  # what a crash left
        try:
            yield parent, draft
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
        os.fsync(parent)


def _draft_name(job: str) -> str:
    return f"{TEMPORARY}{blob_id(os.fsencode(job))[:16]}"


def _write_draft(parent: int, name: str, content: BinaryIO, place: Place, mode: int | None) -> None:
    """With no `mode` it has the old file's, or for a new file what the umask leaves."""
    old = _status(parent, place.name)
    if old and mode is None:
        mode = stat.S_IMODE(old.st_mode)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o666 if mode is None else 0o600, dir_fd=parent), "wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        if old and _is_file(old):
            with suppress(PermissionError):  # only root may give a file away
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            _copy_attributes(place, file.fileno())
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())


def _install(
    parent: int, draft: str, name: str, keep_links: bool, expected: Set[str] | None
) -> bool:
    old = _status(parent, name)
    in_place = keep_links and _has_hard_links(old)
    if in_place:
        os.fsync(parent)
    elif old and stat.S_ISDIR(old.st_mode):
        shutil.rmtree(name, dir_fd=parent)
    elif expected is not None:
        with suppress(swap.Unsupported):
            return _swap_in(parent, draft, name, expected, is_new=not old)
    if expected is not None and not _is_among(parent, name, expected):
        return False
    if in_place:
        _overwrite(parent, draft, name)
    else:
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    return True


def _swap_in(parent: int, draft: str, name: str, expected: Set[str], *, is_new: bool) -> bool:
    """No check before a rename is late enough, so this checks what the rename displaced."""
    placed = os.lstat(draft, dir_fd=parent)
    try:
        if is_new:
            swap.move(parent, draft, name)
            return True
        swap.exchange(parent, draft, name)
    except (FileExistsError, FileNotFoundError):
        return False
    if _is_among(parent, draft, expected):
        return True
    while True:  # the save goes back, unless it finds a later one there
        saved = os.lstat(draft, dir_fd=parent)
        swap.exchange(parent, draft, name)
        displaced = os.lstat(draft, dir_fd=parent)
        if (displaced.st_ino, displaced.st_mtime_ns) == (placed.st_ino, placed.st_mtime_ns):
            return False
        placed = saved


def _is_among(parent: int, name: str, ids: Set[str]) -> bool:
    """Only a regular file has content to lose."""
    return not _is_file(_status(parent, name)) or _id_of(parent, name) in ids


def _begins(parent: int, draft: str, name: str) -> bool:
    """Whether the draft is all or part of the file, as one that was being written is."""
    with _opened(parent, draft) as part, _opened(parent, name) as whole:
        while chunk := part.read(CHUNK_BYTES):
            if chunk != whole.read(len(chunk)):
                return False
    return True


def _copy_attributes(place: Place, draft: int) -> None:
    """An ACL is one of them. Without it, its mask would become the whole group's rights."""
    if sys.platform == "linux":
        with suppress(OSError):  # the file system has none
            for name in os.listxattr(place.real, follow_symlinks=False):
                with suppress(OSError):  # only root may set some
                    os.setxattr(draft, name, os.getxattr(place.real, name, follow_symlinks=False))


def _overwrite(parent: int, draft: str, name: str) -> None:
    """A rename would part a file from its hard links. Until this ends, the draft stands by."""

    def fill(content: BinaryIO) -> None:
        with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=parent), "wb") as file:
            shutil.copyfileobj(content, file)
            file.truncate()
            if os.fstat(file.fileno()).st_mode != mode:
                with suppress(PermissionError):  # only its owner may
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            os.fsync(file.fileno())

    mode = os.lstat(draft, dir_fd=parent).st_mode
    with _opened(parent, name) as file:
        old = file.read()
    try:
        with _opened(parent, draft) as new:
            fill(new)
    except OSError:
        fill(BytesIO(old))  # its blocks are already there, so this works on a full disk
        raise


def _opened(parent: int, name: str) -> BinaryIO:
    return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent), "rb")


def _id_of(parent: int, name: str) -> str:
    with _opened(parent, name) as file:
        size = os.fstat(file.fileno()).st_size
        return object_id(b"blob", size, chunks_of(file.fileno(), size))


def _is_file(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISREG(found.st_mode)


def _has_hard_links(found: os.stat_result | None) -> bool:
    return found is not None and _is_file(found) and found.st_nlink > 1


def _status(parent: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        return None
