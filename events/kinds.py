"""Everything that can happen. Events are frozen, past tense, and have no behaviour.

`agent` is a name, unique in its session; a subagent's is its parent's, `#` and a number.
Requests and questions are numbered from 1 in each session.
"""

from typing import Literal

from msgspec import Raw, Struct

from events.values import (
    Answer,
    Attachment,
    Change,
    Facts,
    FailureKind,
    HookSaid,
    Image,
    Line,
    Mode,
    Model,
    Part,
    Plan,
    Profile,
    Prompt,
    QuestionKind,
    Status,
    Terms,
    Usage,
    Verdict,
)


class Base(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    agent: str
    seq: int = 0
    at: float = 0.0  # seconds since the epoch
    outside: bool = False  # an input; the events up to the next input are the rules' answer to it
    ruleset: str = ""  # on an input: the version of the rules that answered it


# Agents


class AgentOpened(Base, frozen=True, tag="agent_opened"):
    """The user opened an agent: the first event of a session."""

    project: str
    profile: Profile
    generated: bool = False  # orq chose its name


class DelegationSpawned(Base, frozen=True, tag="delegation_spawned"):
    """`agent` began, as a subagent or a colleague of `parent`."""

    parent: str
    call: str
    profile: Profile
    subagent: bool = False


class AgentDismissed(Base, frozen=True, tag="agent_dismissed"):
    by: str = ""  # an agent; empty for the user


class AgentRecalled(Base, frozen=True, tag="agent_recalled"):
    pass


class AgentMoved(Base, frozen=True, tag="agent_moved"):
    """A fork gave the agent another folder."""

    profile: Profile


class FolderMoved(Base, frozen=True, tag="folder_moved"):
    """For the whole session: what was in `old`, the project or its worktrees, is now in `new`."""

    old: str
    new: str


# Requests


class RequestReceived(Base, frozen=True, tag="request_received"):
    text: str
    request: int = 0  # numbered by the rules
    sender: str = ""  # the parent; empty for the user or a line
    terms: Terms | None = None  # absent when the sender's apply
    key: str = ""
    line: Line | None = None  # the line that carried it
    attaches: bool = False  # no task: a program that the user runs took this agent's place
    attachments: tuple[Attachment, ...] = ()
    compacts: bool = False  # no task: the user asks for a summary, and `text` says what to keep
    tries: tuple[Model, ...] = ()  # `--tries`: each makes an attempt, and the agent takes no turn


class RequestStarted(Base, frozen=True, tag="request_started"):
    """Pending notes, then `update`, then `situation`, then the request's text entered M."""

    request: int
    instructions: str = ""  # hash of the project file, when it has changed
    update: str = ""  # its new text
    situation: dict[str, str] = {}  # where the agent is, by topic: the lines that are new to it


class ModeChanged(Base, frozen=True, tag="mode_changed"):
    """From here on, the user's request and all that it brought run in this mode."""

    request: int
    mode: Mode


class RequestStopped(Base, frozen=True, tag="request_stopped"):
    """The request must end. Its result follows once what it was running has ended."""

    request: int
    status: Status
    why: str
    usage: Usage | None = None  # of the reply that it cuts; measured, like `at`, and not decided


class ResultReturned(Base, frozen=True, tag="result_returned"):
    request: int
    status: Status
    text: str
    usage: Usage = Usage()  # with everything that it brought
    unread: tuple[str, ...] = ()  # project files that a subagent names but never opened
    question: bool = False  # a colleague's text is a question for its parent


class ParentWoken(Base, frozen=True, tag="parent_woken"):
    """A round closed: pending notes, then `text`, entered M."""

    requests: tuple[int, ...]
    text: str


# M


class NoteAdded(Base, frozen=True, tag="note_added"):
    """Text that waits for the next thing that the agent reads."""

    text: str
    sender: str = ""  # a colleague; empty for the user or orq
    steer: bool = False  # the user's, for the running request: it earns a turn
    key: str = ""
    attachments: tuple[Attachment, ...] = ()


class AgentTold(Base, frozen=True, tag="agent_told"):
    """Pending notes, then `text`, entered M."""

    text: str = ""


class ModelTurn(Base, frozen=True, tag="model_turn"):
    content: Raw  # the API's array of blocks, opaque and exact
    stop: str
    usage: Usage = Usage()
    seconds: float = 0.0
    sent: int = 0  # checksum of the M that it answers
    detail: str = ""  # a refusal's category
    summary: bool = False  # answers a compaction, and stays out of M
    unread: tuple[str, ...] = ()
    origin: str = ""  # names the server, if the content has blocks that only it may be sent


class ModelFailed(Base, frozen=True, tag="model_failed"):
    kind: FailureKind
    message: str
    retry_at: float = 0.0
    window: int = 0  # tokens, when an overflow states it
    usage: Usage | None = None  # of a reply that broke off, which the server may bill
    part: Part | None = None  # what the server refused
    limit: int = 0  # the most `max_tokens` that it takes
    places: tuple[tuple[int, ...], ...] = ()  # in M, of the images that it refused
    unheld: bool = False  # a program cannot be held to a setting, so it was sent nothing


class CompactionStarted(Base, frozen=True, tag="compaction_started"):
    """A summary is asked for with `ask`, of M without its first `skip` and last `omit` messages."""

    ask: str
    skip: int = 0
    omit: int = 0
    lead: str = ""  # stands for those skipped


class MemoryCompacted(Base, frozen=True, tag="memory_compacted"):
    """M became `text` and its last `keep` messages, without signed thinking."""

    text: str
    keep: int = 0


class ThinkingDropped(Base, frozen=True, tag="thinking_dropped"):
    pass


class ImagesDropped(Base, frozen=True, tag="images_dropped"):
    """`text` took the place of these images in M, and signed thinking left it."""

    places: tuple[tuple[int, ...], ...]
    text: str


class ModelSwitched(Base, frozen=True, tag="model_switched"):
    """In an outage, the request went from its model to the fallback, or back."""

    model: str


class MemoryCleared(Base, frozen=True, tag="memory_cleared"):
    prompt: Prompt


class UserWarned(Base, frozen=True, tag="user_warned"):
    """For the user alone."""

    text: str


# Calls


class CallRelayed(Base, frozen=True, tag="call_relayed"):
    """A call that no model turn asked for, and that stays out of M.

    `check` and `setup` are the user's own commands. `program` is an outside program calling one of
    orq's tools; `own` is that program using a tool of its own, which orq decides on but cannot run.
    `hook` is one run of a hook, before or after the call that it is `about`.
    """

    call: str
    name: str
    input: Raw
    by: Literal["check", "setup", "program", "own", "hook"]
    about: str = ""


class QuestionAsked(Base, frozen=True, tag="question_asked"):
    question: int
    kind: QuestionKind
    call: str
    text: str
    plan: Plan
    rules: tuple[str, ...] = ()  # what `always` saves
    why: str = ""  # what makes it more than an ordinary change or command


class QuestionAnswered(Base, frozen=True, tag="question_answered"):
    question: int
    answer: Answer
    why: str = ""
    text: str = ""  # the answer to an agent's own question


class PermissionDecided(Base, frozen=True, tag="permission_decided"):
    call: str
    allowed: bool
    by: str
    plan: Plan | None = None  # absent when its question holds it


class ToolCalled(Base, frozen=True, tag="tool_called"):
    call: str
    name: str


class ToolReturned(Base, frozen=True, tag="tool_returned"):
    """The observation. Every call has exactly one, whether or not it ran."""

    call: str
    text: str
    error: bool = False
    image: Image | None = None
    exit: int | None = None  # a command's status
    seen: dict[str, str] = {}  # path: the version that the agent now knows
    changes: tuple[Change, ...] = ()
    usage: Usage | None = None  # what a line's peer spent on the reply
    facts: Facts | None = None
    hook: HookSaid | None = None
    instructions: dict[str, str] = {}  # for where the call worked, by source; they become notes


# Lines, files and outside programs


class LineChanged(Base, frozen=True, tag="line_changed"):
    """The user opened, refilled or ended a line. Both of its sessions log this."""

    line: Line


class WorkSaved(Base, frozen=True, tag="work_saved"):
    """An isolated agent's files were committed to its branch."""

    commit: str
    error: str = ""
    conflicts: tuple[str, ...] | None = None  # with the files that it is for; None if not known
    behind: tuple[str, ...] = ()  # ignored and secret files, which no integration brings
    off_branch: tuple[str, ...] = ()  # changed files that the branch cannot hold


class AttemptChecked(Base, frozen=True, tag="attempt_checked"):
    """`--tries`: the check ran on the project's files, with an attempt's `changes` merged in."""

    request: int
    attempt: int  # its request; 0 for the run before any work
    exit: int | None = None
    output: str = ""
    problem: str = ""  # why it did not run, such as a conflict
    changes: tuple[Change, ...] = ()
    guarded: tuple[str, ...] = ()  # those that `--yes` would not let an edit make
    files_were: str = ""  # names the merged files
    tampered: tuple[str, ...] = ()  # changed: a test inside them, or a script that the check runs


class AttemptJudged(Base, frozen=True, tag="attempt_judged"):
    request: int
    attempt: int
    verdict: Verdict
    why: str = ""


class AttemptIntegrated(Base, frozen=True, tag="attempt_integrated"):
    """The end of the chosen attempt's integration."""

    request: int
    attempt: int
    paths: tuple[str, ...] = ()
    summary: str = ""
    stale: bool = False  # nothing was written: the files are no longer those that were checked
    problem: str = ""


class WorkerAwaited(Base, frozen=True, tag="worker_awaited"):
    """A remote agent's call is held up, for `why`. With no `why` it goes on, at `worker` if new."""

    why: str = ""
    worker: str = ""


class FilesChanged(Base, frozen=True, tag="files_changed"):
    """Files changed outside any call: the user's `orq undo` or `orq integrate`, or a program."""

    why: Literal["undo", "integrate", "program"]
    changes: tuple[Change, ...]
    request: int = 0
    earlier: tuple[int, ...] = ()  # an undo of a whole conversation: its other requests
    unchanged: tuple[str, ...] = ()  # files of an undo that were as it wanted them already
    redo: bool | None = None  # whether it took back an undo; absent if they simply alternate


class ProgramReported(Base, frozen=True, tag="program_reported"):
    """An outside program's progress. Its turn ends in a `model_turn`, like any other.

    `prompted`: M's unanswered text is about to be sent, and never will be again; `text` is the
    program's own id for the conversation. `said`: words on the way to its answer. `spent`: what it
    has used since the last such event, perhaps by estimate. Before the `model_turn`, which has the
    whole cost, a last one takes those back. `partial`: it may have run commands that it does not
    report.
    """

    kind: Literal["prompted", "said", "spent", "partial"]
    text: str
    usage: Usage | None = None


Event = (
    AgentOpened
    | DelegationSpawned
    | AgentDismissed
    | AgentRecalled
    | AgentMoved
    | FolderMoved
    | RequestReceived
    | RequestStarted
    | ModeChanged
    | RequestStopped
    | ResultReturned
    | ParentWoken
    | NoteAdded
    | AgentTold
    | ModelTurn
    | ModelFailed
    | CompactionStarted
    | MemoryCompacted
    | ThinkingDropped
    | ImagesDropped
    | ModelSwitched
    | MemoryCleared
    | UserWarned
    | CallRelayed
    | QuestionAsked
    | QuestionAnswered
    | PermissionDecided
    | ToolCalled
    | ToolReturned
    | LineChanged
    | WorkSaved
    | AttemptChecked
    | AttemptJudged
    | AttemptIntegrated
    | WorkerAwaited
    | FilesChanged
    | ProgramReported
)
