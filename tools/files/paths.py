"""File tools reach only the agent's folder, by real path, and never write git's own files."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from events.values import Need, Plan
from tools.files.secrets import is_secret_file, mask
from tools.git import layout
from tools.tool import Context, OutOfBounds, ToolError

MAX_PATH_CHARS = 4096

_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_HOME = re.compile(r"~$|(~[\w.-]*|\$HOME|\$\{HOME\})/")
_GLOB = re.compile(r"[][*?\\]")
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Place(Struct, frozen=True):
    """A path that is known to lie inside `folder`."""

    folder: str
    path: str  # real, from the folder; "." is the folder itself
    alias: str = ""  # the path as it was given, when that goes through a link

    @property
    def real(self) -> str:
        return f"{self.folder}/{self.path}"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def secret(self) -> bool:
        return is_secret_file(self.path) or (self.alias != "" and is_secret_file(self.alias))


def resolve(given: str, context: Context) -> Place:
    _check_spelling(given)
    folder = context.folder
    parts = [p for p in given.removeprefix(folder + "/").split("/") if p not in ("", ".")]
    relative = given[0] != "/" or given.startswith(folder + "/")
    if relative and ".." not in parts and not _has_link(folder, parts):
        place = Place(folder, "/".join(parts) or ".")
    else:
        place = _follow(given, folder)
    if is_state(place.real, context):
        raise OutOfBounds(f"{given} is orq's own state, which no tool may reach.")
    return place


def resolve_for_writing(given: str, context: Context) -> Place:
    place = resolve(given, context)
    check_writable(place, context)
    if given.endswith("/") or place.path == ".":
        raise ToolError(f"{given} names a folder. Give the path of a file.")
    return place


def check_writable(place: Place, context: Context) -> None:
    if layout.has_dot_git(place.alias) or layout.belongs_to_git(place.folder, place.path):
        raise OutOfBounds(f"{place.path} belongs to git and cannot be written. Use git commands.")
    if context.deny and place.real == os.path.realpath(f"{place.folder}/orq.toml"):
        raise OutOfBounds(f"While deny rules apply, only the user changes {place.path}.")


def confirm(place: Place, plan: Plan, context: Context) -> Place:
    """A permission is for one real path, and a link may have moved while the user thought."""
    if mask(place.path, context.secrets) not in (need.subject for need in plan.needs):
        raise OutOfBounds("The path leads elsewhere than when it was permitted. Call again.")
    return place


def need(tool: str, kind: Literal["read", "change"], place: Place) -> Need:
    secret = place.secret
    free = kind == "read" and not secret
    hooks = layout.hooks_folder(place.folder) if kind == "change" else None
    hook = hooks is not None and within(place.real, hooks)  # the user's own git will run it
    return Need(
        tool,
        kind,
        subject=place.path,
        aliases=(place.alias,) if place.alias else (),
        free=free,
        guard="secret" if secret else "outside" if hook else "",
        rule="" if free else f"{tool}({_pattern(place.path, alone=secret or hook)})",
    )


def is_state(real: str, context: Context) -> bool:
    """A worktree lives inside orq's state, and is still its agent's to use."""
    return within(real, context.home) and not context.folder.startswith(context.home + "/")


def open_parent(place: Place, create: bool = False) -> int:
    """A descriptor of the folder that holds `place`, reached without following any link.

    So a command that swaps a folder for a link, after the path was resolved, leads no tool out.
    """
    parent = os.open(place.folder, _FOLDER_FLAGS)
    for part in place.path.split("/")[:-1]:
        try:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=parent)
                    os.fsync(parent)
            child = os.open(part, _FOLDER_FLAGS, dir_fd=parent)
        finally:
            os.close(parent)
        parent = child
    return parent


def open_for_reading(place: Place) -> int:
    """Never waits, even for a pipe."""
    parent = open_parent(place)
    try:
        return os.open(place.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    finally:
        os.close(parent)


def missing(place: Place) -> ToolError:
    return ToolError(f"{place.path} does not exist. Use leer on a folder to see what it holds.")


def _check_spelling(given: str) -> None:
    if not given.strip():
        raise OutOfBounds('The path is empty. Give one from the project\'s root, which is ".".')
    if len(given) > MAX_PATH_CHARS:
        raise OutOfBounds(f"The path is over {MAX_PATH_CHARS} characters.")
    if _CONTROL.search(given):
        raise OutOfBounds(f"The path {given!r} holds a control character.")
    if _HOME.match(given):
        raise OutOfBounds(f"{given} is in the home folder. Tools reach only the project.")


def _has_link(folder: str, parts: list[str]) -> bool:
    for part in parts:
        folder = f"{folder}/{part}"
        if os.path.islink(folder):
            return True
    return False


def _follow(given: str, folder: str) -> Place:
    spelled = os.path.join(folder, given)
    real = os.path.realpath(spelled)
    if not within(real, folder):
        tmp = " Only commands reach /tmp." * given.startswith("/tmp/")
        raise OutOfBounds(f"{given} leads outside the project. Tools reach only {folder}.{tmp}")
    path = os.path.relpath(real, folder)
    # realpath gives up at a loop, and leaves the links after it unresolved.
    if _has_link(folder, path.split("/")):
        raise OutOfBounds(f"{given} goes through a loop of links.")
    _check_spelling(f"./{path}")
    alias = os.path.relpath(spelled, folder)
    return Place(folder, path, "" if alias == path or alias.startswith("../") else alias)


def expand_home(path: str, env: Mapping[str, str]) -> str:
    """`~` is the sender's home, which need not be the daemon's."""
    if path == "~" or path.startswith("~/"):
        return env.get("HOME", os.path.expanduser("~")) + path[1:]
    return path


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _pattern(path: str, alone: bool) -> str:
    """The file's folder, or the file alone when that folder would be the whole project."""
    parent = path.rpartition("/")[0]
    whole = parent and not alone
    text = _GLOB.sub(r"\\\g<0>", parent if whole else path) + ("/**" if whole else "")
    if text[-1] == " ":  # a rule's outer spaces are dropped
        text = text[:-1] + "[ ]"
    # Without a slash, a pattern would match that name in every folder.
    return text if parent and text[0] not in "!# " else f"/{text}"
