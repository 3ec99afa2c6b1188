"""A task is a folder: `task.toml`, `repo/` to work on, and perhaps `hidden/` for the check alone.

An eval works from its own copy of each, so a task cannot change under it.
"""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from pathspec import GitIgnoreSpec

from cli.errors import USAGE, Failure

TASK_FILE = "task.toml"
MAX_TEXT_BYTES = 500_000
LITTER = (".git", "__pycache__", ".pytest_cache", ".DS_Store")
# What a runner prints only when it got to the end, with nothing failed or skipped.
CLOSING_LINES = {
    "unittest": r"^Ran [1-9]\d* tests? in .*\n\nOK$",
    "pytest": r"^(=+ )?\d+ passed(, \d+ (warnings?|deselected|subtests passed))* in ",
}


class TaskFile(msgspec.Struct, forbid_unknown_fields=True):
    request: str
    check: str
    editable: list[str]
    expect: str | None = None
    check_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 120


@dataclass(frozen=True)
class Task:
    name: str
    file: TaskFile
    expect: str  # the file's, else its runner's closing line
    repo: Path
    hidden: Path
    digest: str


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
    file, expect = _read(source / TASK_FILE)
    if not (source / "repo").is_dir():
        raise Failure(f"{source} has no repo/ folder, with the files to work on.", USAGE)
    repo, hidden = parts = [scratch / "tasks" / source.name / part for part in ("repo", "hidden")]
    digest = hashlib.sha256(msgspec.json.encode(file))
    for part in parts:
        if (source / part.name).is_dir():
            copy(source / part.name, part)
        for name in files(part):
            digest.update(ascii((part.name, name, fingerprint(part / name))).encode())
    return Task(source.name, file, expect, repo, hidden, digest.hexdigest())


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


def files(folder: Path) -> Iterator[str]:
    """Files and links, in order, by their path from `folder`. No link is followed."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in LITTER)
        for path in (Path(parent, name) for name in sorted(names + folders) if name not in LITTER):
            if os.path.islink(path) or os.path.isfile(path):
                yield str(path.relative_to(folder))


def fingerprint(path: Path) -> str:
    """Empty when there is no such file."""
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _read(path: Path) -> tuple[TaskFile, str]:
    try:
        file = msgspec.convert(tomllib.loads(read_text(path)), TaskFile)
        file.request, file.check = file.request.strip(), file.check.strip()
        file.editable = [name.strip().removeprefix("./") for name in file.editable]
        return file, _checked(file)
    except msgspec.ValidationError as error:
        fields = "It takes request, check and editable (a list), and may have expect, check_seconds"
        raise Failure(f"{path}: {error}. {fields}.", USAGE) from None
    except (ValueError, RecursionError) as error:
        raise Failure(f"{path}: {error}.", USAGE) from None


def _checked(file: TaskFile) -> str:
    """The pattern that a passing check prints."""
    for field in ("request", "check", "editable"):
        if not any(value := getattr(file, field)) or "\0" in value:
            raise ValueError(f"{field} is empty or holds a NUL character")
    for name in file.editable:
        if ".." in name.split("/") or "\\" in name:
            raise ValueError(f"editable has {name}: write paths inside repo/, with / in them")
    GitIgnoreSpec.from_lines(file.editable)
    if file.expect is None:
        runners = [line for name, line in CLOSING_LINES.items() if name in file.check]
        if not runners:
            raise ValueError(
                "expect is missing. Code can end a check early with status 0, so give a pattern "
                'that it prints only once all has passed, or "" to trust the status alone'
            )
        return "|".join(runners)
    try:
        return re.compile(file.expect).pattern
    except re.error as error:
        raise ValueError(f"expect is not a regular expression: {error}") from None
