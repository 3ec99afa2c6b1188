"""One open page. It is told things in order, in batches, and is dropped if it falls behind."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from canvas.server import messages
from canvas.server.views import markdown
from canvas.server.views.transcript import Transcript, ends_draft
from cli.client.stream import Logged
from events.codec import encode
from events.kinds import Event
from projections.views.display import visible
from projections.wire.api import Delta

MAX_BACKLOG_MESSAGES = 20_000
FRAME_SECONDS = 0.016  # a page can show nothing sooner, and each message costs it time
MIN_DRAFT_REST_SECONDS = 0.05
REST_PER_SECOND_PARSED = 15  # so that drafts, however long and many, take little of a core


class Viewer:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self.outbox: list[messages.ToPage] = []
        self.wake = asyncio.Event()
        self.behind = False
        self.transcripts: dict[str, Transcript] = {}  # of the agents whose conversations are open
        self.held: dict[str, list[Logged | Delta]] = {}  # while an agent's past is being fetched
        self.drafts: defaultdict[str, markdown.Draft] = defaultdict(markdown.Draft)
        self.grown: dict[str, str] = {}  # agents with an untold draft, and their untold thinking
        self.drafted = asyncio.Event()

    def tell(self, message: messages.ToPage) -> None:
        self.behind = self.behind or len(self.outbox) >= MAX_BACKLOG_MESSAGES
        if not self.behind:
            self.outbox.append(message)
        self.wake.set()

    async def deliver(self) -> None:
        with suppress(ConnectionError):
            while await self.wake.wait() and not self.behind:
                self.wake.clear()
                batch, self.outbox = self.outbox, []
                await self.socket.send_frame(encode(batch), web.WSMsgType.TEXT)
                await asyncio.sleep(FRAME_SECONDS)
        await self.socket.close()  # the page reconnects, and starts afresh

    async def tell_drafts(self) -> None:
        while await self.drafted.wait():
            self.drafted.clear()
            began = time.thread_time()
            for agent, thinking in self.grown.items():
                self.tell(messages.Draft(agent, visible(thinking), *self.drafts[agent].take()))
            self.grown.clear()
            rest = (time.thread_time() - began) * REST_PER_SECOND_PARSED
            await asyncio.sleep(max(rest, MIN_DRAFT_REST_SECONDS))

    def hear(self, heard: Logged | Delta) -> None:
        agent = heard.agent if isinstance(heard, Delta) else heard.event.agent
        if agent in self.held:
            self.held[agent].append(heard)
        elif agent not in self.transcripts:
            return
        elif isinstance(heard, Delta):
            if heard.call:
                self.tell(messages.Output(agent, heard.call, markdown.clean(heard.text)))
                return
            self.grown.setdefault(agent, "")
            if heard.thinking:
                self.grown[agent] += heard.text
            else:
                self.drafts[agent].unsettled += heard.text
            self.drafted.set()
        else:
            self._hear_event(agent, heard.event)

    def _hear_event(self, agent: str, event: Event) -> None:
        transcript = self.transcripts[agent]
        draft_over = ends_draft(event) and not transcript.ends_in_queue(event)
        rows = transcript.feed(event)
        if draft_over:
            self.drafts.pop(agent, None)
            self.grown.pop(agent, None)
        if rows or draft_over:
            self.tell(messages.Rows(agent, rows, draft_over))

    def drop_drafts(self) -> None:
        """A turn that a restart cut short is asked for again, from its first word."""
        for agent in self.drafts:
            self.tell(messages.Rows(agent, [], ends_draft=True))
        self.drafts.clear()
        self.grown.clear()

    async def show_past(self, agent: str, past: list[Event], has_earlier: bool) -> None:
        transcript = Transcript()
        rows = await asyncio.to_thread(
            lambda: {row.id: row for event in past for row in transcript.feed(event)}
        )
        self.transcripts[agent] = transcript
        self.tell(messages.Past(agent, list(rows.values()), has_earlier))
        for heard in self.held.pop(agent, []):
            self.hear(heard)
