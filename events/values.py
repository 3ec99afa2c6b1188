"""The plain values that events carry. Defaults are left out of the log, so they are its format."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

ToolClass = Literal["read", "change", "run", "team"]
Status = Literal["done", "failed", "limit", "cancelled"]
Answer = Literal["yes", "no", "always"]
QuestionKind = Literal["permission", "line", "balance", "question"]
# What runs unasked: only reads; what rules allow; also edits; also sandboxed commands.
Mode = Literal["plan", "ask", "edits", "yes"]
Api = Literal["anthropic", "chat", "responses"]  # a model server's protocol
FailureKind = Literal["passing", "final", "overflow", "signature", "unsupported", "interrupted"]
# What a server can refuse of a request, and orq can then send in another way.
Part = Literal[
    "size",  # its bytes, or its number of images
    "image",  # one of them
    "images",  # any
    "long_cache",
    "top_cache",  # the mark on the request as a whole
    "cache",
    "thinking",  # the field that turns it on
    "reasoning",  # what earlier replies thought
    "no_reasoning",  # a turn with calls that lacks it
    "unsigned_call",
    "effort",
    "max_tokens",  # the number
    "max_tokens_name",
    "stream_options",
    "include",
    "tool_choice",
    "deferred_tools",
    "bearer",  # the header that holds the key
]
HookEvent = Literal["PreToolUse", "PostToolUse", "PostToolUseFailure"]
# Of an attempt that passed in its own worktree. `held`: it passes, and the user must decide.
Verdict = Literal["chosen", "integrated", "held", "failed"]
Loss = Literal["remade", "overwritten", "no_room", "unreadable"]
# What `--yes` does not cover.
Guard = Literal["", "secret", "network", "program", "discard", "unsandboxed", "outside", "unkept"]


class Value(Struct, frozen=True, omit_defaults=True):
    pass


class Usage(Value, frozen=True, gc=False):
    input_tokens: int = 0  # neither read from the cache nor written to it
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    dollars: float = 0.0
    unpriced_tokens: int = 0  # those, cache reads aside, that `dollars` lacks for want of a price

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.dollars + other.dollars,
            self.unpriced_tokens + other.unpriced_tokens,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(*(-count for count in astuple(other)))


class Model(Value, frozen=True):
    name: str
    window: int  # tokens
    max_output: int  # tokens
    effort: str = ""
    url: str = ""  # only when an agent type names a server of its own
    alias: str = ""  # its name in the settings' `models`, which say where it is served
    thinking: Literal["", "adaptive", "budget"] = ""  # how to turn it on
    price: tuple[float, ...] = ()  # as the user set it; else the catalog's applies
    api: Api = "anthropic"


class Prompt(Value, frozen=True):
    """What comes before M's messages. It never changes under them."""

    body: str  # hash of the stored `"tools":[...],"system":[...]` object
    tools: dict[str, ToolClass]
    size: int = 0  # bytes of the body
    instructions: str = ""  # hash of the project file that the body holds
    subjects: dict[str, str] = {}  # tool: the argument that says what a call is about
    cue: str = ""  # follows the text of each request


class PathTools(Value, frozen=True):
    """The tools whose rules take a path, by class. The defaults are those of the first release."""

    read: tuple[str, ...] = ("leer", "buscar")
    change: tuple[str, ...] = ("editar", "escribir", "integrar")


class Profile(Value, frozen=True):
    """What an agent is and where it works."""

    prompt: Prompt
    folder: str  # the project, or its own worktree
    intro: str = ""  # a last system block: who this agent is
    type: str = ""
    model: Model | None = None  # its type's own; else the request's
    max_turns: int = 0  # its type's own; never above the request's
    program: tuple[str, ...] = ()  # an outside program takes its turns
    attached: bool = False  # a program that the user runs takes its turns
    branch: str = ""  # set when the folder is its own worktree
    remote: bool = False
    check: str = ""  # a colleague's: the command that its parent's tasks must pass


class Hook(Value, frozen=True):
    """A command of the user's that runs before or after each call that `matcher` names."""

    event: HookEvent
    matcher: str
    command: str  # masked: the one that runs is in the sender's file


class HookSaid(Value, frozen=True):
    decision: Literal["allow", "ask", "deny", "stop"] | None = None  # each outranks those before
    reason: str = ""
    context: str = ""  # for the model
    input: str = ""  # JSON that takes the place of the call's arguments


