"""Git LFS without its program: a commit holds a pointer, and the content lies beside git's own."""

import hashlib
import re
import shutil
from pathlib import Path

MAX_POINTER_BYTES = 1024
_VERSION = "version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(re.escape(_VERSION).encode() + rb"oid sha256:([0-9a-f]{64})\nsize \d+\n")


def content_of(file: Path, repository: str) -> Path | None:
    """Where the repository has what this file points to."""
    found = _POINTER.fullmatch(_start(file))
    stored = _place(repository, found[1].decode()) if found else None
    return stored if stored and stored.is_file() else None


def clean(file: Path, repositories: list[str]) -> bytes:
    """Stores the file's content, and returns its pointer."""
    start = _start(file)
    if not start or _POINTER.fullmatch(start):
        return start
    id = _digest(file)
    for repository in repositories:
        _keep(file, _place(repository, id))
    return f"{_VERSION}oid sha256:{id}\nsize {file.stat().st_size}\n".encode()


def send(source: str, target: str) -> None:
    """Gives `target` the contents that it lacks."""
    for file in Path(source).glob("lfs/objects/*/*/*"):
        place = _place(target, file.name)
        if file.is_file() and not place.exists() and _digest(file) == file.name:
            _keep(file, place)


def _start(file: Path) -> bytes:
    with open(file, "rb") as stream:
        return stream.read(MAX_POINTER_BYTES)


def _digest(file: Path) -> str:
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _place(repository: str, id: str) -> Path:
    return Path(repository, "lfs/objects", id[:2], id[2:4], id)


def _keep(file: Path, place: Path) -> None:
    if not place.exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, draft := place.with_suffix(".part"))
        draft.rename(place)
