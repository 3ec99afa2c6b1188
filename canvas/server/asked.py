"""What the page sends with an action."""

from msgspec import Struct

from canvas.server.stopping import Ended
from projections.wire.api import Upload


class Opening(Struct, forbid_unknown_fields=True):
    """How a new agent is started."""

    type: str = ""
    models: list[str] = []  # several only with `tries`
    check: str = ""
    worktree: bool = False
    tries: int = 0


class Asked(Struct, forbid_unknown_fields=True):
    """The fields of every action. Each reads those that it needs."""

    agent: str = ""
    agents: list[str] = []
    request: int = 0
    events: list[int] = []
    ended: Ended | None = None
    text: str = ""
    new: bool = False
    attachments: list[Upload] = []
    opening: Opening | None = None
    other: str = ""
    topic: str = ""
    id: str = ""
    answer: str = ""
    why: str = ""
    spoken: bool = False
    session: str = ""
    key: str = ""
    value: str | int | bool | None = None
    all: bool = False  # every request of the agent
    paths: list[str] = []
    confirmed: list[str] = []
    redo: bool = False
    markers: bool = False
    branch: str = ""
    position: int = 0  # in a timeline
    seq: int = 0
    number: int = 0  # of a background command
    port: int = 0
