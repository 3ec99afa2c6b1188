"""The chat's two ways to the daemon, neither of which ever makes a key wait."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from cli.client.api import Client
from cli.client.stream import Feed, Heard, Logged, Stream, refuse_to_wait
from cli.client.threads import abandonable
from cli.errors import Failure
from projections.wire.api import AgentView, Problem, QuestionView

T = TypeVar("T")
REFETCH_SECONDS = 0.25
GATHER_SECONDS = 0.04  # what comes meanwhile is drawn together
IDLE_SECONDS = 5.0


@dataclass
class Errand:
    call: Callable[[], Any]
    then: Callable[[Any], None]
    failed: Callable[[Failure], None]
    text: str  # of a message, to show until the daemon has it
    holds_commands: bool  # those typed later wait, since it may change whom they are about


class Outbox:
    """Calls the daemon in the order asked, off the thread that draws."""

    def __init__(self, failed: Callable[[Failure], None], changed: Callable[[], None]) -> None:
        self.errands: deque[Errand] = deque()
        self._failed, self._changed = failed, changed
        self._task: asyncio.Task[None] | None = None

    def add(
        self,
        call: Callable[[], T],
        then: Callable[[T], None] = lambda _: None,
        failed: Callable[[Failure], None] | None = None,
        text: str = "",
        *,
        holds_commands: bool = False,
    ) -> None:
        self.errands.append(Errand(call, then, failed or self._failed, text, holds_commands))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    def in_turn(self, command: Callable[[], None]) -> None:
        """Runs it at once, unless an errand holds commands."""
        if any(errand.holds_commands for errand in self.errands):
            self.add(lambda: None, lambda _: command(), holds_commands=True)
        else:
            command()

    async def drained(self) -> None:
        if self._task:
            await self._task

    async def _run(self) -> None:
        while self.errands:
            errand = self.errands[0]
            try:
                errand.then(await abandonable(errand.call))
            except Failure as failure:
                errand.failed(failure)
            except (OSError, ValueError) as error:  # one that breaks must not hold up the rest
                errand.failed(Failure(str(error)))
            self.errands.popleft()
            self._changed()


class Watch:
    """One session's events as they come, and its agents and questions as they change."""

    def __init__(
        self,
        client: Client,
        session: str,
        after: int,
        hear: Callable[[list[Heard]], None],
        see: Callable[[list[AgentView], list[QuestionView]], None],
    ) -> None:
        self._client = Client(client.folder, client.home, client.env, refuse_to_wait)
        self._session = session
        self._stale = asyncio.Event()
        self._stale.set()
        feed = Feed(Stream(self._client, after, session=session, deltas=True))
        self._tasks = [
            asyncio.create_task(self._listen(feed, hear)),
            asyncio.create_task(self._look(see)),
        ]

    def look_again(self) -> None:
        self._stale.set()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _listen(self, feed: Feed, hear: Callable[[list[Heard]], None]) -> None:
        with feed:
            while True:
                try:
                    batch = await abandonable(lambda: feed.take(IDLE_SECONDS))
                except Failure as failure:
                    hear([Problem(f"{failure} /resume follows the conversation again.")])
                    return
                if any(isinstance(heard, Logged) for heard in batch):
                    self._stale.set()
                if batch:
                    hear(batch)
                    await asyncio.sleep(GATHER_SECONDS)

    async def _look(self, see: Callable[[list[AgentView], list[QuestionView]], None]) -> None:
        def look() -> tuple[list[AgentView], list[QuestionView]]:
            agents = self._client.agents(session=self._session, subagents=True, all=True)
            return agents, self._client.questions(session=self._session)

        while await self._stale.wait():
            self._stale.clear()
            try:
                see(*await abandonable(look))
            except Failure:  # the stream reports a daemon that is away
                self._stale.set()
            await asyncio.sleep(REFETCH_SECONDS)
