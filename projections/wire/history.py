"""Diff, undo and fork."""

from msgspec import Struct

from projections.wire.api import Act, Caller


class FileView(Struct):
    path: str
    kind: str  # created, changed or deleted
    observed: bool  # seen during a command in a shared folder: may be someone else's
    worktree: str = ""  # the isolated colleague that has it, if it was not integrated


class Diff(Struct):
    session: str
    agent: str
    request: int
    files: list[FileView]
    patch: str
    undone: bool
    unrecorded: int = 0  # commands whose changes are missing, as after a full disk


class Undo(Act, kw_only=True):
    yes: bool = False  # also take back every observed change
    confirmed: list[str] = []  # or only if these are all of them


class Undone(Struct):
    session: str
    agent: str
    request: int
    files: list[FileView]
    redone: bool  # what it took back was an undo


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
