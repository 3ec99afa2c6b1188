"""A daemon's placements. A folder holds a worker's slot only while someone is working in it.

So a colleague that waits for its own colleagues leaves them its slot.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from events.kinds import Event, FilesChanged, WorkerAwaited
from orchestrator.engine.engine import Engine
from orchestrator.engine.senders import Sender
from orchestrator.rules import words
from orchestrator.settings.schema import WorkerSettings
from orchestrator.workers.dispatch.mirror import Mirror, project_key
from orchestrator.workers.dispatch.placement import STOP_SECONDS, Placement
from orchestrator.workers.dispatch.pool import Pool
from orchestrator.workers.transport import GitTransport, address
from projections.state.session import Agent, Session
from projections.views.display import brief
from tools.git.run import off_loop
from tools.pipeline import fit
from tools.tool import Outcome, ToolError

MAX_NAMES_CHARS = 1000
MAX_SETUP_BYTES = 4000
MOVED = (
    "[orq] You are on another worker now, with your files as last recorded. Your /tmp and ignored "
    "files, such as dependencies and build output, may be missing."
)
WITHHELD = "[orq] These files may hold the user's secrets, so your worker does not have them: "


def tell(engine: Engine, session: Session, agent: Agent, why: str) -> None:
    if agent.open_calls and agent.held_up != why:
        engine.submit(session, WorkerAwaited(why, agent=agent.name), sync=False)


@dataclass
class Occupants:
    engine: Engine
    session: Session
    folder: str

    def calling(self) -> list[Agent]:
        agents = self.session.agents.values()
        return [a for a in agents if a.profile.folder == self.folder and a.open_calls]

    def waiting(self, why: str) -> None:
        for agent in self.calling():
            tell(self.engine, self.session, agent, why)

    def leased(self, worker: str, moved: bool, withheld: list[str]) -> None:
        for agent in self.calling():
            self.engine.submit(self.session, WorkerAwaited("", worker, agent=agent.name), False)
        if moved:
            self.note(MOVED)
        if withheld:
            self.note(WITHHELD + brief(", ".join(withheld), MAX_NAMES_CHARS))

    def setup(self) -> str:
        return next((agent.queue[0].terms.setup for agent in self.calling()), "")

    def prepared(self, outcome: Outcome, secrets: tuple[str, ...]) -> None:
        if outcome.error:
            output = fit(outcome.text, secrets, MAX_SETUP_BYTES)
            self.note(words.setup_failed(self.setup(), output))
        else:
            self.note(f"[orq] `{self.setup()}` has run again on your worker.")

    def note(self, text: str) -> None:
        for agent in self.calling():
            self.engine.tell(self.session, agent.name, text, sync=False)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self.engine.spawn(work)


class Placements:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._pools: dict[WorkerSettings, Pool] = {}
        self._placed: dict[str, dict[str, Placement]] = {}  # by session, then folder
        self._opening = asyncio.Lock()
        self._vacating: set[str] = set()
        engine.feed.listeners.append(self._committed)

    async def close(self) -> None:
        """Leases stay taken for the next daemon. Commands go on, unless the user stopped it."""
        if self.engine.home.stopped.exists():
            orders = [p.stop_all() for placed in self._placed.values() for p in placed.values()]
            with suppress(TimeoutError, ToolError):
                await asyncio.wait_for(asyncio.gather(*orders), STOP_SECONDS)

    async def of(self, session: Session, folder: str, sender: Sender) -> Placement:
        if not (placement := self._placed.get(session.id, {}).get(folder)):
            # Whoever asks may be cancelled, and two must never work on one folder.
            placement = await asyncio.shield(self.engine.spawn(self._open(session, folder, sender)))
        return placement

    def changed(self, session: Session, folder: str) -> None:
        if placement := self._placed.get(session.id, {}).get(folder):
            placement.stale = True

    async def _open(self, session: Session, folder: str, sender: Sender) -> Placement:
        home, settings = str(self.engine.home.folder), sender.settings.workers

        def parts() -> tuple[GitTransport, Mirror]:
            mirror, url = Mirror(home, folder), address(settings.git_remote, session.project)
            return GitTransport(mirror.store, url, sender.env), mirror

        async with self._opening:
            if not (placement := self._placed.get(session.id, {}).get(folder)):
                pool = self._pools.setdefault(settings, Pool(settings))
                key, occupants = project_key(home, session.project), (self.engine, session, folder)
                placement = Placement(pool, *await off_loop(parts), key, Occupants(*occupants))
                self._placed.setdefault(session.id, {})[folder] = placement
        self._committed(session, [])
        return placement

    def _committed(self, session: Session, events: list[Event]) -> None:
        if not (placed := self._placed.get(session.id)):
            return
        for event in events:
            if isinstance(event, FilesChanged):
                self.changed(session, session.agents[event.agent].profile.folder)
        for folder in placed.keys() - _in_use(session) - self._vacating:
            self._vacating.add(folder)
            self.engine.spawn(self._vacate(session, folder))

    async def _vacate(self, session: Session, folder: str) -> None:
        placed = self._placed[session.id]
        try:
            await placed[folder].vacate(lambda: folder in _in_use(session))
        finally:
            self._vacating.remove(folder)
        if folder not in _in_use(session):
            del placed[folder]
        if not placed:
            del self._placed[session.id]


def _in_use(session: Session) -> set[str]:
    return {
        agent.profile.folder
        for agent in session.agents.values()
        if agent.profile.remote and agent.request and agent.request.phase != "ended"
    }
