"""A session read back from the log, with every change to files that it holds."""

from collections.abc import Iterable

from events.log.reader import Reader
from events.values import Change
from orchestrator.errors import Refused
from projections.state.session import Session
from projections.views.changes import Entry, entries
from tools.history.store import Store


class Past:
    """Making one blocks, as do its methods."""

    def __init__(self, reader: Reader, home: str, id: str, until: int | None = None) -> None:
        self.reader, self.store, self.session = reader, Store(home), Session(id)
        self.events = list(reader.events(id, self.session.damaged))
        if until is not None:
            self.events = [event for event in self.events if event.seq <= until]
        self.entries = entries(self.session, self.events)

    def refuse_if_damaged(self) -> None:
        if self.session.damaged:
            raise Refused(f"Session {self.session.id} has damaged events, so nothing was changed.")

    def folder_of(self, entry: Entry) -> str:
        """The agent's present folder: in a fork, what was copied happened in the fork's files."""
        return self.session.agents[entry.agent].profile.folder

    def gather(self, changes: Iterable[Change]) -> None:
        """Brings to the store the versions that only the log has."""
        self.store.gather(changes, self.reader.body)
