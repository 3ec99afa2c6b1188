"""A rule that raises half-way leaves nothing: no event in the log, and no trace in memory."""

import asyncio

import pytest
from world import PROFILE, TERMS, snapshot

from events import kinds as e
from events.home.paths import Home
from orchestrator.engine.engine import Engine
from orchestrator.errors import Refused
from orchestrator.history.verify import verify
from orchestrator.rules import words
from projections.state.session import Session


async def idle(work, effect):
    await asyncio.Event().wait()


@pytest.mark.parametrize("bug", [ZeroDivisionError, Refused])
@pytest.mark.parametrize("flushed", [True, False])
def test_a_rule_that_raises_half_way_changes_nothing(tmp_path, monkeypatch, bug, flushed):
    def broken(*_, **__):
        raise bug("a bug")

    async def scenario():
        home = Home(tmp_path)
        engine, session = Engine(home, idle, team_tools=lambda workers: []), Session("s")
        await engine.open()
        await engine.roster.of("/project")
        engine.submit(session, e.AgentOpened("/project", PROFILE, agent="Ana"))
        engine.submit(session, e.RequestReceived("go", terms=TERMS, agent="Ana"))
        await engine.log.flushed()
        engine.submit(session, e.RequestStarted(1, agent="Ana"))
        engine.submit(session, e.DelegationSpawned("Ana", "call", PROFILE, agent="Bruno"))
        engine.submit(session, e.RequestReceived("help", sender="Ana", agent="Bruno"))
        if flushed:
            await engine.log.flushed()
        ana, request = session.first, session.requests[1]
        before, seq = snapshot(session), engine.log.seq
        cancel = e.RequestStopped(1, "cancelled", "No.", agent="Ana")

        with monkeypatch.context() as patch, pytest.raises(bug):
            patch.setattr(words, "unfinished", broken)  # after Bruno's task has ended
            engine.submit(session, cancel)

        assert snapshot(session) == before and engine.log.seq == seq
        assert session.first is ana and ana.request is request is session.requests[2].parent
        engine.submit(session, cancel)
        assert request.result.status == "cancelled"
        await engine.log.flushed()
        assert verify(engine.reader, "s") == "The stored prompt main is missing."  # the last check
        await engine.close()

    asyncio.run(scenario())
