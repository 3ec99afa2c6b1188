"""What the model turns in flight have cost so far, so that one that is cut is still billed.

A stop reads its turn's meter. For a crash, the readings are saved a few times a second, which costs
a short turn nothing, and the next daemon logs them.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from events.home.files import replace_file
from events.kinds import ModelFailed
from events.values import Usage
from orchestrator.models.receiving import Meter
from projections.state.session import Agent, Session

SAVE_SECONDS = 0.25
CUT = "The daemon ended during a reply. What had arrived is billed, and the turn is asked again."


class _Reading(msgspec.Struct):
    session: str
    agent: str
    request: int
    attempt: int
    usage: Usage


class Meters:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._running: dict[Agent, tuple[str, Meter]] = {}  # with its session's id
        self._saved: list[_Reading] = []
        self._timer: asyncio.TimerHandle | None = None

    def start(self, session: Session, agent: Agent, meter: Meter) -> None:
        self._running[agent] = session.id, meter
        self._save_soon()

    def end(self, agent: Agent) -> Meter | None:
        return self._running.pop(agent, ("", None))[1]

    def cut(self, agent: Agent) -> Usage | None:
        meter = self.end(agent)
        return meter() if meter else None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._save()

    def left_by_last_daemon(self, sessions: list[Session]) -> list[tuple[Session, ModelFailed]]:
        """Logging one begins another attempt, so no reading is billed twice."""
        with suppress(OSError, msgspec.DecodeError):
            self._saved = msgspec.json.decode(self._file.read_bytes(), type=list[_Reading])
        by_id, left = {session.id: session for session in sessions}, []
        for reading in self._saved:
            session = by_id.get(reading.session)
            agent = session.agents.get(reading.agent) if session else None
            request = agent.request if agent else None
            if not (session and request) or request.stop or request.phase != "thinking":
                continue
            if (request.id, request.attempts) == (reading.request, reading.attempt):
                cut = ModelFailed("interrupted", CUT, usage=reading.usage, agent=reading.agent)
                left.append((session, cut))
        return left

    def _save_soon(self) -> None:
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SAVE_SECONDS, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self._save()
        if self._running:
            self._save_soon()

    def _save(self) -> None:
        readings = [
            _Reading(session, agent.name, agent.request.id, agent.request.attempts, usage)
            for agent, (session, meter) in self._running.items()
            if agent.request and (usage := meter())
        ]
        if readings == self._saved:
            return
        self._saved = readings
        with suppress(OSError):  # a full disk
            if readings:
                replace_file(self._file, msgspec.json.encode(readings))
            else:
                self._file.unlink()
