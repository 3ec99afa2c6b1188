"""A file is secret for its values, not its name. Those that hold one get a stand-in.

A committed file gets none: git would show it anyway, and must be able to replace it. Its values are
masked, like all the others.
"""

import hashlib
import os
import re
import stat
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from tools.files import secret_text
from tools.files.secrets import ordered, worth_masking
from tools.git import layout
from tools.git.run import Git, GitError
from tools.sandbox.scan import scan
from tools.tool import Context

MARKER = re.compile(rb"orq-(?:hidden-)?([0-9a-f]{6})")
MAX_PARSED_BYTES = 8_000_000
RECENT_SECONDS = 1
MAX_DIFFED_FILES = 10
MAX_CACHED_FILES = 4096
MAX_MASKED_VALUES = 4000  # of a project; the oldest go first


@dataclass(frozen=True)
class SecretFile:
    path: str  # real
    mode: int
    tag: str  # in each marker of its stand-in
    stand_in: bytes
    values: tuple[str, ...]  # all of them; none for a file that cannot be read as text
    ids: tuple[str, ...]  # those that git would give it
    version: tuple[int, ...]


_lock = threading.Lock()
_committed: set[tuple[str, str]] = set()  # a repository's folder, and an id that it has
_uncommitted: dict[str, tuple[object, ...]] = {}  # path: its version and the index's, when asked
_seen: dict[str, dict[str, None]] = defaultdict(dict)  # project: every value that it has held
_looked: dict[str, float] = {}
_masks: dict[str, tuple[str, ...]] = {}


def version_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mode, status.st_size, status.st_ctime_ns


def load(path: str) -> SecretFile | None:
    """Blocking. Nothing for a file that holds no secret."""
    version = version_of(path)
    if not version or stat.S_ISDIR(version[1]):
        return None
    return _parse(os.path.basename(path), os.path.realpath(path), version)


def among(paths: list[str], project: str) -> list[SecretFile]:
    """Blocking. Those that hold a secret, which is masked in that project from now on."""
    files = {file.path: file for file in map(load, paths) if file}
    remember(project, [value for file in files.values() for value in _worth_masking(file)])
    return list(files.values())


def remember(project: str, values: list[str]) -> None:
    with _lock:
        seen = _seen[project]
        if new := [value for value in values[:MAX_MASKED_VALUES] if value not in seen]:
            seen.update(dict.fromkeys(new))
            _seen[project] = dict.fromkeys(list(seen)[-MAX_MASKED_VALUES:])
            _masks[project] = ordered(_seen[project])


def values(context: Context) -> tuple[str, ...]:
    """Blocking. What the project's secret files hold, or held earlier, longest first."""
    for folder in {context.folder, context.project or context.folder}:  # a worktree lacks `.env`
        found = scan(folder, context)
        among(found.secret + found.passed, context.folder)
    _looked[context.folder] = time.monotonic()
    return _masks.get(context.folder, ())


def uncommitted_values(project: str, context: Context) -> tuple[str, ...]:
    """Blocking. What those of its secret files hold that git does not have."""
    found = scan(project, context)
    files = uncommitted(among(found.secret + found.passed, project))
    return ordered({value for file in files for value in _worth_masking(file)})


def recent_values(project: str) -> tuple[str, ...] | None:
    """Without blocking, if the files were looked at a moment ago."""
    if project in _looked and time.monotonic() - _looked[project] < RECENT_SECONDS:
        return _masks.get(project, ())
    return None


def uncommitted(files: list[SecretFile]) -> list[SecretFile]:
    """Blocking. Git is asked only about a file or an index that has changed."""
    by_repository: dict[str | None, list[SecretFile]] = defaultdict(list)
    for file in files:
        by_repository[_checkout_of(file.path)].append(file)
    left = by_repository.pop(None, [])
    for checkout, inside in by_repository.items():
        left += _not_in(str(checkout), inside)
    return left


