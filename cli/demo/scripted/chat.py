"""Chat Completions. Reasoning is `reasoning_content`, which must come back as DeepSeek's must."""

from collections.abc import Container, Iterator

from msgspec.json import encode

from cli.demo.scripted import openai
from cli.demo.scripted.request import Invalid, Json, blocks_of
from cli.demo.scripted.script import Reply

FIELDS = (
    *("model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "prompt_cache_key"),
    *("temperature", "top_p", "stop", "user", "store", "metadata"),
)
MESSAGE_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content")
FINISHES = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def read(body: Json, reasoned: Container[str]) -> Json:
    """`reasoned` holds the ids of the calls that came with reasoning."""
    gateway = ("cache_control",) if "claude" in body["model"] else ()
    openai.only(body, (*FIELDS, *gateway))
    if body.get("tools") == []:
        raise Invalid("Invalid 'tools': empty array.")
    if "stream_options" in body and not body.get("stream"):
        raise Invalid("'stream_options' is only allowed when 'stream' is enabled.")
    system: list[Json] = []
    messages: list[Json] = []
    for n, message in enumerate(body["messages"]):
        openai.only(message, MESSAGE_FIELDS, f"messages[{n}].")
        role, content = message["role"], blocks_of(message.get("content") or [])
        if role in ("system", "developer") and n == 0:
            system = openai.system_of("".join(part["text"] for part in content))
        elif role == "user":
            openai.add(messages, role, [_part(part) for part in content])
        elif role == "tool":
            if any(part["type"] != "text" for part in content):
                raise Invalid(f"Invalid 'messages[{n}]': a tool's message holds only text.")
            result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
            openai.add(messages, "user", [{"type": "tool_result"} | result])
        elif role == "assistant":
            messages.append({"role": role, "content": _reply(message, content, reasoned)})
        else:
            raise Invalid(f"Invalid 'messages[{n}].role': {role!r} cannot stand here.")
    return {
        "model": body["model"],
        "max_tokens": body.get("max_completion_tokens") or body.get("max_tokens") or 0,
        "stream": body.get("stream", False),
        "cache_control": openai.AUTOMATIC_CACHE,
        "tools": [openai.tool_of(tool["function"]) for tool in body.get("tools", ())],
        "system": system,
        "messages": messages,
    }


def _part(part: Json) -> Json:
    if part["type"] == "image_url":
        return openai.image_of(part["image_url"]["url"])
    openai.only(part, ("type", "text"), "content.")
    return part


def _reply(message: Json, content: list[Json], reasoned: Container[str]) -> list[Json]:
    blocks = [_part(part) for part in content]
    if "reasoning_content" in message:
        blocks.insert(0, {"type": "thinking", "thinking": message["reasoning_content"]})
    if message.get("tool_calls") == []:
        raise Invalid("Invalid 'tool_calls': empty array.")
    for call in message.get("tool_calls") or ():
        openai.only(call, ("id", "type", "function"), "tool_calls.")
        if call["id"] in reasoned and "reasoning_content" not in message:
            raise Invalid("The `reasoning_content` in the thinking mode must be passed back.")
        function = call["function"]
        blocks.append(openai.call_of(call["id"], function["name"], function["arguments"]))
    return blocks


def whole(message: Json) -> Json:
    said: Json = {"role": "assistant", "content": None}
    for block in message["content"]:
        if block["type"] == "tool_use":
            said.setdefault("tool_calls", []).append(_call(block, openai.arguments_of(block)))
        elif block["type"] in ("text", "thinking"):
            field = _field(block)
            said[field] = (said.get(field) or "") + block[block["type"]]
    choice = {"index": 0, "message": said, "finish_reason": _finish(message)}
    return _head(message, "chat.completion") | {"choices": [choice], "usage": _usage(message)}


def frames(message: Json, sent: Json) -> list[bytes]:
    head = _head(message, "chat.completion.chunk")
    choices: list[Json] = [
        {"index": 0, "delta": delta, "finish_reason": None} for delta in _deltas(message)
    ]
    choices.append({"index": 0, "delta": {}, "finish_reason": _finish(message)})
    chunks = [head | {"choices": [choice]} for choice in choices]
    if sent.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": _usage(message)})
    return [*map(_frame, chunks), b"data: [DONE]\n\n"]


def error_frame(kind: str) -> bytes:
    return _frame(openai.error_of(Reply(status=500, text=kind, error={"type": kind})))


def _frame(chunk: Json) -> bytes:
    return b"data: %b\n\n" % encode(chunk)


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    calls = 0
    for block in message["content"]:
        if block["type"] == "tool_use":
            yield {"tool_calls": [{"index": calls} | _call(block, "")]}
            for piece in openai.pieces(openai.arguments_of(block)):
                yield {"tool_calls": [{"index": calls, "function": {"arguments": piece}}]}
            calls += 1
        elif block["type"] in ("text", "thinking"):
            yield from ({_field(block): piece} for piece in openai.pieces(block[block["type"]]))


def _field(block: Json) -> str:
    return "content" if block["type"] == "text" else "reasoning_content"


def _call(block: Json, arguments: str) -> Json:
    function = {"name": block["name"], "arguments": arguments}
    return {"id": block["id"], "type": "function", "function": function}


def _finish(message: Json) -> str:
    return FINISHES.get(message["stop_reason"], "stop")


def _head(message: Json, kind: str) -> Json:
    id = message["id"].replace("msg_", "chatcmpl-")
    return {"id": id, "object": kind, "created": 0, "model": message["model"]}


def _usage(message: Json) -> Json:
    prompt, cached, output = openai.counts_of(message)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
