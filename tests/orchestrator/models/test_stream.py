"""The stream parser: any chunking gives the same reply, and no stream gives an unusable one."""

import json
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cli.demo.scripted.request import Request
from cli.demo.scripted.validity import check
from cli.demo.scripted.wire import events_of, frame
from orchestrator.models.protocols.messages import MessagesStream as Stream

words = st.text(min_size=1).filter(str.strip)
values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
blocks = st.one_of(
    st.builds(lambda text: {"type": "text", "text": text}, words),
    st.builds(lambda t, s: {"type": "thinking", "thinking": t, "signature": s}, st.text(), words),
    st.builds(
        lambda id, value: {"type": "tool_use", "id": id.hex, "name": "leer", "input": {"a": value}},
        st.uuids(),
        values,
    ),
    st.builds(lambda value: {"type": "novelty", "holds": value}, values),
)


def start(index=0, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index=0, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def parsed(*events):
    stream = Stream()
    stream.feed(b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events))
    return stream


def content(*events):
    return msgspec.json.decode(parsed(*events).content({"used"}))


@given(st.lists(blocks, max_size=4), st.sampled_from([b"\n", b"\r\n"]), st.data())
def test_any_chunking_gives_the_message_that_was_sent(sent, newline, data):
    message = {"content": sent, "stop_reason": "end_turn", "usage": {"output_tokens": 7}}
    wire = b": keep-alive\n\n".join(map(frame, events_of(message))).replace(b"\n", newline)
    cuts = data.draw(st.lists(st.integers(0, len(wire))) | st.just(range(len(wire))))
    stream = Stream()
    said = "".join(stream.feed(wire[a:b]) for a, b in pairwise([0, *sorted(cuts), len(wire)]))
    assert (stream.over, stream.stop, stream.usage) == (True, "end_turn", {"output_tokens": 7})
    assert json.loads(stream.content(())) == sent
    assert said == "".join(block.get("text", "") for block in sent)


junk = values | st.sampled_from(["", " ", "used", "a b", "\ud800", "[1]", '{"a":"\\udc00"}', "{"])
fields = st.dictionaries(
    st.sampled_from(["text", "id", "name", "input", "thinking", "signature", "partial_json"]), junk
)
kinds = st.sampled_from(["text", "tool_use", "thinking", "tool_result", "", None, 3])


@given(st.lists(st.tuples(kinds, fields, st.lists(fields, max_size=2)), max_size=4))
def test_whatever_a_server_streams_the_api_takes_back(streamed):
    events = []
    for index, (kind, block, deltas) in enumerate(streamed):
        events += [start(index, type=kind, **block), *(delta(index, **d) for d in deltas)]
    kept = content(*events)
    calls = [block["id"] for block in kept if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "x"} for id in calls]
    turns = [("user", "go"), ("assistant", kept or "-"), ("user", results or "more")]
    body = {
        "model": "m",
        "max_tokens": 1,
        "messages": [{"role": r, "content": c} for r, c in turns],
    }
    signatures = [block.get("signature", "") for block in kept if block["type"] == "thinking"]
    check(Request(msgspec.json.encode(body), {}), signatures)
    assert "used" not in calls


@given(st.lists(st.binary() | st.sampled_from([b"\ndata: {", b'"type":', b'"error"', b"}\n"])))
def test_junk_is_ignored_or_called_malformed_and_is_never_a_reply(chunks):
    stream = Stream()
    try:
        for chunk in chunks:
            stream.feed(chunk)
    except ValueError:
        return
    assert not stream.stop


def test_interleaved_blocks_are_tracked_by_index():
    text, call = start(0, type="text", text=""), start(1, type="tool_use", id="t", name="leer")
    pieces = [delta(1, partial_json='{"a"'), delta(0, text="hi"), delta(1, partial_json=":1}")]
    assert content(call, text, *pieces, delta(0, citation={"n": 1})) == [
        {"type": "text", "text": "hi", "citations": [{"n": 1}]},
        {"type": "tool_use", "id": "t", "name": "leer", "input": {"a": 1}},
    ]


def test_blank_text_and_blank_unsigned_thinking_are_dropped():
    thinking = start(1, type="thinking", thinking=" ", signature="")
    assert content(start(type="text", text=""), delta(text="\n\n"), thinking) == []


def test_a_blank_malformed_or_repeated_call_id_is_replaced():
    given = ["ok", "ok", "", "a b", "used"]
    calls = content(*(start(n, type="tool_use", id=id, name="x") for n, id in enumerate(given)))
    ids = {call["id"] for call in calls}
    assert (len(ids), ids & set(given)) == (5, {"ok"})


@pytest.mark.parametrize(
    "text",
    ["[1]", '{"a": "cut', '{"a": 1e999}', '{"a":' * 100 + "1" + "}" * 100, "[" * 100_000],
    ids=lambda text: text[:12],
)
def test_input_that_is_no_sound_object_is_shown_to_the_model_as_invalid(text):
    [call] = content(start(type="tool_use", id="t", name="x", input={}), delta(partial_json=text))
    assert call["input"] == {"INVALID_JSON": text[:2000]}


def test_a_lone_surrogate_is_replaced_and_its_neighbours_are_kept():
    [block] = content(start(type="text"), delta(text="😀 \ud83d \\ud83d"))
    assert block["text"] == "😀 \ufffd \\ud83d"


def test_usage_counts_are_running_totals_and_a_refusal_keeps_its_category():
    opening = {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 5, "output_tokens": 1}},
    }
    stop = {"stop_reason": "refusal", "stop_details": {"category": "cyber"}}
    usage = {"input_tokens": None, "output_tokens": 9}
    stream = parsed(opening, {"type": "message_delta", "delta": stop, "usage": usage})
    assert (stream.usage, stream.detail) == ({"input_tokens": 5, "output_tokens": 9}, "cyber")
