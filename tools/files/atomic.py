"""A file is replaced whole or not at all, durably, and only if it is still as it was read."""

import os
import stat
import sys
from contextlib import suppress

from msgspec import Struct

from events.codec import blob_id
from tools.files.paths import Place, open_for_reading, open_parent
from tools.files.text import MAX_FILE_BYTES
from tools.history.store import TEMPORARY, stamp_of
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
    draft = _draft_name(job)
    parent = open_parent(place, create=True)
    try:
        try:
            _write_draft(parent, draft, data, old.status, place)
            if stamp_of(_status(parent, place.name)) != stamp_of(old.status):
                return False
            if old.status and old.status.st_nlink > 1:
                os.fsync(parent)
                _overwrite(parent, place.name, data, old.data)
            else:
                os.replace(draft, place.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
        os.fsync(parent)
    finally:
        os.close(parent)
    return True


def recover(place: Place, before: str, after: str, job: str) -> None:
    """Removes the draft that a crash left, after finishing from it a write that was torn."""
    name = _draft_name(job)
    draft = read(Place(place.folder, os.path.join(os.path.dirname(place.path), name)))
    if not draft.id:
        return
    parent = open_parent(place)
    try:
        file = read(place)
        linked = file.status and file.status.st_nlink > 1
        if linked and draft.id == after and file.id not in (before, after):
            _overwrite(parent, place.name, draft.data, file.data)
        os.unlink(name, dir_fd=parent)
    finally:
        os.close(parent)


def _draft_name(job: str) -> str:
    return f"{TEMPORARY}{blob_id(job.encode())[:16]}"


def _write_draft(
    parent: int, name: str, data: bytes, like: os.stat_result | None, place: Place
) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o600 if like else 0o666, dir_fd=parent), "wb") as file:
        file.write(data)
        file.flush()
        if like:
            with suppress(PermissionError):  # only root may give a file away
                os.fchown(file.fileno(), like.st_uid, like.st_gid)
            _copy_attributes(place, file.fileno())
            os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
        os.fsync(file.fileno())


def _copy_attributes(place: Place, draft: int) -> None:
    """An ACL is one of them. Without it, its mask would become the whole group's rights."""
    if sys.platform == "linux":
        with suppress(OSError):  # the file system has none
            for name in os.listxattr(place.real, follow_symlinks=False):
                with suppress(OSError):  # only root may set some
                    os.setxattr(draft, name, os.getxattr(place.real, name, follow_symlinks=False))


def _overwrite(parent: int, name: str, data: bytes, old: bytes) -> None:
    """A rename would part a file from its hard links. Until this ends, the draft stands by."""

    def put(content: bytes) -> None:
        with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=parent), "wb") as file:
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())

    try:
        put(data)
    except OSError:
        put(old)  # its blocks are already there, so this works on a full disk
        raise


def _status(parent: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        return None
