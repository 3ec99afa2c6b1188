"""What the folds know about one session. An agent's place in its loop is here, and nowhere else."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Literal

from msgspec import Struct, field

from events.kinds import (
    AttemptChecked,
    CompactionStarted,
    ModelFailed,
    NoteAdded,
    QuestionAsked,
    RequestStopped,
    ResultReturned,
    ToolReturned,
    WorkSaved,
)
from events.values import (
    Attachment,
    Change,
    Facts,
    HookSaid,
    Line,
    Model,
    Part,
    Plan,
    Profile,
    Terms,
    ToolClass,
    Usage,
    Verdict,
)
from projections.state.messages import Memory

Phase = Literal["queued", "thinking", "calling", "ended", "over"]
ReplyKind = Literal[
    "calls", "answer", "pause", "empty", "cut", "overflow", "refused", "call_as_text", "unknown"
]
LineKey = tuple[str, str, str, str, str]


class Ran(Struct, frozen=True):
    """A command of a request, for its receipt."""

    command: str
    exit: int | None
    facts: Facts
    seq: int  # of its result


class Call(Struct, eq=False):
    id: str
    name: str
    input: bytes
    kind: ToolClass
    by: Literal["model", "check", "setup", "program", "own", "hook"] = "model"
    stage: Literal["new", "asking", "running", "done"] = "new"
    plan: Plan = Plan()
    question: int = 0
    seq: int = 0  # of its `tool_called`
    subagent: str = ""
    result: ToolReturned | None = None
    subject_argument: str | None = None  # as its agent's prompt declares
    denied: bool = False
    user_said: str = ""  # with the answer to its question
    about: "Call | None" = None  # a hook's: the call that it runs before or after
    hooked: bool = False  # hooks have been started for it
    hooks_said: HookSaid | None = None  # the strongest decision of those that ran before it


class Attempt(Struct, eq=False):
    task: "Request"
    verdict: Verdict | None = None
    why: str = ""
    files_were: str = ""  # when its check ran
    stale: int = 0  # times that they had changed by its integration


class Tries(Struct, eq=False):
    models: tuple[Model, ...]
    first_check: AttemptChecked | None = None  # before any work
    attempts: dict[int, Attempt] = {}  # by request


class Request(Struct, eq=False):
    id: int
    agent: str
    text: str
    terms: Terms
    seq: int
    parent: "Request | None" = None  # the request during which it was given
    line: Line | None = None
    attachments: tuple[Attachment, ...] = ()  # until it is over
    compacts: bool = False
    tries: Tries | None = None
    phase: Phase = "queued"
    started_at: float = 0.0
    stop: RequestStopped | None = None
    result: ResultReturned | None = None

    turns: int = 0
    attempts: int = 0  # every model call, whatever came of it
    reply: ReplyKind = "empty"  # what the last turn amounted to
    answer: str = ""
    answers: int = 0  # turns that ended with no call
    unread: tuple[str, ...] = ()
    was_denied: bool = False  # one of its calls
    bad_replies: int = 0  # running
    repeats: int = 0  # turns running with the same calls and results
    last_calls: int = 0  # their checksum
    failure: ModelFailed | None = None  # the outage being waited out
    commands_partial: bool = False  # its program may have run others, and not said so
    unheld: bool = False  # its program cannot be held to a setting, so it was sent nothing
    failures: int = 0
    failing_since: float = 0.0
    on_fallback: bool = False
    switched_at: float = 0.0  # to or from it, during this outage
    compaction: CompactionStarted | None = None
    dropped_thinking: bool = False
    check: str = ""  # the command that decides whether it succeeded
    checked: bool = False
    last_check: Ran | None = None
    failed_checks: int = 0  # since the model last made a call
    questions: tuple[str, ...] = ()  # a colleague's, of this turn: they become its result
    steers: tuple[str, ...] = ()

    round: "list[Request]" = []  # tasks given since the last wake, in order
    outstanding: int = 0  # those with no result yet
    colleagues: int = 0  # opened at any depth; kept on the user's request
    spent: Usage = Usage()  # with everything that it brought
    queued: dict[str, None] = {}  # agents whose command waits for a slot; on the user's request
    queued_since: float = 0.0
    queued_seconds: float = 0.0  # before that; its time limit does not count them
    files: dict[str, None] = {}  # an ordered set
    below: dict[str, None] = {}  # those that colleagues changed in its folder
    line_counts: dict[str, tuple[int, int] | None] = {}  # added and removed; None: not counted
    net: dict[str, Change | None] = {}  # its changes to a file as one; None: another came between
    commands: list[Ran] = []

    @property
    def origin(self) -> "Request":
        """The user's request, or the line's, that brought this one."""
        return self.parent.origin if self.parent else self


class Agent(Struct, eq=False):
    name: str
    profile: Profile
    opened_at: float
    parent: "Agent | None" = None
    subagent_of: str = ""  # the call that it answers
    colleagues: "list[Agent]" = []
    subagents: int = 0
    dismissed: bool = False
    generated: bool = False  # orq chose its name
    first: Request | None = None
    updated_at: float = 0.0

    queue: list[Request] = []  # the first is being served
    latest: Request | None = None
    calls: dict[str, Call] = {}  # of the turn in hand
    open_calls: int = 0
    open_hooks: int = 0  # among those
    last_call: Call | None = None  # the latest to return, while hooks may be about it
    turns: int = 0
    usage: Usage = Usage()
    asked_at: float = 0.0  # when its last model turn began
    paused_at_turn: int | None = None  # the last that came too late for the short cache

    memory: Memory = field(default_factory=Memory)
    notes: list[NoteAdded] = []
    instructions: str = ""  # hash of the project file as it last read it
    update: str = ""  # that file, when it is not the one in its prompt
    situation: dict[str, str] = {}  # what it was last told of where it is, by topic
    guided: dict[str, str] = {}  # the instructions for parts of the project that M holds
    summary: str = ""
    seen: dict[str, str] = {}
    made: dict[str, list[str]] = {}  # path: its versions since someone else last wrote it

    prepared: bool = False  # its worktree's set-up command has run
    unsaved: bool = False  # its worktree may hold work that its branch does not
    held_up: str = ""  # why its call cannot start: it waits for a slot or a worker
    saved: WorkSaved | None = None  # the latest
    conversation: str = ""  # an outside program's id for it
    prompted: int = 0  # messages that the program has been sent
    in_flight: bool = False  # and has not answered

    @property
    def request(self) -> Request | None:
        return self.queue[0] if self.queue else None

    @property
    def busy(self) -> bool:
        return bool(self.queue) or self.unsaved

    @property
    def steered(self) -> bool:
        return any(note.steer for note in self.notes)

    def must_sync(self, call: Call) -> bool:
        """Whether harm could follow if a power cut took the call or its result from the log.

        A worker would outlive the cut, and keep a command's job under a name that is used again.
        """
        return call.kind != "read" and (self.profile.remote or not call.plan.read_only)

    @property
    def is_new(self) -> bool:
        """Whether it is one of the user's, at the request that opened it."""
        return not self.parent and self.request is self.first

    @property
    def native(self) -> bool:
        """Whether orq asks the model for its turns."""
        return not (self.profile.program or self.profile.attached)

    def is_users_command(self, call: Call) -> bool:
        """The user typed it, so no rule binds it. A colleague's check is its parent's words."""
        if call.by != "check":
            return call.by == "setup"
        parent = self.queue[0].parent
        return not parent or parent.tries is not None

    @property
    def owner(self) -> "Agent":
        """Whose temporary folder and background commands it uses: a subagent has none."""
        return self.parent if self.subagent_of and self.parent else self

    @property
    def chain(self) -> "list[Agent]":
        """From the session's first agent down to this one."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def tree(self) -> "list[Agent]":
        """This agent and all the colleagues that it brought, parents first."""
        return [self, *(agent for colleague in self.colleagues for agent in colleague.tree)]


class Session(Struct, eq=False, weakref=True):
    id: str
    keep_memory: bool = False  # also of subagents that have returned
    project: str = ""
    agents: dict[str, Agent] = {}
    requests: dict[int, Request] = {}
    questions: dict[int, QuestionAsked] = {}  # the open ones
    asked: int = 0
    keys: dict[str, int] = {}  # a sender's key: the request that a repeat joins
    keyed: dict[str, int] = {}  # the same key: a checksum of what was sent with it
    lines: dict[LineKey, Line] = {}
    writers: dict[str, str] = {}  # file version: who wrote it
    changed_at: dict[tuple[str, str], int] = {}  # folder and path: the `seq` of its last change
    undone_at: dict[str, tuple[float, int]] = {}  # path: the time and `seq` of its last undo
    windows: dict[Model, int] = {}  # the window that its server stated
    refusals: dict[Model, dict[Part, int]] = {}  # what its server refused; the most `max_tokens`
    warned: bool = False
    damaged: list[int] = []
    chain: bytes = b""  # the last link of its hash chain

    @property
    def first(self) -> Agent:
        """The agent that the user opened."""
        return next(iter(self.agents.values()))

    @property
    def team(self) -> list[Agent]:
        """Every agent but the subagents."""
        return [agent for agent in self.agents.values() if not agent.subagent_of]

    @property
    def project_name(self) -> str:
        return PurePath(self.project).name

    @property
    def busy(self) -> bool:
        """Whether it has work outstanding. A damaged session does none."""
        return not self.damaged and any(agent.busy for agent in self.agents.values())

    def model(self, request: Request) -> Model:
        if request.on_fallback and request.terms.fallback:
            return request.terms.fallback
        return self.own_model(request)

    def refused(self, model: Model) -> Mapping[Part, int]:
        return self.refusals.get(model, {}) if self.refusals else {}

    def own_model(self, request: Request) -> Model:
        agent, terms = self.agents[request.agent], request.terms
        if agent.subagent_of and agent.parent:
            return terms.subagent_model or agent.parent.profile.model or terms.model
        return agent.profile.model or terms.model

    def window(self, request: Request) -> int:
        model = self.model(request)
        if not self.windows:
            return model.window
        return min(model.window, self.windows.get(model, model.window))
