"""Background commands, and the ports that they listen on."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from projections.wire.queries import InProject, Number, Query


class JobView(Struct, kw_only=True):
    session: str
    agent: str
    number: int  # from 1, for each agent
    command: str
    state: Literal["running", "ended"]
    started_at: float
    exit: int | None = None  # only if it ended by itself
    ending: str | None = None  # how it ended, in words
    ports: list[int] = []  # those that it listens on


class JobsQuery(InProject, kw_only=True):
    agent: str | None = None
    all: bool = False  # the ended too


class JobOutputQuery(Query, kw_only=True):
    folder: str = ""
    agent: str
    number: Number = 0  # 0: the agent's latest
    since: Number = 0  # the `next` of an earlier answer
    wait: bool = False  # until there is more, it ends, or some seconds pass


class JobOutput(Struct, kw_only=True):
    job: JobView
    text: str  # as it was printed; its middle is cut if it is long
    next: int


class JobAct(Struct, kw_only=True, forbid_unknown_fields=True):
    folder: str
    agent: str
    number: Number = 0  # 0: all of the agent's


class Forward(Struct, kw_only=True, forbid_unknown_fields=True):
    folder: str
    agent: str
    port: Annotated[int, Meta(ge=1, le=65_535)]


class Forwarded(Struct):
    url: str
