"""Agents, their sessions, requests and questions, and the shapes that all routes share."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple

from events.values import Guard, Line, Mode, QuestionKind, Status, Usage

State = Literal["idle", "working", "waiting", "asking", "retrying", "dismissed", "damaged"]
BUSY: tuple[State, ...] = ("working", "waiting", "asking", "retrying")
OPEN = ("accepted", "waiting")  # the statuses of a request that has no result yet
MAX_UPLOADS = 10
MAX_UPLOAD_BYTES = 10_000_000  # of one message's attachments together
MAX_KEY_CHARS = 200
# For the description alone: the daemon checks these itself, to say in plain words what is wrong.
_NOT_BLANK = r"[^\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_BASE64 = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
Task = Annotated[str, Meta(extra_json_schema={"pattern": _NOT_BLANK})]
Key = Annotated[str, Meta(extra_json_schema={"maxLength": MAX_KEY_CHARS})]


class Spend(Struct):
    """`Usage`, with every field written out."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    dollars: float = 0.0
    unpriced_tokens: int = 0  # above 0, `dollars` is not the whole cost

    @classmethod
    def of(cls, usage: Usage) -> "Spend":
        return cls(*astuple(usage))

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*map(astuple, spends), strict=True)))


class AgentView(Struct):
    name: str
    parent: str | None
    state: State
    session: str
    project: str  # its name
    path: str  # the project's folder
    folder: str  # where this agent works
    detail: str  # the tool in use, whom it waits for, why it retries
    retry_at: float | None
    subagent: bool
    type: str  # its agent type; empty for orq's own
    model: str
    branch: str
    request: int | None  # the one that it serves, else its latest
    task: str  # the start of that request's text
    status: Status | None  # that request's, once it is over
    queued: int
    opened_at: float
    since: float  # when that request began
    updated_at: float
    turns: int
    usage: Spend  # its own and its subagents'
    lines: list[Line]
    latest: int | None = None  # the last request that it received, which may still be queued
    title: str = ""  # the start of its first task
    generated: bool = False  # orq chose its name
    mode: Mode = "ask"  # of `request`
    context_tokens: int = 0  # about how large its next model request is
    window: int = 0  # the tokens that its model takes


class SessionView(Struct):
    session: str
    agent: str
    project: str
    path: str
    state: State
    task: str
    status: Status | None
    agents: int
    opened_at: float
    updated_at: float
    usage: Spend
    damaged: list[int] = []  # the `seq` of each event that cannot be read
    title: str = ""  # the start of its first task


class QuestionView(Struct):
    id: str
    kind: QuestionKind
    agent: str
    chain: list[str]  # from the session's first agent down to the one that asks
    session: str
    project: str
    path: str
    request: int  # the user's request that it holds up
    tool: str
    text: str  # one sentence; for the kind `question`, the agent's own words
    preview: str  # the diff, the whole command, or the held message
    rules: list[str]  # what `always` saves; empty when it is not on offer
    line: Line | None
    at: float
    subject: str = ""  # what the call is about, in brief
    guards: list[Guard] = []  # what makes it more than an ordinary change or command
    missing: str = ""  # why a line needs more balance
    is_diff: bool = False  # the preview shows changes to files
    why: str = ""  # the guards, as a clause
    options: list[str] = []  # answers that the agent suggests; any other text will do too
    rules_in_words: list[str] = []  # each of `rules`, as in `edit ./a.py`


class Command(Struct):
    command: str
    exit: int | None


class WorktreeView(Struct):
    """As of the agent's last save."""

    folder: str
    branch: str
    conflicts: list[str] | None = None  # what an integration would stop at; None if not known
    behind: list[str] = []  # ignored and secret files, which no integration brings
    off_branch: list[str] = []  # changed files that the branch cannot hold


# `passed`: in its own worktree. `checking`: merged with the project. `held`: the user must decide.
AttemptState = Literal["working", "passed", "checking", "integrated", "held", "failed", "cancelled"]


class AttemptView(Struct):
    agent: str
    request: int
    model: str
    branch: str
    state: AttemptState
    why: str
    usage: Spend
    files: list[str]


class RequestView(Struct):
    session: str
    agent: str
    request: int
    status: Status | Literal["accepted", "waiting"]  # `waiting`: on one of `questions`
    text: str  # the result
    usage: Spend  # with everything that it brought
    task: str
    sender: str | None
    seq: int  # of its `request_received`
    files: list[str]
    commands: list[Command]
    questions: list[QuestionView]
    worktree: WorktreeView | None = None  # its agent's
    attempts: list[AttemptView] = []  # of `--tries`
    refused: bool = False  # no work began: the check passed already, or a setting cannot hold
    commands_partial: bool = False  # an outside program may have run others, and not said so


class Report(Struct):
    """Everything to know about a session after a night's run."""

    summary: SessionView
    agents: list[AgentView]
    requests: list[RequestView]  # not the subagents'
    questions: list[QuestionView]


class Caller(Struct, kw_only=True, forbid_unknown_fields=True):
    """Where a client runs, and what it sets above that folder's settings."""

    folder: str
    env: dict[str, str] = {}
    settings: dict[str, Any] = {}  # dotted keys, such as `model.name`, `yes`, `allow`


class Upload(Struct, forbid_unknown_fields=True):
    """An image or a text file. The daemon tells which from the data."""

    name: str
    data: Annotated[bytes, Meta(extra_json_schema={"pattern": _BASE64})]


class Send(Caller, kw_only=True):
    text: Task
    agent: str = ""  # NAME or NAME@PROJECT; empty for any free agent
    new: bool = False
    steer: bool = False
    key: Key = ""
    type: str = ""
    worktree: bool = False  # a new agent works in its own worktree, from the current commit
    tries: int = 0  # attempts at once, of which the first to pass the setting `check` is taken
    models: list[str] = []  # those that the attempts take turns through
    attachments: list[Upload] = []
    mode: Mode | None = None  # without it, the setting `yes` decides between `ask` and `yes`
    compact: bool = False  # summarise the conversation; `text` may say what to keep


class Accepted(Struct):
    session: str
    agent: str
    request: int
    seq: int  # of its `request_received`: follow from the one before
    created: bool = False
    recalled: bool = False
    joined: bool = False  # a repeated key, or steering
    warnings: list[str] = []


class Act(Caller, kw_only=True):
    agent: str
    request: int = 0  # 0: the running or latest one


class Integrate(Act, kw_only=True):
    markers: bool = False  # merge also what conflicts, with markers


class SetMode(Act, kw_only=True):
    mode: Mode


class Talk(Caller, kw_only=True):
    agent: str
    other: str  # NAME@PROJECT
    topic: str


class Reply(Struct, forbid_unknown_fields=True):
    answer: str  # yes, no or always; for an agent's own question, any text or an option's number
    why: str = ""


class Answering(Reply):
    id: str = ""  # the question's, from the path


class Done(Struct):
    text: str


class Problem(Struct):
    """The body of every answer that is not 200."""

    error: str
    candidates: list[str] = []  # for an ambiguous or mistyped name
    usage: bool = False  # wrong usage, settings or name: waiting will not help


class DaemonStatus(Struct):
    running: bool
    pid: int | None = None
    build: str = ""
    seq: int = 0  # of the last committed event
    problem: str = ""  # why the log cannot be written


class Delta(Struct):
    """Text of a turn in flight. Never stored: the turn's `model_turn` has it whole."""

    session: str
    agent: str
    text: str
    thinking: bool = False  # the model's reasoning, and no part of its answer
    call: str = ""  # if set, `text` is this running command's last lines, and replaces the earlier
