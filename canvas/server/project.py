"""One project's canvas: it follows the daemon, and keeps every open page up to date.

Events feed the conversations and the subagent panels. States and questions are the daemon's own
views, read again after events, so the canvas decides nothing.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from canvas.server import messages, remembered
from canvas.server.viewer import Viewer
from canvas.server.views.activities import Activities
from canvas.server.views.timeline import Timeline
from cli.client.api import Client
from cli.client.stream import Heard, Logged, Stopped, Stream
from cli.errors import Failure
from events.kinds import Event, ToolReturned
from projections.views.display import verb_of, visible
from projections.views.recent import fold_away
from projections.wire import routes
from projections.wire.api import AgentView, Caller, Delta, Problem, QuestionView
from projections.wire.jobs import JobsQuery
from projections.wire.queries import LatestEventsQuery

PAST_EVENTS = 400
EVENTS_PER_READ = 5000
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
        self.questions_elsewhere = 0
        self.activities = Activities()
        self.settings: dict[str, Any] = {}
        self.sources: dict[str, str] = {}  # where each setting comes from
        self.daemon = messages.Daemon()
        self.jobs = messages.Jobs([])
        self.jobs_unknown = False  # one may have started since they were read
        self.timeline: Timeline | None = None  # the last that was looked at
        self.travelling = asyncio.Lock()
        self.arranging = asyncio.Lock()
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
        await self._read_jobs()
        threading.Thread(target=self._listen, args=[pass_on], daemon=True).start()
        self.tasks = [loop.create_task(self._follow_team()), loop.create_task(self._poll())]

    async def close(self) -> None:
        self.stream.close()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*(viewer.socket.close() for viewer in self.viewers))

    def tell(self, message: messages.ToPage) -> None:
        for viewer in self.viewers:
            viewer.tell(message)

    def greet(self, viewer: Viewer) -> None:
        self.viewers.add(viewer)
        layout = remembered.load(self.layout_file, remembered.Layout)
        viewer.tell(messages.Project(Path(self.path).name, self.path, layout))
        viewer.tell(messages.Settings(self.settings))
        viewer.tell(self.daemon)
        viewer.tell(self.jobs)
        viewer.tell(self._team(list(self.agents.values())))

    def agent(self, name: str) -> AgentView:
        if name not in self.agents:
            raise Failure(f"There is no agent {name} here.")
        return self.agents[name]

    async def watch(self, viewer: Viewer, name: str, count: int) -> None:
        """Shows an agent's last `count` events, and from then on its present."""
        if name in viewer.held or name not in self.agents:
            return
        viewer.held[name] = []
        while name in viewer.held and name in self.agents:
            try:
                past = await self.past(self.agents[name], count)
                await viewer.show_past(name, past, has_earlier=len(past) >= count)
            except Failure:
                viewer.held[name].clear()
                await asyncio.sleep(RETRY_SECONDS)

    async def past(self, agent: AgentView, count: int, before: int | None = None) -> list[Event]:
        """An agent's last `count` events, or the last before a `seq`."""
        return await self.events(agent.session, agent.name, count, before)

    async def events(
        self, session: str, agent: str | None, count: int, before: int | None = None
    ) -> list[Event]:
        events: list[Event] = []
        while (wanted := min(count - len(events), EVENTS_PER_READ)) > 0:
            query = LatestEventsQuery(session=session, agent=agent, last=wanted, before=before)
            page = await asyncio.to_thread(self.client.ask, routes.LATEST_EVENTS, query)
            if not page:
                break
            events[:0], before = page, page[0].seq
        return events

    async def arrange(self, change: messages.Arranged) -> None:
        async with self.arranging:
            layout = remembered.load(self.layout_file, remembered.Layout)
            if change.by_hand is not None:
                layout.by_hand = change.by_hand
            if change.by_hand is False:
                layout.panels.clear()
            layout.panels |= change.panels
            layout.view = change.view or layout.view
            layout.stacking = change.stacking or layout.stacking
            with suppress(OSError):  # a full disk must not close the page
                await asyncio.to_thread(remembered.save, self.layout_file, layout)

    async def read_settings(self) -> None:
        async with self.reading_settings:
            caller = Caller(**self.client.caller())
            found = await asyncio.to_thread(self.client.ask, routes.READ_SETTINGS, caller)
            self.sources = {key: found[key].source for key in SETTINGS}
            settings = {key: found[key].value for key in SETTINGS}
            settings["theme"] = remembered.load(self.appearance_file, remembered.Appearance).theme
            if settings != self.settings:
                self.settings = settings
                self.tell(messages.Settings(settings))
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
                past = await self.past(agent, PAST_EVENTS)
                self.activities.catch_up(agent.session, agent.name, past)
                self.stale.set()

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
                if isinstance(heard.event, ToolReturned):
                    self.jobs_unknown = True
                self.stale.set()
            return
        if isinstance(heard, Problem):
            stopped = isinstance(heard, Stopped)
            self.daemon = replace(self.daemon, problem=heard.error, stopped=stopped)
        else:
            self.daemon = messages.Daemon(up=heard)
            self.jobs_unknown = True
            self.stale.set()
        if not self.daemon.up:
            for viewer in self.viewers:
                viewer.drop_drafts()
        self.tell(self.daemon)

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
            if self.jobs.running or self.jobs_unknown:
                self.jobs_unknown = False
                try:
                    await self._read_jobs()
                except Failure:
                    self.jobs_unknown = True
            with suppress(Failure):  # a settings file may be half edited
                await self.read_settings()
                asked = await asyncio.to_thread(self.client.questions)
                if sum(q.path != self.path for q in asked) != self.questions_elsewhere:
                    self.stale.set()

    async def _read_jobs(self) -> None:
        """No event says that a background command has begun to listen, or has ended."""
        found = await asyncio.to_thread(self.client.ask, routes.JOBS, JobsQuery(folder=self.path))
        jobs = messages.Jobs([replace(job, command=visible(job.command)) for job in found])
        if jobs != self.jobs:
            self.jobs = jobs
            self.tell(jobs)

    async def _read_team(self) -> None:
        agents, questions = await asyncio.to_thread(
            lambda: (
                self.client.agents(folder=self.path, all=True),
                self.client.questions(),
            )
        )
        changed = [agent for agent in agents if agent != self.agents.get(agent.name)]
        self.agents = {agent.name: agent for agent in agents}
        self.questions = [
            replace(
                q,
                tool=verb_of(q.tool),
                subject=visible(q.subject),
                preview=visible(q.preview),
                missing=visible(q.missing),
                text=visible(q.text),
                options=[visible(option) for option in q.options],
                rules_in_words=[visible(rule) for rule in q.rules_in_words],
            )
            for q in questions
            if q.path == self.path
        ]
        self.questions_elsewhere = len(questions) - len(self.questions)
        self.tell(self._team(changed))

    def _team(self, changed: list[AgentView]) -> messages.Team:
        _, folded = fold_away(list(self.agents.values()), time.time())
        return messages.Team(
            names=list(self.agents),
            changed=changed,
            folded=[agent.name for agent in folded],
            questions=self.questions,
            questions_elsewhere=self.questions_elsewhere,
            subagents=list(self.activities.panels.values()),
        )
