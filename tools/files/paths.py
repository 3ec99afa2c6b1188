"""What file tools reach, by real path: the agent's folder, its temporary folder, and the folders
that the user opened. They never write git's own files.
"""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from events.values import Guard, Need, Plan
from tools.files.credentials import is_credential
from tools.files.secrets import is_secret_file, mask
from tools.git import layout
from tools.tool import Context, OutOfBounds, ToolError

MAX_PATH_CHARS = 4096
TMP = "/tmp"
# Other people's code: large, often hard-linked to a cache, and its keys are only test data.
DEPENDENCIES = {"node_modules", "site-packages", "__pycache__"}

_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_HOME = re.compile(r"~$|(~[\w.-]*|\$HOME|\$\{HOME\})/")
_GLOB = re.compile(r"[][*?\\]")
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Place(Struct, frozen=True):
    """A path that is known to lie inside `folder`."""

    folder: str
    path: str  # real, from the folder; "." is the folder itself
    alias: str = ""  # the path as it was given, when that goes through a link
    # Set when `folder` is not the agent's own: what the agent calls it. `path` then starts with it.
    mount: str = ""
    scratch: bool = False  # `folder` is the agent's temporary one

    @property
    def inside(self) -> str:
        if not self.mount:
            return self.path
        return self.path.removeprefix(self.mount).lstrip("/") or "."

    @property
    def real(self) -> str:
        return f"{self.folder}/{self.inside}"

    @property
    def name(self) -> str:
        return self.inside.rpartition("/")[2]

    @property
    def aliases(self) -> tuple[str, ...]:
        """Its other spellings, which deny rules bind too."""
        return tuple(filter(None, (self.alias, self.mount and self.inside)))

    @property
    def is_dependency(self) -> bool:
        return not DEPENDENCIES.isdisjoint(self.inside.split("/"))

    def at(self, inside: str) -> "Place":
        """Another real path of the same folder."""
        if not self.mount:
            return Place(self.folder, inside)
        return replace(self, path=os.path.normpath(os.path.join(self.mount, inside)), alias="")

    @property
    def secret(self) -> bool:
        return is_secret_file(self.path) or (self.alias != "" and is_secret_file(self.alias))


def resolve(given: str, context: Context) -> Place:
    _check_spelling(given)
    folder = context.folder
    if _HOME.match(given):
        given = _in_home(given, context)
    parts = [p for p in given.removeprefix(folder + "/").split("/") if p not in ("", ".")]
    relative = given[0] != "/" or given.startswith(folder + "/")
    if relative and ".." not in parts and not _has_link(folder, parts):
        place = Place(folder, "/".join(parts) or ".")
    else:
        place = _follow(given, context)
    if is_state(place.real, context):
        raise OutOfBounds(f"{given} is orq's own state, which no tool may reach.")
    if is_login(place, context):
        raise OutOfBounds(f"{given} holds the user's logins, which no tool may reach.")
    return place


def resolve_for_writing(given: str, context: Context) -> Place:
    place = resolve(given, context)
    check_writable(place, context)
    if given.endswith("/") or place.inside == ".":
        raise ToolError(f"{given} names a folder. Give the path of a file.")
    return place


def check_writable(place: Place, context: Context) -> None:
    if place.mount and not place.scratch:
        _check_opened_for_writing(place, context)
    if layout.has_dot_git(place.alias) or layout.belongs_to_git(place.folder, place.inside):
        raise OutOfBounds(f"{place.path} belongs to git and cannot be written. Use git commands.")
    is_ruled = context.deny or context.ask
    if is_ruled and _within_any_case(place.real, os.path.realpath(f"{place.folder}/orq.toml")):
        raise OutOfBounds(f"While ask or deny rules apply, only the user changes {place.path}.")


def is_login(place: Place, context: Context) -> bool:
    if place.folder in context.skills:  # it may lie among another program's logins
        return False
    return bool(place.mount) and not place.scratch and is_credential(place.real, context.env)


def is_unreadable(place: Place, context: Context) -> bool:
    denied = context.denied("read")
    return bool(denied.patterns) and any(map(denied.covers, (place.path, *place.aliases)))


def confirm(place: Place, plan: Plan, context: Context) -> Place:
    """A permission is for one real path, and a link may have moved while the user thought."""
    if mask(place.path, context.secrets) not in (need.subject for need in plan.needs):
        raise OutOfBounds("The path leads elsewhere than when it was permitted. Call again.")
    return place


def need(tool: str, kind: Literal["read", "change"], place: Place) -> Need:
    secret = place.secret
    free = kind == "read" and not secret
    hooks = layout.hooks_folder(place.folder) if kind == "change" else None
    hook = hooks is not None and _within_any_case(place.real, hooks)  # the user's git will run it
    guard: Guard = "secret" if secret else "outside" if hook else ""
    if kind == "change" and place.mount and not (guard or place.scratch):
        guard = "unkept"
    return Need(
        tool,
        kind,
        subject=place.path,
        aliases=place.aliases,
        free=free,
        guard=guard,
        rule="" if free else f"{tool}({_pattern(place.path, alone=secret or hook)})",
    )


def is_state(real: str, context: Context) -> bool:
    """An agent's worktree and temporary folder live inside orq's state, and are its to use."""
    if not _within_any_case(real, context.home):
        return False
    in_worktree = context.folder.startswith(context.home + "/") and within(real, context.folder)
    tmp = _own_tmp(context)
    return not in_worktree and not (tmp and within(real, tmp))