class Terms(Value, frozen=True):
    """What the user set for one request. It binds everything that the request brings."""

    sender: str  # names the private file that holds the environment
    model: Model
    subagent_prompt: Prompt
    subagent_model: Model | None = None
    subagent_turns: int = 6
    max_turns: int = 200
    budget: float = 20.0  # dollars
    budget_set: bool = False  # not the default, so no model of unknown price may be asked
    max_tokens: int = 0  # 0: no limit
    max_unpriced_tokens: int = 0  # stands in for the budget where no price is known; 0: no limit
    timeout: float = 0.0  # seconds; 0: no limit
    compact_at: int = 200_000  # tokens
    patience: float = 86_400.0  # seconds of an outage to wait out
    fallback: Model | None = None  # takes the turns during a long outage
    fallback_after: float = 120.0  # seconds
    yes: bool = False
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    check: str = ""
    setup: str = ""  # runs once in each new worktree
    max_depth: int = 3
    max_colleagues: int = 50
    line_balance: int = 4
    path_tools: PathTools = PathTools()  # how `allow` and `deny` are read
    edits: bool = False  # files may be changed unasked
    plan: bool = False  # only reading is allowed, whatever else says so
    unattended: bool = False  # nothing waits for a person
    ask: tuple[str, ...] = ()  # rules that ask, whatever allows
    imported: tuple[str, ...] = ()  # allow rules from other programs' files, which lift few guards
    hooks: tuple[Hook, ...] = ()
    protected: tuple[str, ...] = ()  # paths that hold rules or hooks: a change there always asks


class Need(Value, frozen=True):
    """One thing that a call must be permitted. A shell line has one for each of its parts."""

    tool: str  # the name that rules use: a tool's, or `red`
    kind: ToolClass
    subject: str = ""  # a path from the agent's folder, a command, an agent type
    aliases: tuple[str, ...] = ()  # other spellings, which deny rules also match
    free: bool = False  # allowed unasked, unless a rule denies it
    guard: Guard = ""
    rule: str = ""  # what the answer `always` saves


class Change(Value, frozen=True):
    """A file before and after, as git blob ids and git modes. An empty id: no such file."""

    path: str
    before: str = ""
    after: str = ""
    mode_before: int = 0
    mode_after: int = 0
    observed: bool = False  # seen during a command in a shared folder: may be someone else's
    # `git`: a ref, HEAD or the index, by its path in the git folder. Refs have values for ids.
    # `repository`: a whole git folder, as a tree. `folder`: one that a tool can make again.
    kind: Literal["file", "git", "repository", "folder"] = "file"
    secret: bool = False  # a version is a secret file's content, whatever its name is now
    lost: Loss | None = None  # why `before` was not kept
    last_copy: bool = False  # it was there before, somewhere else, and cannot be put back
    background: bool = False  # no command was being waited for: it may well be the user's
    stand_in: str = ""  # what earlier changes called `before`, while it was not stored
    on_worker: bool = False  # it happened only in a worker's clone, as to an ignored file
    left_at: str | None = None  # of HEAD: where the branch that it left was. Empty if unborn


class Peer(Value, frozen=True):
    session: str
    agent: str
    project: str


class Line(Value, frozen=True):
    """A conversation that the user authorised. Balances count messages, of both sides."""

    asker: Peer
    peer: Peer
    topic: str
    granted: int = 0
    spent: int = 0
    closed: bool = False


class Plan(Value, frozen=True):
    """What a call would do, found out before anything is decided or done."""

    needs: tuple[Need, ...] = ()
    preview: str = ""  # for the user, if asked: a diff, a command, a message
    change: Change | None = None  # an edit: tells after a crash whether it landed
    read_only: bool = False  # a command that runs with the project mounted read-only
    saved: tuple[str, ...] = ()  # the rules that `always` had saved for the project
    line: Line | None = None  # `conversar`: who, and about what
    missing: str = ""  # `conversar`: why more balance is needed
    question: str = ""  # `preguntar`
    options: tuple[str, ...] = ()  # the answers that it suggests


class Facts(Value, frozen=True):
    """What a tool says of its outcome for people and programs. The model reads only the text."""

    lines: int | None = None  # of a file, read
    matches: int | None = None
    added: int | None = None  # lines, by an edit
    removed: int | None = None
    diff: str = ""  # an edit's: unified, masked, and cut if it is long
    last_line: str = ""  # of what a command printed
    piped_exit: int | None = None  # the last failing status that a pipe hid: `pytest | tail`
    background: int | None = None  # the number of the background command that it started
    running: bool = False  # the background command that it started, or read, goes on
    refused_hosts: tuple[str, ...] = ()  # those that the sandbox refused a command
    warnings: tuple[str, ...] = ()  # harm that the sandbox could not prevent; always shown
    unrecorded: bool = False  # a command's changes are missing, as after a full disk
    line_counts: dict[str, tuple[int, int]] = {}  # by file, for a colleague's command
    net_counts: dict[str, tuple[int, int]] = {}  # since its request first changed the file


class Image(Value, frozen=True):
    media_type: str
    data: str  # base64


class Attachment(Value, frozen=True):
    """A file that the user sent with a message: its text, or an image."""

    name: str
    text: str = ""
    image: Image | None = None
    command: bool = False  # no file: the text that the message's `/NAME` stands for
