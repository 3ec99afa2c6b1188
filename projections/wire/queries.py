"""What routes take from the address: its query, and the `{parts}` of its path."""

from typing import Annotated

from msgspec import Meta, Struct

Number = Annotated[int, Meta(ge=0, lt=10**18)]


class Query(Struct, kw_only=True):
    """A route whose input is one of these has no body. An empty value counts as not given."""


class Shutdown(Query, kw_only=True):
    end_commands: bool = False


class InProject(Query, kw_only=True):
    folder: str | None = None  # any folder of a project; without it, every project


class AgentsQuery(InProject, kw_only=True):
    session: str | None = None
    all: bool = False  # the dismissed too
    subagents: bool = False  # those at work too
    since: Number = 0  # a time: only those that spent after it, with only that in `usage`, `turns`


class AgentQuery(Query, kw_only=True):
    folder: str = ""
    name: str = ""  # NAME or NAME@PROJECT


class SessionsQuery(InProject, kw_only=True):
    limit: Number = 0  # 0: all


class SessionQuery(InProject, kw_only=True):
    session: str  # an id or its unique start; with `folder`, also an agent's name or `last`


class RequestQuery(SessionQuery, kw_only=True):
    request: Number
    wait: bool = False  # until it is over, or waits on a question


class LatestEventsQuery(SessionQuery, kw_only=True):
    agent: str | None = None
    last: Number = 200
    before: Number | None = None  # a `seq`


class QuestionsQuery(InProject, kw_only=True):
    session: str | None = None


class StreamQuery(InProject, kw_only=True):
    session: str | None = None
    after: Number | None = None  # a `seq`; without it, from now
    deltas: bool = False


class TokenQuery(Query, kw_only=True):
    token: str = ""
