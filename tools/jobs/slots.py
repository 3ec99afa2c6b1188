"""The limit on commands at once, served in order of arrival.

A slot is held only while its command runs, and a command has a time limit and cannot ask for
another slot. So every wait ends.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tools.jobs.audience import audience

MIN_DEFAULT = 8

_running: set[asyncio.Event] = set()
_waiting: dict[asyncio.Event, int] = {}  # each with its own request's limit


def default_limit() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return max(MIN_DEFAULT, 2 * (len(usable(0)) if usable else os.cpu_count() or 1))


@asynccontextmanager
async def slot(limit: int, stop: asyncio.Event, *, running: bool = False) -> AsyncIterator[None]:
    """Waits for a slot or for `stop`. A command that is already `running` only counts."""
    turn, limit = asyncio.Event(), limit or default_limit()
    try:
        if running:
            _running.add(turn)
        else:
            _waiting[turn] = limit
            _admit()
            if not turn.is_set():
                await _wait(turn, limit, stop)
        yield
    finally:
        _waiting.pop(turn, None)
        _running.discard(turn)
        _admit()


def _admit() -> None:
    for turn, limit in list(_waiting.items()):
        if len(_running) >= limit:
            return
        del _waiting[turn]
        _running.add(turn)
        turn.set()


async def _wait(turn: asyncio.Event, limit: int, stop: asyncio.Event) -> None:
    if listener := audience.get():
        listener.waiting(f"its command is queued, at the limit of {limit} at once (max_commands)")
    either = [asyncio.create_task(event.wait()) for event in (turn, stop)]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in either:
            task.cancel()
    if listener:
        listener.waiting("")
