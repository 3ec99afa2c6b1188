"""A log that any release wrote opens whole, and its agents go on."""

import json
import lzma
from pathlib import Path

import pytest
from forking import CHECKOUT

from events.codec import decode, encode, link
from events.kinds import ModelTurn
from events.log.schema import FORMAT
from projections.state.fold import evolve
from projections.state.session import Session
from projections.views.trace import Trace

KINDS = {1: 30}  # of event, in each format's fixture


@pytest.fixture(params=range(1, FORMAT + 1))
def kept(request, mortal):
    mortal.home.create()
    packed = CHECKOUT / f"tests/fixtures/format-{request.param}.db.xz"
    mortal.home.log.write_bytes(lzma.decompress(packed.read_bytes()))
    mortal.kinds = KINDS[request.param]
    return mortal


def test_every_event_is_read_whole_and_every_m_is_rebuilt_as_it_was_sent(kept):
    kinds = set()
    with kept.daemon.read() as reader:
        for id in reader.sessions():
            session, trace, chain = Session(id), Trace(), b""
            for row in reader.rows(id):
                event, chain = decode(row.data), link(chain, row.data)
                assert chain == row.chain and json.loads(encode(event)) == json.loads(row.data)
                if isinstance(event, ModelTurn) and session.agents[event.agent].native:
                    assert session.agents[event.agent].memory.checksum == event.sent
                evolve(session, event)
                trace.feed(event)
                kinds.add(type(event))
            assert not any(agent.queue for agent in session.agents.values())
    assert len(kinds) == kept.kinds


def test_its_agents_are_listed_and_can_be_sent_to(kept, model, tmp_path):
    kept.verifies = False  # moving its projects breaks the hash chain
    kept.daemon.sql("DROP TRIGGER events_no_update")
    for table, column in (("events", "data"), ("agents", "project"), ("agents", "view")):
        moved = f"replace({column}, '/tmp/orq-format-', ?)"  # its projects go to this test's folder
        kind = "BLOB" if column == "view" else "TEXT"
        kept.daemon.sql(f"UPDATE {table} SET {column} = CAST({moved} AS {kind})", f"{tmp_path}/")
    model.strict = False  # this server has not seen how their conversations began
    model.on("still there?", "yes")
    kept.start()
    views = kept.api("GET", "/agents")
    assert {view["state"] for view in views} == {"idle"}
    for view in views:
        Path(view["path"]).mkdir(parents=True, exist_ok=True)  # it stays empty
        if not (view["branch"] or view["type"]):  # worktrees and programs are not in the log
            result = kept.send("still there?", f"{view['name']}@{view['project']}")
            assert (result["session"], result["text"]) == (view["session"], "yes")
    sent = {request.agent: request.data for request in model.requests}
    assert b"shipped" in sent["Ana"] and b"The long file was read" in sent["Eva"]
    assert b"8080" in sent["Luis"] and b"stumble" not in sent["Carla"]
