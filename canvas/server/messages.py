"""Every message of the page's socket. `make lint` checks the page's code against these."""

from typing import Any

from msgspec import Struct

from canvas.server.remembered import Layout, Rect, View
from canvas.server.views.activities import Activity
from canvas.server.views.markdown import Nodes
from canvas.server.views.transcript import Row
from projections.wire.api import AgentView, QuestionView
from projections.wire.jobs import JobView


class _Message(Struct, tag=str.lower):
    pass


class Project(_Message):
    """The first message of each connection."""

    name: str
    path: str
    layout: Layout


class Settings(_Message):
    values: dict[str, Any]


class Daemon(_Message):
    up: bool = True
    problem: str = ""
    stopped: bool = False


class Team(_Message):
    names: list[str]
    changed: list[AgentView]
    folded: list[str]  # old idle agents, which have no panel until the user asks
    questions: list[QuestionView]
    questions_elsewhere: int  # in other projects
    subagents: list[Activity]


class Past(_Message):
    """All the rows that a conversation has, in place of those that it had."""

    agent: str
    rows: list[Row]
    has_earlier: bool


class Rows(_Message):
    agent: str
    rows: list[Row]
    ends_draft: bool


class Draft(_Message):
    """More of the reply that is streaming in."""

    agent: str
    thinking: str  # to add
    settled: Nodes  # to add
    unsettled: Nodes  # in place of the last message's


class Output(_Message):
    """A running command's last lines, in place of the earlier ones."""

    agent: str
    call: str
    text: str


class Jobs(_Message):
    running: list[JobView]


class Download(_Message):
    done: float  # of the speech model, from 0 to 1


ToPage = Project | Settings | Daemon | Team | Past | Rows | Draft | Output | Jobs | Download


class Watch(_Message):
    """Asks for an agent's past, and from then on its present."""

    agent: str
    events: int  # how far back


class Arranged(_Message):
    """Only what this page changed, so that it undoes nothing of another's."""

    panels: dict[str, Rect]
    view: View | None = None
    by_hand: bool | None = None  # False hands the arrangement back, and forgets all other places
    stacking: list[str] | None = None


FromPage = Watch | Arranged
