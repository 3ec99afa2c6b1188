"""Tells followers what was committed. A follower never slows the engine: it is cut off instead."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from events.codec import encode
from events.kinds import Event, QuestionAsked, ResultReturned
from projections.state.names import is_subagent
from projections.state.session import Session
from projections.wire.api import Delta, Problem

MAX_BEHIND_BYTES = 4_000_000
GATHER_SECONDS = 0.03  # frames share a write, unless someone is waiting for one of them
PACE_SECONDS = 0.2  # between the writes to a follower that does not show text as it is written
AWAITED = (QuestionAsked, ResultReturned)


def frame(session: str, seq: int, data: bytes) -> bytes:
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (seq, session.encode(), data)


def problem_frame(problem: str) -> bytes:
    return b"event: problem\ndata: %b\n\n" % encode(Problem(problem))


class Follower:
    def __init__(self, deltas: bool) -> None:
        self.deltas = deltas
        self.cut_off = False
        self._frames = bytearray()
        self._ready = asyncio.Event()
        self._next_write = 0.0

    def add(self, frames: bytes, urgent: bool = False) -> None:
        if len(self._frames) > MAX_BEHIND_BYTES:
            self.cut_off = urgent = True
        if not (self._frames or urgent):
            wait = max(GATHER_SECONDS, self._next_write - time.monotonic())
            asyncio.get_running_loop().call_later(wait, self._ready.set)
        if not self.cut_off:
            self._frames += frames
        if urgent:
            self._ready.set()

    async def take(self) -> bytearray:
        await self._ready.wait()
        self._ready.clear()
        if not self.deltas:
            self._next_write = time.monotonic() + PACE_SECONDS
        frames, self._frames = self._frames, bytearray()
        return frames


def _pass_on(followers: list[Follower], kind: bytes, delta: Delta) -> None:
    data = b"event: %b\ndata: %b\n\n" % (kind, encode(delta))
    for follower in followers:
        follower.add(data)


class Feed:
    def __init__(self) -> None:
        self.seq = 0  # of the last event published
        self.listeners: list[Callable[[Session, list[Event]], None]] = []  # in the daemon itself
        self._followers: dict[str, list[Follower]] = {}  # by session id, project, or "" for all
        self._changes: dict[str, asyncio.Event] = {}

    @contextmanager
    def follow(self, scope: str, deltas: bool) -> Iterator[Follower]:
        self._followers.setdefault(scope, []).append(follower := Follower(deltas))
        try:
            yield follower
        finally:
            self._followers[scope].remove(follower)
            if not self._followers[scope]:
                del self._followers[scope]

    async def until(self, session: Session, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changes.setdefault(session.id, asyncio.Event()).wait()

    def publish(self, session: Session, events: list[Event], rows: list[bytes]) -> None:
        self.seq = events[-1].seq
        if followers := self._of(session):
            for event, data in zip(events, rows, strict=True):
                framed = frame(session.id, event.seq, data)
                urgent = isinstance(event, AWAITED) and not is_subagent(event.agent)
                for follower in followers:
                    follower.add(framed, urgent)
        if change := self._changes.pop(session.id, None):
            change.set()
        for listener in self.listeners:
            listener(session, events)

    def delta(self, session: Session, agent: str, text: str, thinking: bool = False) -> None:
        if followers := self.watching(session):
            kind = b"thinking" if thinking else b"delta"
            _pass_on(followers, kind, Delta(session.id, agent, text, thinking))

    def output(self, session: Session, agent: str, call: str, lines: str) -> None:
        _pass_on(self.watching(session), b"output", Delta(session.id, agent, lines, call=call))

    def watching(self, session: Session) -> list[Follower]:
        """Those who want what is never stored too."""
        return [follower for follower in self._of(session) if follower.deltas]

    def problem(self, problem: str) -> None:
        for followers in self._followers.values():
            for follower in followers:
                follower.add(problem_frame(problem), urgent=True)

    def _of(self, session: Session) -> list[Follower]:
        scopes = (session.id, session.project, "")
        return [f for scope in scopes for f in self._followers.get(scope, ()) if not f.cut_off]
