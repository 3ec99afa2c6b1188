"""The files that a program changed in a turn: how its folder differs, less what others did."""

import asyncio

from msgspec.structs import replace

from events import kinds as e
from events.values import Change
from orchestrator.engine.engine import Work
from projections.state.session import Session
from tools.history import snapshots
from tools.history.store import Store
from tools.tool import Context


class Changes:
    def __init__(self, work: Work, context: Context) -> None:
        self.edited: set[str] = set()  # the paths that its edits named
        self.anywhere = context.isolated  # a command names none
        self._work, self._context, self._request = work, context, work.agent.queue[0]
        self._before = ""
        self._logged: set[tuple[str, str]] = set()

    async def begin(self) -> None:
        self._before = await snapshots.snapshot(self._context)
        if self._before:
            self._work.engine.feed.listeners.append(self._heard)

    async def record(self) -> None:
        """Harmless when repeated, or when the turn never began."""
        if not self._before:
            return
        wanted = self.anywhere or self.edited
        found = await snapshots.changes_since(self._context, self._before) if wanted else ()
        self._before = ""
        self._work.engine.feed.listeners.remove(self._heard)
        self._submit(
            tuple(
                replace(change, observed=False) if change.path in self.edited else change
                for change in found
                if change.path in self.edited
                or (self.anywhere and (change.path, change.after) not in self._logged)
            )
        )

    async def recover(self) -> None:
        """For a turn that an earlier daemon began."""
        home, folder = self._context.home, self._context.folder
        taken = await asyncio.to_thread(lambda: snapshots.timeline(Store(home), folder))
        before = next((str(one) for one in taken if one.at >= self._request.started_at), "")
        self._submit(await snapshots.changes_since(self._context, before))

    def _submit(self, changes: tuple[Change, ...]) -> None:
        if changes:
            changed = e.FilesChanged(
                "program", changes, self._request.id, agent=self._request.agent
            )
            self._work.engine.submit(self._work.session, changed)

    def _heard(self, session: Session, events: list[e.Event]) -> None:
        for event in events:
            if not isinstance(event, e.ToolReturned | e.FilesChanged):
                continue
            if session.agents[event.agent].profile.folder == self._context.folder:
                self._logged |= {(c.path, c.after) for c in event.changes if not c.observed}
