"""Small text files: read within a bound, parsed once for each version, replaced whole."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from orchestrator.errors import BadInput
from tools.files import atomic

MAX_FILE_BYTES = 1_000_000
MAX_CACHED_FILES = 4096
MAX_FOLDER_DEPTH = 4
CLOCK_TICK_NS = 20_000_000

T = TypeVar("T")


def read_text(path: str | Path) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise BadInput(f"{path} is not a file.")
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise BadInput(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Shorten it.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parsed(path: str, parse: Callable[[str], T]) -> T | None:
    """`parse(path)`, remembered until the file changes. None when there is no such file."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    # A second write within one tick of the file system's clock would leave the same stamp.
    if abs(time.time_ns() - found.st_ctime_ns) < CLOCK_TICK_NS:
        return parse(path)
    stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    result: T | str
    failed, result = _remembered(path, parse, stamp)
    if failed:
        raise BadInput(str(result))
    return result  # type: ignore[return-value]


@lru_cache(MAX_CACHED_FILES)
def _remembered(path: str, parse: Callable[[str], T], _stamp: object) -> tuple[bool, T | str]:
    try:
        return False, parse(path)
    except BadInput as error:
        return True, str(error)


def markdown_files(folder: str, warnings: list[str], depth: int = 0) -> Iterator[str]:
    """Those in a folder and its subfolders, by path. A file may be a link."""
    try:
        os.stat(folder)  # most projects have none, and this is the quickest way to learn it
        entries = sorted(os.scandir(os.path.realpath(folder)), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        warnings.append(f"{folder} cannot be read: {error.strerror}.")
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name == "readme.md" or not name.isprintable():
            continue
        if name.endswith(".md"):
            yield entry.path
        # Links to folders are followed only at the top, so that they cannot multiply.
        elif depth < MAX_FOLDER_DEPTH and not (depth and entry.is_symlink()):
            yield from markdown_files(entry.path, warnings, depth + 1)


def write_text(path: Path, text: str) -> None:
    """All or nothing, readable only by its owner. A link keeps pointing at the file."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        atomic.save(target, text.encode(), mode=0o600)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from error
