"""What the log can show of finished work: a branch of it, a line's origin, a step that broke."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from events.values import Status
from projections.wire.api import Act, Caller, Spend
from projections.wire.history import FileView, Left
from projections.wire.queries import Query


class Run(Struct):
    """A command, and how it ended."""

    command: str
    exit: int | None  # none: it was stopped, or could not start
    output: str = ""  # its last lines
    is_check: bool = False
    agent: str | None = None  # none: the user ran it

    @property
    def passed(self) -> bool:
        return self.exit == 0


class Land(Act, kw_only=True):
    """With no `request`: every request of the agent."""

    branch: str
    paths: list[str] = []  # files or folders, from the caller's folder; none: every file
    onto: str | None = None  # a commit, in place of the current one
    check: str | None = None  # in place of the request's own; empty to run none
    dry_run: bool = False  # make no branch, and run no check


class Blocked(Struct):
    """A change that cannot go on the branch, and so stops all the others."""

    path: str
    why: str
    lines: str = ""  # those that it rests on, as a diff from the committed ones


class Commit(Struct):
    id: str
    request: int
    subject: str


class Landed(Struct, kw_only=True):
    session: str
    agent: str
    branch: str
    made: bool = False  # not in a dry run, with anything `blocked`, or with no `commits`
    base: str  # empty in a repository that has no commit
    commits: list[Commit] = []
    files: list[FileView] = []
    blocked: list[Blocked] = []
    left: list[Left] = []  # changed, and not on the branch: ignored, secret, in a submodule
    check: Run | None = None  # on the branch's own files
    usage: Spend
    description: str = ""  # Markdown, for a pull request
    notes: list[str] = []


class Why(Caller, kw_only=True):
    path: str  # from the caller's folder
    line: Annotated[int, Meta(ge=1)]


class Author(Struct, kw_only=True):
    """The step that wrote a line."""

    session: str
    agent: str
    request: int
    seq: int
    at: float
    path: str  # where the line was then
    line: int
    tool: str  # empty for an outside program's own edit
    subject: str
    observed: bool  # seen during a command in a shared folder: may be someone else's
    asked: list[str]  # the user's request, then what they added before this step
    task: str | None  # what another agent asked of this one
    reason: str  # what the agent last said before the step
    status: Status | None
    answer: str
    checks: list[Run]  # the commands that followed, until the user's request ended


class Origin(Struct):
    path: str
    line: int
    text: str
    author: Author | None  # none: no agent wrote it
    unkept: int = 0  # later changes that could not be read, any of which may have written it
    rivals: list[Author] = []  # wrote it too, in other worktrees, and may as well be its source


class Bisect(Act, kw_only=True):
    """With no `request`: every request of the agent."""

    check: Annotated[str, Meta(min_length=1)]
    key: str = ""  # any unique text, by which to ask how far it is


class BisectQuery(Query, kw_only=True):
    key: str


class Trial(Struct, kw_only=True):
    """One run of a bisect's check, on the files from just before or after a step."""

    step: int  # from 1
    steps: int
    is_after: bool
    passed: bool | None = None  # none while it runs


class Step(Struct, kw_only=True):
    agent: str
    request: int
    seq: int  # of its result
    tool: str  # empty for an undo, an integration or an outside program
    subject: str
    reason: str
    files: list[FileView]


class Bisected(Struct, kw_only=True):
    session: str
    agent: str
    # `step` broke it; something else did, just before `step`; it never passed; it still passes.
    verdict: Literal["step", "between", "failing", "passing"]
    step: Step | None = None
    fork_at: int | None = None  # the event from which `orq fork` retries
    steps: int  # that changed files
    runs: int
    check: Run  # the earliest failure that was seen, if there was one
    inexact: list[str] = []  # files of which no copy was kept: as they are now, or left out
