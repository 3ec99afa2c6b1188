"""Diff, undo and fork, and looking after the state folder."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from projections.wire.api import Act, Caller, Command

KEPT_REQUESTS = 20


class FileView(Struct):
    path: str
    kind: str  # created, changed or deleted
    observed: bool  # seen during a command in a shared folder: may be someone else's
    worktree: str = ""  # the isolated colleague that has it, if it was not integrated
    added: int | None = None  # lines, in a diff; none for a binary file or one that was not kept
    removed: int | None = None
    undone: bool = False


class Select(Act, kw_only=True):
    """With no `request`: the last one that changed a file, or one of `paths`."""

    paths: list[str] = []  # files or folders, from the caller's folder; none: every file
    all: bool = False  # every request of the agent


class Review(Select, kw_only=True):
    stat: bool = False  # leave the patch out
    at: int | None = None  # a `seq`: as things stood just after that event


class Diff(Struct):
    session: str
    agent: str
    request: int  # with `all`, the latest
    files: list[FileView]
    patch: str
    undone: bool  # all of it
    unrecorded: int = 0  # commands whose changes are missing, as after a full disk
    earlier: bool = False  # the latest request changed nothing, so this is an earlier one
    check: Command | None = None  # of `request`, with the status of its last run, if it had one
    headings: dict[int, str] = {}  # the lines of `patch`, from 0, where a worktree's files begin


class Undo(Select, kw_only=True):
    """With neither `request` nor `paths`, it never goes back past the latest request."""

    yes: bool = False  # take back every observed change, and leave what cannot be restored
    confirmed: list[str] = []  # or only if these are all the files of both kinds
    redo: bool = False  # bring back what was undone, even if other files were not


class Left(Struct):
    """A file that an undo does not restore."""

    path: str
    why: str


class UndoPlan(Struct):
    session: str
    agent: str
    request: int
    files: list[FileView]  # as the undo would change them
    redo: bool
    left: list[Left]
    unrecorded: int
    earlier: bool  # to undo it, name its `request`
    notes: list[str] = []  # what stays outside the files, such as commits


class Undone(Struct):
    session: str
    agent: str
    request: int
    files: list[FileView]
    redone: bool  # what it took back was an undo
    left: list[Left] = []
    notes: list[str] = []


class Fork(Caller, kw_only=True):
    session: str
    at: int
    name: str = ""
    model: str = ""


class Forked(Struct):
    session: str
    agent: str
    folder: str
    branch: str
    names: dict[str, str]  # each agent's new name, by its old one
    inexact: list[str] = []  # files of which no copy was kept: as they are now, or left out


class Collect(Struct):
    dry_run: bool = False
    keep: Annotated[int, Meta(ge=0)] = KEPT_REQUESTS  # of each project's requests with changes
    all: bool = False  # also what is precious, and small old versions
    seen: int = 0  # the `seq` of the dry run that the user agreed to


class Freeable(Struct):
    kind: Literal["versions", "worktree", "temporary"]
    name: str  # a path; empty for the old versions of all files
    bytes: int
    count: int = 1
    precious: str | None = None  # why it takes a yes
    agent: str | None = None


class Collected(Struct):
    items: list[Freeable]  # what went or, in a dry run, could go
    before: int  # bytes in the state folder
    after: int
    seq: int


class Relocate(Caller, kw_only=True):
    old: str = ""  # the project's old path or name; empty if only one fits


class Relocated(Struct):
    old: str
    new: str
    agents: list[str]
