"""The engine: commands in, events to the log, and one task for each effect that is due.

State runs ahead of the disk, so that commits can be grouped. Nothing outside sees that: a client
hears, and an effect that does more than look at local files starts, only after the commit.
There is no recovery path; `start` is the same.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any, NamedTuple, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

from events.blobs import blob_id
from events.codec import decode, encode, link
from events.home.paths import Home
from events.kinds import (
    Event,
    NoteAdded,
    RequestReceived,
    ResultReturned,
    ToolCalled,
)
from events.log.reader import Reader
from events.log.writer import Batch, Log
from orchestrator.engine.feed import Feed
from orchestrator.engine.indexed import index_version
from orchestrator.engine.meters import Meters
from orchestrator.engine.rollback import roll_back
from orchestrator.engine.roster import Roster
from orchestrator.engine.ruleset import RULESET
from orchestrator.engine.senders import Senders
from orchestrator.engine.sessions import Sessions
from orchestrator.errors import Refused
from orchestrator.models.client import Models
from orchestrator.rules.decide import Command, Inspected, step
from orchestrator.rules.due import Effect, Inspect, Run, due
from projections.state.session import Agent, Session
from tools import catalog
from tools.tool import Tool

MAX_CACHED_PROMPTS = 256
T = TypeVar("T")
S = TypeVar("S", bound="Service")


class Service(Protocol):
    """An optional part of the daemon."""

    def __init__(self, engine: "Engine") -> None: ...

    async def close(self) -> None: ...


class Work(NamedTuple):
    """What an effect is given."""

    engine: "Engine"
    session: Session
    agent: Agent
    stop: asyncio.Event  # set when its request is stopped
    resumed: bool  # an earlier daemon may have begun it


class Engine:
    def __init__(
        self,
        home: Home,
        perform: Callable[[Work, Effect], Awaitable[None]],
        team_tools: Callable[[bool], list[Tool[Any, Any]]],
    ) -> None:
        self.team_tools = team_tools  # given whether workers are set up; they act on the engine
        self.home, self.feed, self.models = home, Feed(), Models()
        self.senders = Senders(home)
        self.log = Log(home.log, self.feed.problem)
        self.loaded: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self.services: dict[type, Service] = {}
        self.meters = Meters(home.folder / "turns-in-flight")
        self._perform = perform
        self._running: dict[Agent, dict[Effect, tuple[asyncio.Task[None], asyncio.Event]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._prompts: dict[str, bytes] = {}
        self._unwritten: list[Batch] = []  # those with events that are still to commit
        self._closing = False

    async def open(self) -> list[Session]:
        """Brings the index up to date, and returns the sessions that have work outstanding."""
        await self.log.open(index_version())
        self.reader = Reader(self.home.log)
        self.roster = Roster(self.reader, self.log, self.loaded)
        self._sessions = Sessions(
            self.reader,
            self.loaded,
            self.roster,
            spawn=self.spawn,
            on_damaged=lambda session: self.index(session, self.log.seq),
        )
        self.feed.seq = self.log.seq
        unsettled, busy = await asyncio.to_thread(self.reader.unsettled), []
        for id in unsettled:
            session = await self._sessions.read(id)
            # Only the last rows say that the index is whole, in case this is cut short.
            self.index(session, self.log.seq if id == unsettled[-1] else 0)
            if session.busy:
                busy.append(self._sessions.hold(session))
        return busy

    def start(self, sessions: list[Session]) -> None:
        for session in sessions:
            for agent in session.agents.values():
                self._reconcile(session, agent, None, resumed=True)
        for session, cut in self.meters.left_by_last_daemon(sessions):
            with suppress(Refused):  # an earlier one spent their budget
                self.submit(session, cut, sync=False)

    async def close(self) -> None:
        self._closing = True
        self.meters.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for service in (*self.services.values(), self.models):
            await service.close()
        self.reader.close()
        await self.log.close()

    def tell(self, session: Session, agent: str, text: str, sync: bool = True) -> None:
        """Gives the agent a note, unless it has all the notes that it can hold."""
        with suppress(Refused):
            self.submit(session, NoteAdded(text, agent=agent), sync)

    def submit(self, session: Session, command: Command, sync: bool = True) -> list[Event]:
        """Raises `Refused`, or logs what follows. With no `await` between, two share a commit."""
        if self._closing:
            raise asyncio.CancelledError
        if not isinstance(command, Inspected):
            command = decode(encode(command))  # what could not be read back is never written
        now = round(time.time(), 3)
        events: list[Event] = []
        try:
            for event in step(
                session, command, now, self.log.seq, ruleset=RULESET, cut=self.meters.cut
            ):
                events.append(event)
            if not events:
                return events
            batch = self.append(session, events)
        except Exception as error:
            if events or not isinstance(error, Refused):  # a bug: none of the command may stay
                roll_back(session, self.reader, self._unwritten)
            raise
        batch.sync = batch.sync or sync or any(_commits_us(session, event) for event in events)
        for name in dict.fromkeys([event.agent for event in events]):
            agent = session.agents[name]
            self._touch(batch, session, agent)
            # An attempt's result makes its check due, with no event of its parent's.
            if agent.parent and agent.parent.request and agent.parent.request.tries:
                self._touch(batch, session, agent.parent)
        return events

    def append(self, session: Session, events: list[Event], publish: bool = True) -> Batch:
        """Logs events that are already stamped and folded."""
        batch, rows = self.log.batch, [encode(event) for event in events]
        for event, data in zip(events, rows, strict=True):
            session.chain = link(session.chain, data)
            tag = event.__struct_config__.tag
            batch.add("events", event.seq, session.id, event.agent, tag, session.chain, data)
            if isinstance(event, RequestReceived | NoteAdded) and event.key:
                batch.add("keys", session.project, event.key, session.id, session.keys[event.key])
        self.log.seq = events[-1].seq
        if batch not in self._unwritten:
            self._unwritten.append(batch)
            batch.then.append(partial(self._unwritten.remove, batch))
        if publish:
            batch.then.append(partial(self.feed.publish, session, events, rows))
        return batch

    def index(self, session: Session, seq: int) -> None:
        for agent in session.agents.values():
            self.roster.index(self.log.batch, session, agent, seq)
        for key, request in session.keys.items():
            self.log.batch.add("keys", session.project, key, session.id, request)

    def store(self, body: bytes) -> str:
        self.log.batch.add("bodies", hash := blob_id(body), body)
        return hash

    async def prompt(self, hash: str) -> bytes:
        if not (body := self._prompts.get(hash)):
            if not (body := await self.glance(partial(self.reader.body, hash))):
                raise Refused("This agent's prompt is missing from the log. Use `orq clear`.")
            if len(self._prompts) >= MAX_CACHED_PROMPTS:
                self._prompts.clear()
            self._prompts[hash] = body
        return body

    async def session(self, id: str) -> Session:
        return await self._sessions.get(id)

    def service(self, kind: type[S]) -> S:
        """The one of its kind. It is made on first use, and closed with the engine."""
        if kind not in self.services:
            self.services[kind] = kind(self)
        return cast(S, self.services[kind])

    async def glance(self, query: Callable[[], T]) -> T:
        """For a query of a few pages, which costs less than handing it to a thread."""
        return await asyncio.to_thread(query) if self.reader.in_use else query()

    async def unused_id(self) -> str:
        while await self.glance(partial(self.reader.sessions, id := token_hex(4))):
            pass
        return id

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that ends when the engine does."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _touch(self, batch: Batch, session: Session, agent: Agent) -> None:
        self.roster.index(batch, session, agent, self.log.seq)
        if not agent.busy or not self._sessions.is_held(session):
            self._sessions.hold(session)
        self._reconcile(session, agent, batch.committed)

    def _reconcile(
        self, session: Session, agent: Agent, committed: asyncio.Event | None, resumed: bool = False
    ) -> None:
        """Makes the agent's tasks match what is due."""
        before, after = self._running.pop(agent, {}), {}
        request = agent.request
        for effect in due(agent):
            if not (running := before.pop(effect, None)):
                work = Work(self, session, agent, asyncio.Event(), resumed)
                gate = None if _only_looks(agent, effect) else committed
                running = self.spawn(self._run(work, effect, gate)), work.stop
            if request and request.stop:
                running[1].set()
            after[effect] = running
        if after:
            self._running[agent] = after
        for task, _ in before.values():
            if task is not asyncio.current_task():
                task.cancel()

    async def _run(self, work: Work, effect: Effect, gate: asyncio.Event | None) -> None:
        if gate:
            await gate.wait()
        await self._perform(work, effect)


def _only_looks(agent: Agent, effect: Effect) -> bool:
    """Whether it leaves no trace, here or at a worker or server, if its commit is lost."""
    if isinstance(effect, Run):
        call = agent.calls[effect.call]
        return call.kind == "read" and call.name in catalog.TOOLS and not agent.profile.remote
    return isinstance(effect, Inspect)


def _commits_us(session: Session, event: Event) -> bool:
    """Whether acting on an event that a power cut could still undo would do harm."""
    if isinstance(event, ToolCalled):
        agent = session.agents[event.agent]
        return event.call not in agent.calls or agent.must_sync(agent.calls[event.call])
    return isinstance(event, ResultReturned) and not session.requests[event.request].parent
