"""Every agent of a project by name, whether or not its session is in memory."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from weakref import WeakValueDictionary

from events.codec import encode
from events.log import find
from events.log.reader import Reader
from events.log.writer import Batch, Log
from orchestrator.engine.indexed import read_views
from orchestrator.errors import BadInput, Unknown
from projections.state import names
from projections.state.session import Agent, Session
from projections.views.agents import agent_view
from projections.wire.api import AgentView

MAX_CANDIDATES = 20


class Project:
    def __init__(self, path: str, views: list[AgentView], loaded: Mapping[str, Session]) -> None:
        self.path, self.name = path, PurePath(path).name
        views.sort(key=lambda view: view.opened_at)
        self.agents = {names.key(view.name): view for view in views}  # as last indexed
        self._loaded = loaded
        self._promised: set[str] = set()
        self._sending: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __contains__(self, key: object) -> bool:
        return key in self.agents or key in self._promised

    def sending(self, key: str) -> asyncio.Lock:
        """Sends with one key go one at a time, so that the later ones find the first."""
        return self._sending.setdefault(key, asyncio.Lock()) if key else asyncio.Lock()

    @contextmanager
    def promising(self, wanted: list[str]) -> Iterator[list[str]]:
        """Holds names for agents about to be opened. An empty one is given a name."""
        keys: set[str] = set()
        for name in filter(None, wanted):
            if problem := names.problem(name):
                raise BadInput(problem)
            if names.key(name) in self or names.key(name) in keys:
                raise BadInput(f"The name {name} is taken in this project. Choose another.")
            keys.add(names.key(name))
        self._promised |= keys
        unused = names.unused(self)
        given = [name or next(unused) for name in wanted]
        self._promised |= (keys := set(map(names.key, given)))
        try:
            yield given
        finally:
            self._promised -= keys

    def live(self, view: AgentView) -> AgentView:
        session = self._loaded.get(view.session) if view.state != "idle" else None
        agent = session.agents.get(view.name) if session else None
        return agent_view(session, agent) if session and agent else view

    def views(self) -> list[AgentView]:
        return [self.live(view) for view in self.agents.values()]

    def near(self, name: str, chosen_only: bool = False) -> list[str]:
        """`chosen_only` leaves out the names that orq made up: they stand in nobody's way."""
        views = [self.agents[key] for key in names.near(name, self.agents)]
        return [v.name for v in views if not (chosen_only and v.generated)][:MAX_CANDIDATES]

    def find(self, name: str) -> AgentView:
        if view := self.agents.get(names.key(name)):
            return self.live(view)
        near = self.near(name)
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise Unknown(f"The project {self.name} has no agent named {name}.{hint}", near)


class Roster:
    def __init__(self, reader: Reader, log: Log, loaded: Mapping[str, Session]) -> None:
        self.projects: dict[str, Project] = {}  # those read from the index so far
        self._reader, self._log, self._loaded = reader, log, loaded
        self._busy: set[tuple[str, str]] = set()

    async def of(self, path: str) -> Project:
        if path in self.projects:
            return self.projects[path]
        views, remade = await asyncio.to_thread(read_views, self._reader, path)
        if path not in self.projects:  # else another caller was first, and may have newer rows
            self.projects[path] = Project(path, views, self._loaded)
            for busy, seq, view in remade:
                self._log.batch.add(
                    "agents", view.session, view.name, path, busy, seq, encode(view)
                )
        return self.projects[path]

    async def all(self) -> list[Project]:
        paths = {*await asyncio.to_thread(self._reader.projects), *self.projects}
        return [project for path in sorted(paths) if (project := await self.of(path)).agents]

    async def named(self, name: str) -> Project:
        """A project by its name or its path. Two of one name are not guessed between."""
        paths = [project.path for project in await self.all()]
        return self.projects[find.project(name, paths)]

    async def name_of(self, path: str) -> str:
        """The shortest thing that `named` takes for this project."""
        name = PurePath(path).name
        alike = [p for p in await self.all() if names.key(p.name) == names.key(name)]
        return name if len(alike) == 1 else path

    def index(self, batch: Batch, session: Session, agent: Agent, seq: int) -> None:
        """A busy agent's row is written once: its session is loaded, and knows better."""
        id, busy = (session.id, agent.name), agent.busy and not session.damaged
        if agent.subagent_of or (busy and id in self._busy):
            return
        (self._busy.add if busy else self._busy.discard)(id)
        view = agent_view(session, agent)
        self.projects[session.project].agents[names.key(agent.name)] = view
        batch.add("agents", *id, session.project, busy, seq, encode(view))
