"""The files that a program changed in a turn: how its folder differs, less what others did."""

from msgspec.structs import replace

from events import kinds as e
from events.losses import losses
from events.values import Change
from orchestrator.engine.engine import Work
from tools.history import snapshots
from tools.tool import Context


class Changes:
    def __init__(self, work: Work, context: Context) -> None:
        self.edited: set[str] = set()  # the paths that its edits named
        self.anywhere = context.isolated  # a command names none
        self._work, self._request = work, work.agent.queue[0]
        job = f"{work.session.id}-{self._request.seq}"
        self._context = replace(context, job=job)
        self._open = False

    async def begin(self) -> None:
        self._open = True
        await snapshots.begin(self._context)

    async def record(self) -> None:
        """Harmless when repeated, or when the turn never began."""
        if self._open:
            self._open = False
            found = await snapshots.changes_of(self._context) or ()
            self._submit(tuple(map(self._credited, found)))

    async def recover(self) -> None:
        """For a turn that an earlier daemon began."""
        self._submit(await snapshots.changes_of(self._context) or ())

    def _credited(self, change: Change) -> Change:
        if change.path in self.edited:
            return replace(change, observed=False)
        # It told of nothing that could have done this, so it may well be the user's.
        return change if self.anywhere else replace(change, background=True)

    def _submit(self, changes: tuple[Change, ...]) -> None:
        if not changes:
            return
        engine, session, agent = self._work.engine, self._work.session, self._request.agent
        engine.submit(session, e.FilesChanged("program", changes, self._request.id, agent=agent))
        for sentence in losses(change for change in changes if not change.background):
            engine.tell(session, agent, f"[orq] {sentence}")
