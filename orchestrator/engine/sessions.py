"""Which sessions are in memory. One is loaded once, on demand, and leaves when it has been idle."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakValueDictionary

from events.log.reader import Reader
from orchestrator.engine.roster import Roster
from projections.state.fold import fold
from projections.state.session import Session

IDLE_SECONDS = 30


class Sessions:
    def __init__(
        self,
        reader: Reader,
        loaded: WeakValueDictionary[str, Session],
        roster: Roster,
        *,
        spawn: Callable[[Coroutine[Any, Any, Session]], asyncio.Task[Session]],
        on_damaged: Callable[[Session], None],
    ) -> None:
        self._reader = reader
        self._loaded = loaded
        self._roster = roster
        self._spawn = spawn
        self._on_damaged = on_damaged
        self._held: dict[str, Session] = {}
        self._releases: dict[str, asyncio.TimerHandle] = {}
        self._loading: dict[str, asyncio.Task[Session]] = {}

    async def get(self, id: str) -> Session:
        if session := self._loaded.get(id):
            return self.hold(session)
        if id not in self._loading:
            self._loading[id] = self._spawn(self._load(id))
        return await asyncio.shield(self._loading[id])

    async def read(self, id: str) -> Session:
        """Folds a session from the log, without holding it."""

        def folded() -> Session:
            session = Session(id, chain=self._reader.chain(id))
            return fold(session, self._reader.events(id, session.damaged))

        session = await asyncio.to_thread(folded)
        await self._roster.of(session.project)
        return session

    def hold(self, session: Session) -> Session:
        """Keeps a session in memory until it has been idle for a while."""
        self._loaded[session.id] = self._held[session.id] = session
        if session.id not in self._releases:
            later = asyncio.get_running_loop().call_later
            self._releases[session.id] = later(IDLE_SECONDS, self._release, session)
        return session

    def is_held(self, session: Session) -> bool:
        return session.id in self._held

    async def _load(self, id: str) -> Session:
        try:
            session = self.hold(await self.read(id))
        finally:
            del self._loading[id]
        if session.damaged:
            self._on_damaged(session)
        return session

    def _release(self, session: Session) -> None:
        del self._releases[session.id]
        if not session.busy:
            del self._held[session.id]  # a batch that is still to commit holds it too
