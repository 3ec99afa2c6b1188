"""A task is a folder: `task.toml`, `repo/` to work on, and perhaps `hidden/` and `solution/`.

An eval works from its own copy of each, so a task cannot change under it.
"""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from pathspec import GitIgnoreSpec

from cli.errors import USAGE, Failure

TASK_FILE = "task.toml"
PARTS = ("repo", "hidden", "solution")
MAX_TEXT_BYTES = 500_000
OPTIONAL = "setup, known_failures, origin, expect, check_seconds"
LITTER = (".git", "__pycache__", ".pytest_cache", ".DS_Store")


class TaskFile(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    request: str
    check: str
    editable: list[str]
    setup: str | None = None
    known_failures: list[str] = []
    origin: str | None = None  # a repository that has the fix
    expect: str | None = None
    check_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 120


@dataclass(frozen=True)
class Task:
    name: str
    file: TaskFile
    repo: Path
    hidden: Path
    solution: Path
    digest: str
    made: frozenset[str] = frozenset()  # the paths in `repo` that the setup added


def find(folder: Path, wanted: list[str]) -> list[Path]:
    """The tasks in `folder`, or `folder` if it is one. Half a task counts, so as to be reported."""
    if not folder.is_dir():
        way = "Name a folder of tasks, or add --init to write examples there"
        raise Failure(f"{folder} is not a folder. {way}.", USAGE)
    if (folder / TASK_FILE).exists():
        found = [folder]
    else:
        inner = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
        found = [p for p in inner if (p / TASK_FILE).exists() or (p / "repo").is_dir()]
    if not found:
        raise Failure(f"{folder} has no task: a folder with {TASK_FILE} and repo/ in it.", USAGE)
    names = [path.name for path in found]
    wanted = [name.rstrip("/") for name in wanted]
    if unknown := [name for name in wanted if name not in names]:
        raise Failure(f"There is no task {unknown[0]!r}. There are: {', '.join(names)}.", USAGE)
    return [path for path in found if path.name in (wanted or names)]


def load(source: Path, scratch: Path) -> Task:
    file = _read(source / TASK_FILE)
    if not (source / "repo").is_dir():
        raise Failure(f"{source} has no repo/ folder, with the files to work on.", USAGE)
    own = scratch / "tasks" / source.name
    repo, hidden, solution = parts = [own / part for part in PARTS]
    digest = hashlib.sha256(msgspec.json.encode(file))
    for part in parts:
        if (source / part.name).is_dir():
            copy(source / part.name, part)
        for name in files(part):
            digest.update(ascii((part.name, name, fingerprint(part / name))).encode())
    return Task(source.name, file, repo, hidden, solution, digest.hexdigest())


def read_text(path: Path) -> str:
    if not path.is_file():
        raise Failure(f"There is no file {path}.", USAGE)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise Failure(f"{path} is larger than {MAX_TEXT_BYTES:,} bytes. Shorten it.", USAGE)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(f"{path} is not UTF-8 text. Save it as UTF-8.", USAGE) from None


def copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(*LITTER))


def files(folder: Path, skip: Collection[str] = ()) -> Iterator[str]:
    """Files and links, in order, by their path from `folder`. No link is followed."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent).relative_to(folder)
        kept = {n for n in folders + names if n not in LITTER and str(here / n) not in skip}
        folders[:] = sorted(kept.intersection(folders))
        for name in sorted(kept):
            path = os.path.join(parent, name)
            if os.path.islink(path) or os.path.isfile(path):
                yield str(here / name)


def fingerprint(path: Path) -> str:
    """Empty when there is no such file."""
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _read(path: Path) -> TaskFile:
    try:
        file = msgspec.convert(tomllib.loads(read_text(path)), TaskFile)
        file.request, file.check = file.request.strip(), file.check.strip()
        file.editable = [name.strip().removeprefix("./") for name in file.editable]
        _validate(file)
        return file
    except msgspec.ValidationError as error:
        fields = f"It needs request, check and editable (a list), and may have {OPTIONAL}"
        raise Failure(f"{path}: {error}. {fields}.", USAGE) from None
    except (ValueError, RecursionError) as error:
        raise Failure(f"{path}: {error}.", USAGE) from None


def _validate(file: TaskFile) -> None:
    if "\0" in f"{file.setup}{file.origin}":
        raise ValueError("setup or origin holds a NUL character")
    for field in ("request", "check", "editable"):
        if not any(value := getattr(file, field)) or "\0" in value:
            raise ValueError(f"{field} is empty or holds a NUL character")
    for name in file.editable:
        if ".." in name.split("/") or "\\" in name:
            raise ValueError(f"editable has {name}: write paths inside repo/, with / in them")
    GitIgnoreSpec.from_lines(file.editable)
    try:
        re.compile(file.expect or "")
    except re.error as error:
        raise ValueError(f"expect is not a regular expression: {error}") from None