def safe_to_diff(paths: list[str], project: str) -> list[str]:
    """Blocking. Those with no secret now, in the index or in HEAD."""
    safe = []
    for path in [path for path in paths if not load(path)][:MAX_DIFFED_FILES]:
        name, git = os.path.relpath(path, project), Git(project)
        with suppress(GitError):
            versions = (git("cat-file", "blob", f"{at}:{name}", ok=(0, 128)) for at in ("", "HEAD"))
            texts = (version.decode(errors="replace") for version in versions)
            if not any(secret_text.spans(os.path.basename(path), text) for text in texts):
                safe.append(path)
    return safe


def keeps_secret(file: SecretFile, name: str) -> bool:
    """Whether a copy under this name would have the same values hidden."""
    if not file.values:
        return True
    copy = _parse(name, file.path, file.version)
    return copy is not None and set(copy.values) >= set(file.values)


def _not_in(checkout: str, files: list[SecretFile]) -> list[SecretFile]:
    if not (data := layout.data_folder(checkout)):
        return files

    def is_known(file: SecretFile) -> bool:
        return any((data, name) in _committed for name in file.ids)

    index = 0
    with suppress(OSError):
        index = layout.of(checkout).index.stat().st_mtime_ns
    asked = [f for f in files if not is_known(f) and _uncommitted.get(f.path) != (f.version, index)]
    if ids := "".join(f"{name}\n" for file in asked for name in file.ids):
        with suppress(GitError):
            said = Git(data, GIT_DIR=data).line("cat-file", "--batch-check", stdin=ids.encode())
            _committed.update((data, row.split()[0]) for row in said.split("\n") if " blob " in row)
        _uncommitted.update((file.path, (file.version, index)) for file in asked)
    return [file for file in files if not is_known(file)]


def _checkout_of(path: str) -> str | None:
    while (path := os.path.dirname(path)) != "/":
        if os.path.lexists(f"{path}/.git"):
            return path
    return None


@lru_cache(MAX_CACHED_FILES)
def _worth_masking(file: SecretFile) -> tuple[str, ...]:
    return worth_masking(file.values)


@lru_cache(MAX_CACHED_FILES)
def _parse(name: str, path: str, version: tuple[int, ...]) -> SecretFile | None:
    _, mode, size, _ = version
    tag = hashlib.sha256(os.fsencode(path)).hexdigest()[:6]
    data = None
    if stat.S_ISREG(mode) and size <= MAX_PARSED_BYTES:
        with suppress(OSError), open(path, "rb") as file:
            data = file.read(MAX_PARSED_BYTES)
    found: tuple[str, ...] = ()
    if data is None or b"\0" in data:
        stand_in = f"orq-hidden-{tag}\n".encode()
    else:
        text = data.decode(errors="surrogateescape")
        if not (spans := secret_text.spans(name, text)):
            return None
        found = tuple(text[start:end] for start, end in spans)
        text = secret_text.replaced(text, spans, lambda n, value: _marker(tag, n, len(value)))
        stand_in = text.encode(errors="surrogateescape")
    if data is not None:  # git takes a file of another size for a changed one
        stand_in = stand_in.ljust(size, b"\n")
    return SecretFile(path, mode & 0o777, tag, stand_in, found, _ids(data), version)


def _marker(tag: str, number: int, size: int) -> str:
    """As long as the value, where that leaves room."""
    marker = f"orq-hidden-{tag}{number}"
    if len(marker) > size:
        marker = f"orq-{tag}{number}"
    return marker.ljust(size, "-")


def _ids(data: bytes | None) -> tuple[str, ...]:
    if data is None:
        return ()
    blobs = [b"blob %d\0%b" % (len(body), body) for body in {data, data.replace(b"\r\n", b"\n")}]
    hashes = (hashlib.sha1, hashlib.sha256)
    return tuple(sorted(hashed(blob).hexdigest() for blob in blobs for hashed in hashes))
