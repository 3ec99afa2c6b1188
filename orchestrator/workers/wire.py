"""What a daemon and a worker say to each other. Each message is one standalone Temporal activity.

A `lease` waits in the pool's queue until a worker has a free slot, and runs for as long as it holds
that slot. A colleague that has had a worker asks that one instead. Everything else goes to the
queue of one worker.
"""

from enum import Enum
from typing import Literal

from msgspec import Struct, field

from events.values import Plan
from tools.tool import Context, Outcome

# The number changes with these messages, so that a daemon meets only workers that understand it.
# On the wire a lease is a "seat", which is what released workers call it.
LEASES_QUEUE = "orq-2-seats"
ROLL_QUEUE = "orq-2-roll"  # never has a task: a full worker polls it too, and so can be listed


class Lost(Exception):
    """The lease is gone. Nothing more from it will be believed."""


class Leaving(Lost):
    """Its worker is draining, and did nothing with the message."""


class Seating(Enum):
    """What a worker did with a lease."""

    FRESH = "fresh"  # it holds it, and has no clone yet
    KNOWN = "known"  # it holds it, and has a clone from before
    FULL = "full"
    DRAINING = "draining"


class Version(Struct, frozen=True):
    """A commit in the git remote, and a ref that leads to it."""

    ref: str
    commit: str


class Lease(Struct, frozen=True):
    """One folder's hold on a slot of a worker. Its id is never used again, which is the fence."""

    id: str
    project: str  # a name for refs and folders
    clone: str
    git_remote: str
    base: str = ""  # the commit that it started from: a clone of another is made anew

    @property
    def refs(self) -> str:
        return f"refs/orq/{self.project}/{self.id}"


class Sync(Struct, tag=True):
    """Makes the clone from `files`, or gives it what changed from the commit `since`."""

    files: Version | None = None  # absent: only asks whether the lease is still held
    since: str = ""
    history: Version | None = None  # for a new clone
    ignore: str = ""  # the sender's ignore rules that are not in the folder


class Call(Struct, tag=True):
    tool: str
    arguments: bytes
    context: Context
    plan: Plan | None = None  # absent: inspect


class Reply(Struct):
    plan: Plan | None = None
    outcome: Outcome | None = None
    commit: str = ""  # the clone's files, already in the git remote
    number: int = 0  # grows with each commit of this lease, since replies overtake one another
    root: str = ""  # the clone's path
    leaving: bool = False
    released: bool = False  # the lease was idle for too long, or the worker was restarted


class Envelope(Struct):
    """A message, or where the git remote has it if it is too large for Temporal."""

    lease: str = field(name="seat")
    body: bytes | Version


class Stop(Struct):
    lease: str = field(name="seat")
    job: str = ""  # absent: every command, since the user has stopped the daemon


class Status(Struct):
    name: str
    state: Literal["ready", "draining", "silent"] = "silent"
    version: str = ""
    slots: int = 0
    colleagues: list[str] = []
    calls: int = 0
    load: float = 0.0  # the machine's, over a minute
    sandbox: str = ""  # why it has none


def queue_of(worker: str) -> str:
    return f"orq-2-worker-{worker}"
