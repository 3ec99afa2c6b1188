"""OpenAI's protocols: servers' quirks, and the makers' own SDKs as judges of both sides."""

import json
from itertools import pairwise

import pytest
from harness import call, reply_of
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import TypeAdapter

from cli.demo.scripted import chat, responses
from events.codec import encode
from events.values import Model
from orchestrator.models.catalog import tiers_of, usage_of
from orchestrator.models.protocols.table import PROTOCOLS
from orchestrator.models.server import Server
from orchestrator.rules.request_body import Turn

USER = b'{"role":"user","content":[{"type":"text","text":"go"}]}'
SCHEMA = {"type": "object"}


def streamed(*deltas, finish="stop", usage=None):
    chunks = [{"choices": [{"delta": delta}], "usage": usage} for delta in deltas]
    chunks.append({"choices": [{"finish_reason": finish}]})
    stream = PROTOCOLS["chat"].stream()
    stream.feed(b"".join(b": comment\n\ndata: %b\n\n" % encode(chunk) for chunk in chunks))
    stream.end()
    return stream


def body(api, *messages, tools=(), origin="here", refused=()):
    turn = Turn(
        model=Model("m", 1000, 100),
        max_output=100,
        prompt=encode({"tools": tools, "system": [{"type": "text", "text": "Work."}]}),
        intro="",
        messages=[USER, *messages],
        memory=None,
        origins=dict.fromkeys(messages, "here"),
        refused=dict.fromkeys(refused, 0),
        long_cache=False,
        text_only=False,
        session="s",
        agent="A",
    )
    return json.loads(PROTOCOLS[api].body(turn, Server("http://a.invalid", api), origin))


def sent_back(stream, **how):
    reply = b'{"role":"assistant","content":%b}' % stream.content(())
    return body("chat", reply, **how)["messages"][-1]


def whole_call(id, **more):
    return {"id": id, "type": "function", "function": {"name": "leer", "arguments": "{}"}} | more


@pytest.mark.parametrize(("api", "wire"), [("chat", chat), ("responses", responses)])
@given(words=st.text(min_size=1).filter(str.strip), data=st.data())
def test_any_chunking_gives_the_reply_that_was_sent(api, wire, words, data):
    use = {"type": "tool_use", "id": "c", "name": "leer", "input": {"ruta": words}}
    sent = [{"type": "thinking", "thinking": words}, {"type": "text", "text": words}, use]
    message = {"id": "msg_1", "model": "m", "content": sent, "stop_reason": "tool_use", "usage": {}}
    whole = b"".join(wire.frames(message, {}))
    cuts = data.draw(st.lists(st.integers(0, len(whole))))
    stream = PROTOCOLS[api].stream()
    said = "".join(stream.feed(whole[a:b]) for a, b in pairwise([0, *sorted(cuts), len(whole)]))
    assert (said, "".join(stream.thought), stream.stop) == (words, words, "tool_use")
    thinking, *rest = [b for b in json.loads(stream.content(())) if b["type"] != "opaque"]
    assert (thinking["thinking"], rest) == (words, sent[1:])


def test_geminis_whole_calls_keep_their_signatures_and_its_reasoning_is_billed():
    signed = whole_call("a", extra_content={"google": {"thought_signature": "S"}})
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    stream = streamed({"tool_calls": [signed]}, {"tool_calls": [whole_call("b")]}, usage=usage)
    assert (stream.stop, stream.usage["output_tokens"]) == ("tool_use", 40)
    assert sent_back(stream)["tool_calls"] == [signed, whole_call("b")]
    assert sent_back(stream, origin="elsewhere")["tool_calls"] == [whole_call("a"), whole_call("b")]


def test_a_gateways_reasoning_is_gathered_and_goes_back_in_its_own_fields():
    detail = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "D"}
    stream = streamed(
        {"reasoning": "a", "reasoning_details": [detail | {"text": "a"}]},
        {"reasoning": "b", "reasoning_details": [detail | {"text": "b"}]},
        {"reasoning_details": [detail | {"signature": "S"}, sealed, sealed]},
        {"content": "hi"},
    )
    assert sent_back(stream) == {
        "role": "assistant",
        "content": "hi",
        "reasoning": "ab",
        "reasoning_details": [detail | {"text": "ab", "signature": "S"}, sealed, sealed],
    }


