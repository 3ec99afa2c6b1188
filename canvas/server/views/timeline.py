"""A session as it was just after any one of its events. It is pure."""

from msgspec import Struct

from canvas.server.views.transcript import Row, Transcript
from events.kinds import Event
from projections.state.fold import fold
from projections.state.session import Session
from projections.views.agents import agent_view
from projections.wire.api import AgentView

EVENTS_PER_PANEL = 200


class PastPanel(Struct):
    agent: AgentView
    rows: list[Row]
    has_earlier: bool


class Moment(Struct):
    position: int  # from 1 to `length`
    length: int
    seq: int
    at: float
    agent: str
    event: str  # its type
    panels: list[PastPanel]


class Timeline:
    def __init__(self, session: str, events: list[Event]) -> None:
        self.session, self.events = session, events
        self._state, self._folded = Session(session), 0  # going forward folds only what is new

    def moment(self, position: int) -> Moment:
        """A position of 0, or past the end, means the end."""
        position = min(max(position, 0) or len(self.events), len(self.events))
        if position < self._folded:
            self._state, self._folded = Session(self.session), 0
        fold(self._state, self.events[self._folded : position])
        self._folded = position
        last = self.events[position - 1]
        team = [
            agent
            for agent in self._state.agents.values()
            if not agent.subagent_of or agent.request or agent.name == last.agent
        ]
        own: dict[str, list[Event]] = {agent.name: [] for agent in team}
        for event in self.events[:position]:
            if event.agent in own:
                own[event.agent].append(event)
        panels = [_panel(agent_view(self._state, agent), own[agent.name]) for agent in team]
        kind = str(last.__struct_config__.tag)
        return Moment(position, len(self.events), last.seq, last.at, last.agent, kind, panels)


def _panel(agent: AgentView, events: list[Event]) -> PastPanel:
    transcript = Transcript()
    rows = {row.id: row for event in events[-EVENTS_PER_PANEL:] for row in transcript.feed(event)}
    return PastPanel(agent, list(rows.values()), has_earlier=len(events) > EVENTS_PER_PANEL)
