"""What a tool is, what it may know, and what it gives back."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from msgspec import Struct
from pydantic import BaseModel, ConfigDict

from events.errors import Expected
from events.rule import Access, DeniedPaths, denied_paths
from events.values import Change, Facts, Image, PathTools, Plan, ToolClass, Usage


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Context(Struct):
    """One call's surroundings. Plain data, so that it can travel to a worker."""

    folder: str  # the real path that the agent's tools reach
    home: str  # orq's state folder
    job: str  # names this call, the same after a restart; safe as a file name
    env: dict[str, str] = {}  # the sender's, keys and tokens included
    pass_env: tuple[str, ...] = ()  # keys and tokens that commands may have
    pass_files: tuple[str, ...] = ()  # patterns of the secret files that commands may have
    secrets: tuple[str, ...] = ()  # values to mask
    seen: dict[str, str] = {}  # path: the version that this agent last read or wrote
    writers: dict[str, str] = {}  # version: the agent of this session that wrote it
    deny: tuple[str, ...] = ()  # the request's deny rules
    sandbox: bool = True  # false: the user set `sandbox = "off"`
    writable: tuple[str, ...] = ()  # further folders that the user lets commands write
    readable: tuple[str, ...] = ()  # and those that they may only read
    isolated: bool = False  # the folder is this agent's own worktree
    project: str | None = None  # what that worktree is a copy of
    resumed: bool = False  # the call was logged by an earlier daemon
    max_output_bytes: int = 30_000  # less for a model with a small window
    agent: str = ""  # `SESSION-NAME`, whose /tmp a command has. Empty: one that ends with it
    path_tools: PathTools = PathTools()  # how `deny` is read
    numbered: bool = False  # `leer` numbers the lines, for one who cites them and edits none
    hosts: tuple[str, ...] = ()  # those that commands may reach through the proxy
    ports: tuple[str, ...] = ()  # ports and sockets of this machine that commands may reach
    max_commands: int = 0  # at once, on this machine. 0: it depends on the processors
    remote: bool = False  # the call runs at a worker
    made: dict[str, list[str]] = {}  # path: the versions through which this agent alone took it
    skills: tuple[str, ...] = ()  # those of `readable` that hold the user's skills
    ask: tuple[str, ...] = ()  # the request's ask rules
    protected: tuple[str, ...] = ()  # paths of rules or hooks, which no command changes unasked

    def denied(self, access: Access) -> DeniedPaths:
        return denied_paths(self.deny, access, self.path_tools)


class Outcome(Struct):
    text: str
    error: bool = False
    image: Image | None = None
    exit: int | None = None
    seen: dict[str, str] = {}
    changes: tuple[Change, ...] = ()
    usage: Usage | None = None
    bodies: list[bytes] = []  # file versions for the log
    facts: Facts | None = None


class ToolError(Expected):
    """The message is for the model: the cause, then what to do."""


class Explained(ToolError):
    """Its message is a whole observation, which already names the step that failed."""


class OutOfBounds(ToolError):
    step = "sandbox"


A = TypeVar("A", bound=Arguments)
C = TypeVar("C")


@dataclass(frozen=True)
class Declaration:
    """What rules, settings and views know of a tool."""

    name: str
    kind: ToolClass
    _: KW_ONLY
    subject: str | None = None  # the argument that says what a call is about
    # The arguments that name the files it reads or changes: path rules then bind it.
    # Empty if only `inspect` can tell which files those are.
    paths: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Tool(Declaration, Generic[A, C]):
    """`inspect` changes nothing. `run` may be repeated after a crash, and must act only once.

    When `run`'s event is set, a change or command ends promptly and returns what really happened.
    When its task is cancelled, the daemon is leaving: whatever it started must go on.
    """

    description: str
    arguments: type[A]
    inspect: Callable[[A, C], Awaitable[Plan]]
    run: Callable[[A, Plan, C, asyncio.Event], Awaitable[Outcome]]
    schema: dict[str, Any] | None = None  # given only when `arguments` cannot say it


async def nothing_more(call: object, context: object) -> Plan:
    """The `inspect` of a tool that needs only what it declares."""
    return Plan()
