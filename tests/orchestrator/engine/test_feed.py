"""When a follower hears of events."""

import asyncio

from events.codec import encode
from events.kinds import NoteAdded, QuestionAsked
from events.values import Plan
from orchestrator.engine import feed
from projections.state.session import Session


def test_events_are_paced_unless_one_is_awaited_or_text_is_shown(monkeypatch):
    monkeypatch.setattr(feed, "GATHER_SECONDS", 0)
    monkeypatch.setattr(feed, "PACE_SECONDS", 3600)
    source, note = feed.Feed(), NoteAdded("a note", agent="Ana")

    def publish(*events):
        source.publish(Session("s"), list(events), [encode(event) for event in events])

    async def scenario():
        with source.follow("s", deltas=False) as paced, source.follow("s", deltas=True) as live:
            publish(note)
            assert await paced.take() == await live.take()
            publish(note)
            heard = asyncio.create_task(paced.take())
            await live.take()
            assert not heard.done()
            publish(QuestionAsked(1, "permission", "call", "?", Plan(), agent="Ana"), note)
            assert (await heard).count(b"data: ") == 3

    asyncio.run(asyncio.wait_for(scenario(), 60))