def test_thinking_that_litellm_repeats_with_its_signature_is_kept_once():
    block = {"type": "thinking", "thinking": "Hm."}
    signed = block | {"signature": "S"}
    stream = streamed({"thinking_blocks": [block]}, {"thinking_blocks": [signed]}, {"content": "a"})
    assert sent_back(stream)["thinking_blocks"] == [signed]


def test_a_gateways_writes_to_the_hours_cache_are_billed_at_its_price():
    lifetimes = {"ephemeral_1h_input_tokens": 1000}
    details = {"cache_creation_tokens": 1000, "cache_creation_token_details": lifetimes}
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": details}
    tiers = tiers_of(Model("claude-sonnet-4-6", 1, 1), "")
    assert usage_of(tiers, streamed({"content": "a"}, usage=usage).usage).dollars == 0.006


def test_another_models_calls_get_the_stand_ins_that_a_server_asked_for():
    stream = streamed({"tool_calls": [whole_call("a")]})
    message = sent_back(stream, refused=["no_reasoning", "unsigned_call"])
    assert message["reasoning_content"] == " "
    assert "thought_signature" in message["tool_calls"][0]["extra_content"]["google"]


@pytest.mark.parametrize("api", PROTOCOLS)
def test_a_deferred_tool_is_offered_once_the_conversation_refers_to_it(api):
    tools = [{"name": "find", "input_schema": SCHEMA}]
    tools += [{"name": name, "input_schema": SCHEMA, "defer_loading": True} for name in "xy"]
    found = [{"type": "tool_reference", "tool_name": "y"}]
    result = {"type": "tool_result", "tool_use_id": "c", "content": found}
    before, after = (
        body(api, *more, tools=tools)
        for more in ([], [encode({"role": "user", "content": [result]})])
    )
    names = [[t.get("function", t)["name"] for t in one["tools"]] for one in (before, after)]
    assert names == [["find"], ["find", "y"]]
    assert not {"tool_reference", "defer_loading"} & set(json.dumps(after).split('"'))


def drained(value):
    """pydantic checks the items of an `Iterable` only as they are read."""
    if isinstance(value, dict):
        return {name: drained(inner) for name, inner in value.items()}
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [drained(inner) for inner in value]
    return value


@pytest.mark.parametrize("api", PROTOCOLS)
def test_each_sdk_accepts_orqs_bodies_and_parses_the_scripted_streams(orq, model, api):
    import anthropic
    import openai
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    orq.env |= model.env_for(api, "claude-sonnet-5-6" if api == "anthropic" else "gpt-4.1")
    Image.new("RGB", (8, 8)).save(orq.project / "a.png")
    model.on("go", reply_of(["Looking.", call("leer", ruta="a.png")], thinking="Hm."), "done")
    assert orq.send("go", model__effort="low")["text"] == "done"
    first, last = (request.sent for request in model.requests)
    judge = TypeAdapter(
        {
            "anthropic": MessageCreateParamsStreaming,
            "chat": CompletionCreateParamsStreaming,
            "responses": ResponseCreateParamsStreaming,
        }[api]
    )
    known = drained(judge.validate_python(last))
    if api == "chat":  # no part of OpenAI's own API
        del last["messages"][2]["reasoning_content"]
    assert known == last

    del first["stream"]
    options = {"api_key": model.key, "_strict_response_validation": True, "max_retries": 0}
    if api == "anthropic":
        client = anthropic.Anthropic(base_url=model.url, **options)
        with client, client.messages.stream(**first) as stream:
            arguments = stream.get_final_message().content[-1].input
    else:
        with openai.OpenAI(base_url=f"{model.url}/v1", **options) as client:
            arguments = json.loads(openai_arguments(client, api, first))
    assert arguments == {"ruta": "a.png"}


def openai_arguments(client, api, request):
    if api == "responses":
        with client.responses.stream(**request) as stream:
            return stream.get_final_response().output[-1].arguments
    with client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments
