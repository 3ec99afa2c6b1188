"""Programs between turns. One rests for a while, so that the next turn need not start it again."""

import asyncio
from collections.abc import Awaitable, Callable

from events import kinds as e
from orchestrator.engine.engine import Engine
from orchestrator.programs.acp.program import Program
from orchestrator.programs.passes import Passes
from projections.state.session import Agent, Session

REST_SECONDS = 300
ENDING = (e.AgentDismissed, e.MemoryCleared, e.RequestStopped, e.AgentMoved)


class Pool:
    def __init__(self, engine: Engine) -> None:
        self._passes = engine.service(Passes)
        self._resting: dict[Agent, tuple[Program, asyncio.TimerHandle]] = {}
        self._ending: dict[Agent, asyncio.Task[None]] = {}
        engine.feed.listeners.append(self._heard)

    async def take(self, agent: Agent, env: dict[str, str]) -> Program | None:
        """A request runs with its own sender's environment, and never beside an earlier process."""
        if program := self._wake(agent):
            if program.alive and program.env == env:
                return program
            self.end(program)
        if ending := self._ending.get(agent):
            await asyncio.wait([ending])
        return None

    def rest(self, program: Program) -> None:
        agent = program.held.agent
        timer = asyncio.get_running_loop().call_later(REST_SECONDS, self._retire, agent)
        self._resting[agent] = program, timer

    def end(
        self, program: Program, then: Callable[[], Awaitable[None]] | None = None
    ) -> asyncio.Task[None]:
        async def ending() -> None:
            try:
                await program.end()
                if then:
                    await then()
            finally:
                del self._ending[program.held.agent]

        self._passes.revoke(program.held)
        self._ending[program.held.agent] = task = asyncio.create_task(ending())
        return task

    async def close(self) -> None:
        for agent in list(self._resting):
            self._retire(agent)
        await asyncio.gather(*self._ending.values(), return_exceptions=True)

    def _wake(self, agent: Agent) -> Program | None:
        if not (resting := self._resting.pop(agent, None)):
            return None
        resting[1].cancel()
        return resting[0]

    def _retire(self, agent: Agent) -> None:
        if program := self._wake(agent):
            self.end(program)

    def _heard(self, session: Session, events: list[e.Event]) -> None:
        if not self._resting:
            return
        for event in events:
            if isinstance(event, ENDING):
                self._retire(session.agents[event.agent])