def open_parent(place: Place, create: bool = False) -> int:
    """A descriptor of the folder that holds `place`, reached without following any link.

    So a command that swaps a folder for a link, after the path was resolved, leads no tool out.
    """
    parent = os.open(place.folder, _FOLDER_FLAGS)
    for part in place.inside.split("/")[:-1]:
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


def _check_spelling(given: str) -> None:
    if not given.strip():
        raise OutOfBounds('The path is empty. Give one from the project\'s root, which is ".".')
    if len(given) > MAX_PATH_CHARS:
        raise OutOfBounds(f"The path is over {MAX_PATH_CHARS} characters.")
    if _CONTROL.search(given):
        raise OutOfBounds(f"The path {given!r} holds a control character.")


def _in_home(given: str, context: Context) -> str:
    path = expand_home(re.sub(r"^\$\{?HOME\}?", "~", given), context.env)
    if path[0] != "/" or not _opened_folder(os.path.realpath(path), context):
        raise OutOfBounds(f"{given} is in the home folder. Tools reach only the project.")
    return path


def _has_link(folder: str, parts: list[str]) -> bool:
    for part in parts:
        folder = f"{folder}/{part}"
        if os.path.islink(folder):
            return True
    return False


def _follow(given: str, context: Context) -> Place:
    spelled = os.path.join(context.folder, given)
    real, tmp = os.path.realpath(spelled), _own_tmp(context)
    if within(real, context.folder):
        top = Place(context.folder, ".")
    elif tmp and within(real, tmp):
        top = Place(tmp, tmp, mount=tmp, scratch=True)
    elif opened := _opened_folder(real, context):
        top = Place(opened, opened, mount=opened)
    elif tmp and _means_own_tmp(given, context):
        top = Place(tmp, TMP, mount=TMP, scratch=True)
        os.makedirs(tmp, 0o700, exist_ok=True)
        spelled = tmp + os.path.normpath(given).removeprefix(TMP)
        real = os.path.realpath(spelled)
    else:
        top = None
    if not top or not within(real, top.folder):
        reach = ", ".join([context.folder, *context.readable, *context.writable])
        if tmp:
            reach += f" and your own {temporary_folder(context)}"
        raise OutOfBounds(f"{given} leads outside the project. Tools reach only {reach}.")
    path = os.path.relpath(real, top.folder)
    # realpath gives up at a loop, and leaves the links after it unresolved.
    if _has_link(top.folder, path.split("/")):
        raise OutOfBounds(f"{given} goes through a loop of links.")
    _check_spelling(f"./{path}")
    alias = os.path.relpath(spelled, top.folder)
    if alias == path:
        return top.at(path)
    if alias.startswith("../"):  # a link in the project may lead to an opened folder
        alias = os.path.relpath(spelled, context.folder)
    return replace(top.at(path), alias="" if alias.startswith("../") else alias)


def temporary_folder(context: Context) -> str:
    """As the agent's commands know it."""
    return TMP if context.sandbox and sys.platform == "linux" else _own_tmp(context)


def _own_tmp(context: Context) -> str:
    return context.agent and f"{context.home}/tmp/{context.agent.replace('/', '_')}"


def _means_own_tmp(given: str, context: Context) -> bool:
    """A project can itself lie under /tmp. A path beside it means the machine's, and is refused."""
    path = os.path.normpath(given)
    if temporary_folder(context) != TMP or not within(path, TMP):
        return False
    if path == TMP:
        return True
    first = "/".join(path.split("/")[:3])
    known = (context.folder, context.home, layout.main_checkout(context.folder) or "")
    return not any(within(folder, first) for folder in known)


def _opened_folder(real: str, context: Context) -> str | None:
    """The innermost of the `readable` and `writable` folders that holds it."""
    folders = map(os.path.realpath, (*context.readable, *context.writable))
    found = max((f for f in folders if within(real, f)), key=len, default=None)
    if found == "/" and real.split("/")[1] in ("proc", "sys", "dev", "run", "tmp"):
        return None  # commands have their own
    return os.path.dirname(found) if found and os.path.isfile(found) else found


def _check_opened_for_writing(place: Place, context: Context) -> None:
    real = os.path.normpath(place.real)
    if not any(within(real, os.path.realpath(folder)) for folder in context.writable):
        raise OutOfBounds(f"{place.path} is in a folder that the user opened only for reading.")
    main = layout.main_checkout(context.folder) if context.isolated else None
    if main and within(real, main):
        raise OutOfBounds(f"{place.path} is outside your own copy of the project.")


def expand_home(path: str, env: Mapping[str, str]) -> str:
    """`~` is the sender's home, which need not be the daemon's."""
    if path == "~" or path.startswith("~/"):
        return env.get("HOME", os.path.expanduser("~")) + path[1:]
    return path


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _within_any_case(path: str, folder: str) -> bool:
    """For guards: some file systems ignore letter case."""
    return within(path.casefold(), folder.casefold())


def _pattern(path: str, alone: bool) -> str:
    """The file's folder, or the file alone when that folder would be the whole project."""
    parent = path.rpartition("/")[0]
    whole = parent and not alone
    text = _GLOB.sub(r"\\\g<0>", parent if whole else path) + ("/**" if whole else "")
    if text[-1] == " ":  # a rule's outer spaces are dropped
        text = text[:-1] + "[ ]"
    # Without a slash, a pattern would match that name in every folder.
    return text if parent and text[0] not in "!# " else f"/{text}"
