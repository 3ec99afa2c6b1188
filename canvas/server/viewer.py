"""One open page. It is told things in order, in batches, and is dropped if it falls behind."""

import asyncio
from contextlib import suppress

from aiohttp import web

from canvas.server.transcript import ENDS_DRAFT, Transcript
from cli.client.stream import Logged
from events.codec import encode
from events.kinds import Event
from projections.views.display import visible
from projections.wire.api import Delta

MAX_BACKLOG_MESSAGES = 20_000
FRAME_SECONDS = 0.016  # a page can show nothing sooner, and each message costs it time


class Viewer:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self.outbox: list[tuple[str, object]] = []
        self.wake = asyncio.Event()
        self.behind = False
        self.transcripts: dict[str, Transcript] = {}  # of the agents whose terminals are open
        self.held: dict[str, list[Logged | Delta]] = {}  # while an agent's past is being fetched

    def tell(self, kind: str, detail: object) -> None:
        self.behind = self.behind or len(self.outbox) >= MAX_BACKLOG_MESSAGES
        if not self.behind:
            self.outbox.append((kind, detail))
        self.wake.set()

    async def deliver(self) -> None:
        with suppress(ConnectionError):
            while await self.wake.wait() and not self.behind:
                self.wake.clear()
                batch, self.outbox = self.outbox, []
                await self.socket.send_frame(encode(batch), web.WSMsgType.TEXT)
                await asyncio.sleep(FRAME_SECONDS)
        await self.socket.close()  # the page reconnects, and starts afresh

    def hear(self, heard: Logged | Delta) -> None:
        agent = heard.agent if isinstance(heard, Delta) else heard.event.agent
        if agent in self.held:
            self.held[agent].append(heard)
        elif agent not in self.transcripts:
            return
        elif isinstance(heard, Delta):
            if not heard.thinking:
                self.tell("draft", {"agent": agent, "text": visible(heard.text)})
        else:
            entries = self.transcripts[agent].feed(heard.event)
            if (settled := isinstance(heard.event, ENDS_DRAFT)) or entries:
                self.tell("entries", {"agent": agent, "entries": entries, "settled": settled})

    def show_past(self, agent: str, past: list[Event]) -> None:
        transcript = self.transcripts[agent] = Transcript(agent)
        entries = [entry for event in past for entry in transcript.feed(event)]
        self.tell("past", {"agent": agent, "entries": entries})
        for heard in self.held.pop(agent, []):
            self.hear(heard)
