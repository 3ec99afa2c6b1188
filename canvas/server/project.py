"""One project's canvas: it follows the daemon, and keeps every open page up to date.

Events feed the terminals and the subagent panels. States and questions are the daemon's own views,
read again after events, so the canvas decides nothing.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

from msgspec.structs import replace

from canvas.server import remembered
from canvas.server.activities import Activities
from canvas.server.viewer import Viewer
from cli.client.api import Client
from cli.client.stream import Heard, Logged, Stopped, Stream
from cli.errors import Failure
from events.kinds import Event
from projections.views.display import visible
from projections.wire import routes
from projections.wire.api import AgentView, Caller, Delta, Problem, QuestionView

PAST_EVENTS = 400
MIN_REST_SECONDS = 0.03
REST_PER_SECOND_READ = 4  # so that reading views takes a fifth of the daemon's time at most
RETRY_SECONDS = 1.0
SETTINGS_SECONDS = 2.0  # `orq config` changes them without an event
SETTINGS = ("canvas.subagents", "lines.balance", "voice.model")


def _stopped() -> NoReturn:
    raise Failure("The daemon was stopped. Start it with `orq daemon`.")


class Project:
    def __init__(self, path: str) -> None:
        self.path = path
        self.client = Client(path, on_stopped=_stopped)
        self.layout_file = self.client.home.of_project(path) / "layout.json"
        self.appearance_file = self.client.home.folder / "canvas.json"
        self.viewers: set[Viewer] = set()
        self.agents: dict[str, AgentView] = {}
        self.questions: list[QuestionView] = []
        self.activities = Activities()
        self.settings: dict[str, Any] = {}
        self.sources: dict[str, str] = {}  # where each setting comes from
        self.daemon: dict[str, Any] = {"up": True, "problem": ""}
        self.stale = asyncio.Event()
        self.reading_settings = asyncio.Lock()

    async def open(self) -> None:
        loop = asyncio.get_running_loop()

        def pass_on(heard: Heard | bool) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._hear, heard)

        self.stream = await asyncio.to_thread(
            Stream, self.client, folder=self.path, deltas=True, on_link=pass_on
        )
        await self.read_settings()
        await self._read_team()
        threading.Thread(target=self._listen, args=[pass_on], daemon=True).start()
        self.tasks = [loop.create_task(self._follow_team()), loop.create_task(self._poll())]

    async def close(self) -> None:
        self.stream.close()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*(viewer.socket.close() for viewer in self.viewers))

    def tell(self, kind: str, detail: object) -> None:
        for viewer in self.viewers:
            viewer.tell(kind, detail)

    def greet(self, viewer: Viewer) -> None:
        self.viewers.add(viewer)
        layout = remembered.load(self.layout_file, remembered.Layout)
        viewer.tell("project", {"name": Path(self.path).name, "path": self.path, "layout": layout})
        viewer.tell("settings", self.settings)
        viewer.tell("daemon", self.daemon)
        viewer.tell("team", self._team(list(self.agents.values())))

    async def watch(self, viewer: Viewer, name: str) -> None:
        """Shows an agent's past in its terminal, and from then on its present."""
        if name in viewer.held or name not in self.agents:
            return
        viewer.held[name] = []
        while name in viewer.held and name in self.agents:
            try:
                viewer.show_past(name, await self._past(self.agents[name]))
            except Failure:
                viewer.held[name].clear()
                await asyncio.sleep(RETRY_SECONDS)

    async def read_settings(self) -> None:
        async with self.reading_settings:
            caller = Caller(**self.client.caller())
            found = await asyncio.to_thread(self.client.ask, routes.READ_SETTINGS, caller)
            self.sources = {key: found[key].source for key in SETTINGS}
            settings = {key: found[key].value for key in SETTINGS}
            settings["theme"] = remembered.load(self.appearance_file, remembered.Appearance).theme
            if settings != self.settings:
                self.settings = settings
                self.tell("settings", settings)
            if settings["canvas.subagents"] != self.activities.shown:
                await self._switch_subagents(settings["canvas.subagents"])

    async def _switch_subagents(self, shown: bool) -> None:
        self.activities.switch(shown)
        self.stale.set()
        team = await asyncio.to_thread(self.client.agents, folder=self.path, subagents=True)
        for agent in team:
            if agent.subagent and self.activities.open(
                agent.session, agent.name, agent.parent or ""
            ):
                self.activities.catch_up(agent.session, agent.name, await self._past(agent))
                self.stale.set()

    async def _past(self, agent: AgentView) -> list[Event]:
        path = f"/sessions/{quote(agent.session)}/events"
        return await asyncio.to_thread(
            self.client.get, path, list[Event], agent=agent.name, last=PAST_EVENTS
        )

    def _listen(self, pass_on: Callable[[Heard | bool], None]) -> None:
        while not self.stream.closed.is_set():
            try:
                for heard in self.stream:
                    pass_on(heard)
            except (Failure, OSError) as failure:
                pass_on(Problem(str(failure)))
                self.stream.closed.wait(RETRY_SECONDS)

    def _hear(self, heard: Heard | bool) -> None:
        """A bool says whether the daemon answers."""
        if isinstance(heard, Logged | Delta):
            for viewer in self.viewers:
                viewer.hear(heard)
            if isinstance(heard, Logged):
                self.activities.feed(heard.session, heard.event)
                self.stale.set()
            return
        if isinstance(heard, Problem):
            stopped = isinstance(heard, Stopped)
            self.daemon = self.daemon | {"problem": heard.error, "stopped": stopped}
        else:
            self.daemon = {"up": heard, "problem": ""}
            self.stale.set()
        self.tell("daemon", self.daemon)

    async def _follow_team(self) -> None:
        while await self.stale.wait():
            self.stale.clear()
            began = time.monotonic()
            try:
                await self._read_team()
            except Failure:
                self.stale.set()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                rest = (time.monotonic() - began) * REST_PER_SECOND_READ
                await asyncio.sleep(min(max(rest, MIN_REST_SECONDS), RETRY_SECONDS))

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(SETTINGS_SECONDS)
            with suppress(Failure):  # a settings file may be half edited
                await self.read_settings()

    async def _read_team(self) -> None:
        agents, questions = await asyncio.to_thread(
            lambda: (
                self.client.agents(folder=self.path, all=True),
                self.client.questions(folder=self.path),
            )
        )
        changed = [agent for agent in agents if agent != self.agents.get(agent.name)]
        self.agents = {agent.name: agent for agent in agents}
        self.questions = [
            replace(
                q,
                subject=visible(q.subject),
                preview=visible(q.preview),
                missing=visible(q.missing),
            )
            for q in questions
        ]
        self.tell("team", self._team(changed))

    def _team(self, changed: list[AgentView]) -> dict[str, object]:
        return {
            "names": list(self.agents),
            "changed": changed,
            "questions": self.questions,
            "subagents": list(self.activities.panels.values()),
        }
