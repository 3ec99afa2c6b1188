"""A server takes only so many turns at once. Sessions take turns at the slots that come free."""

import asyncio
from collections import deque


class Slots:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self.waiting: dict[str, deque[asyncio.Future[None]]] = {}  # by session, next first

    async def take(self, session: str) -> None:
        if self.held < self.limit and not self.waiting:
            self.held += 1
            return
        granted = asyncio.get_running_loop().create_future()
        self.waiting.setdefault(session, deque()).append(granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self.held -= 1
        self._grant()

    def _grant(self) -> None:
        while self.waiting and self.held < self.limit:
            session = next(iter(self.waiting))
            queue = self.waiting.pop(session)
            if not (granted := queue.popleft()).cancelled():
                granted.set_result(None)
                self.held += 1
            if queue:
                self.waiting[session] = queue
