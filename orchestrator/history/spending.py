"""What agents have spent since a given time: their totals, less the totals at that time."""

from functools import cache
from itertools import takewhile
from operator import sub

from msgspec.structs import astuple, replace

from events.log.reader import Reader
from projections.state.fold import fold
from projections.state.session import Session
from projections.views.recent import AT_REST
from projections.wire.api import AgentView, Spend


def spent_since(reader: Reader, views: list[AgentView], since: float) -> list[AgentView]:
    """Blocks. It reads only the sessions that were at work both before and after that time."""

    @cache
    def earlier(id: str) -> Session:
        return fold(Session(id), takewhile(lambda event: event.at < since, reader.events(id, [])))

    spent = []
    for view in views:
        if view.state in AT_REST and view.updated_at < since:
            continue
        before = earlier(view.session).agents.get(view.name) if view.opened_at < since else None
        if before:
            usage = Spend(*map(sub, astuple(view.usage), astuple(before.usage)))
            view = replace(view, usage=usage, turns=view.turns - before.turns)
        if view.turns or view.usage != Spend():
            spent.append(view)
    return spent
