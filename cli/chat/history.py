"""Reading a conversation back, to go on with it or to look at it."""

from dataclasses import dataclass

from cli.client.api import Client
from cli.terminal.work import Work
from events.kinds import Event, NoteAdded, RequestReceived
from projections.wire import routes
from projections.wire.api import BUSY, AgentView
from projections.wire.queries import LatestEventsQuery

MAX_EVENTS = 1000


@dataclass
class Past:
    agent: AgentView
    team: list[AgentView]
    events: list[Event]

    @classmethod
    def of(cls, client: Client, name: str) -> "Past":
        """Blocks."""
        agent = client.agent(name)
        query = LatestEventsQuery(session=agent.session, agent=agent.name, last=MAX_EVENTS)
        events = client.ask(routes.LATEST_EVENTS, query)
        return cls(agent, client.agents(session=agent.session, all=True), events)

    def drawn(self) -> Work:
        work = Work(self.agent.name, conversation=True)
        work.learn(self.team)
        if len(self.events) >= MAX_EVENTS:
            work.note(f"For what came earlier: orq replay {self.agent.session}")
        work.look_back(self.events)
        if work.began is None and self.agent.state in BUSY:
            work.began = self.agent.since  # before the first event that was read
        return work

    def said(self) -> list[str]:
        """What the user wrote, oldest first."""
        return [
            event.text
            for event in self.events
            if (isinstance(event, RequestReceived) and event.terms and not event.line)
            or (isinstance(event, NoteAdded) and event.steer)
        ]
