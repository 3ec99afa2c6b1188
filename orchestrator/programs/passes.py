"""A pass lets one process use the team's tools as one agent. It is only ever in memory."""

import asyncio
from dataclasses import dataclass, field
from secrets import token_hex

from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused
from projections.state.session import Agent, Call, Session

TOKEN_BYTES = 24


@dataclass(eq=False)
class Pass:
    session: Session
    agent: Agent
    token: str = field(default_factory=lambda: token_hex(TOKEN_BYTES))
    revoked: asyncio.Event = field(default_factory=asyncio.Event)
    unfinished: dict[tuple[str, bytes], Call] = field(default_factory=dict)  # a repeat joins them
    questions: set[int] = field(default_factory=set)  # those that its holder has been told of
    present: bool = False  # `orq mcp` holds a connection open


class Passes:
    def __init__(self, engine: Engine) -> None:
        self.by_token: dict[str, Pass] = {}

    def issue(self, session: Session, agent: Agent) -> Pass:
        issued = Pass(session, agent)
        self.by_token[issued.token] = issued
        return issued

    def revoke(self, held: Pass) -> None:
        self.by_token.pop(held.token, None)
        held.revoked.set()

    def check(self, token: str) -> Pass:
        if held := self.by_token.get(token):
            return held
        raise Refused("This token is no agent's: the program that it was given to has ended.")

    def held_for(self, agent: Agent) -> Pass | None:
        return next((held for held in self.by_token.values() if held.agent is agent), None)

    async def close(self) -> None:
        self.by_token.clear()
