"""What history calls a path, a mode, and a version that it did not store."""

import os
import re
import stat

from events.blobs import blob_id

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000
SHAREABLE_CONFIG = "config for backups"  # beside `config`, in the tree of a deleted repository


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return LINK
    return PROGRAM if mode & stat.S_IXUSR else FILE


def stand_in(found: os.stat_result) -> str:
    """The id of a version that is not stored. It still tells whether the file has changed."""
    return blob_id(b"not stored %d %d %d" % (found.st_ino, found.st_size, found.st_mtime_ns))


def folder_id(*, is_empty: bool) -> str:
    """Stands for a folder in a change. Nothing is stored under it."""
    return blob_id(b"an empty folder" if is_empty else b"a folder")


def as_text(path: str) -> str:
    """The log is UTF-8 and a file's name need not be: a stray byte becomes U+FFFD and its hex."""
    if path.isascii():
        return path
    return re.sub("[\udc80-\udcff]", lambda byte: f"\ufffd{ord(byte[0]) & 0xFF:x}", path)


def as_path(text: str) -> str:
    if text.isascii():
        return text
    return re.sub("\ufffd([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), text)
