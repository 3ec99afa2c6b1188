"""Responses, with nothing stored. Reasoning must come back exactly, ahead of what it led to."""

from collections.abc import Container, Iterator
from hashlib import sha256

from cli.demo.scripted import openai
from cli.demo.scripted.request import Invalid, Json
from cli.demo.scripted.wire import frame

FIELDS = (
    *("model", "input", "instructions", "stream", "store", "include", "max_output_tokens"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning", "prompt_cache_key", "text"),
    *("temperature", "top_p", "user", "metadata", "truncation"),
)
ITEM_FIELDS = {
    "message": ("type", "id", "role", "content", "status", "phase"),
    "reasoning": ("type", "id", "summary", "content", "encrypted_content", "status"),
    "function_call": ("type", "id", "call_id", "name", "arguments", "status"),
    "function_call_output": ("type", "id", "call_id", "output", "status"),
}
MIN_OUTPUT_TOKENS = 16
AFTER_REASONING = "_reasoned"  # ends the id of an item that needs the reasoning before it
INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def read(body: Json, _: Container[str]) -> Json:
    openai.only(body, FIELDS)
    if body.get("max_output_tokens", MIN_OUTPUT_TOKENS) < MIN_OUTPUT_TOKENS:
        raise Invalid("Invalid 'max_output_tokens': integer below minimum value.")
    for tool in body.get("tools", ()):
        openai.only(tool, ("type", "name", "description", "parameters", "strict"), "tools.")
    given = body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    messages: list[Json] = []
    before = ""
    for n, item in enumerate(items):
        kind = item.get("type", "message")
        openai.only(item, ITEM_FIELDS[kind], f"input[{n}].")
        role, blocks = _blocks(kind, item, body["model"])
        if str(item.get("id")).endswith(AFTER_REASONING) and before != "reasoning":
            raise Invalid(
                f"Item '{item['id']}' was provided without its required 'reasoning' item."
            )
        if before == "reasoning" and role != "assistant":
            raise Invalid("Item of type 'reasoning' was provided without its required next item.")
        openai.add(messages, role, blocks)
        before = kind
    return {
        "model": body["model"],
        "max_tokens": body.get("max_output_tokens", 0),
        "stream": body.get("stream", False),
        "cache_control": openai.AUTOMATIC_CACHE,
        "tools": [openai.tool_of(tool) for tool in body.get("tools", ())],
        "system": openai.system_of(body.get("instructions", "")),
        "messages": messages,
    }


def _blocks(kind: str, item: Json, model: str) -> tuple[str, list[Json]]:
    if kind == "function_call":
        return "assistant", [openai.call_of(item["call_id"], item["name"], item["arguments"])]
    if kind == "function_call_output":
        output = item["output"]
        content = output if isinstance(output, str) else _parts(output, "input_text")
        return "user", [{"type": "tool_result", "tool_use_id": item["call_id"], "content": content}]
    if kind == "reasoning":
        text = "".join(part["text"] for part in item["summary"])
        if item.get("encrypted_content") != _encrypted(item["id"], text, model):
            raise Invalid(f"The encrypted content for item {item['id']} could not be verified.")
        return "assistant", [{"type": "thinking", "thinking": text}]
    text_type = "output_text" if item["role"] == "assistant" else "input_text"
    return item["role"], _parts(item["content"], text_type)


def _parts(content: str | list[Json], text_type: str) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    blocks = []
    for part in content:
        if part["type"] == text_type:
            blocks.append({"type": "text", "text": part["text"]})
        elif part["type"] == "input_image" and text_type == "input_text":
            blocks.append(openai.image_of(part["image_url"]))
        else:
            raise Invalid(f"Invalid value: {part['type']!r}. Supported: {text_type!r}.")
    return blocks


def _encrypted(id: str, text: str, model: str) -> str:
    return sha256(f"{id} {model} {text}".encode()).hexdigest()


def _items(message: Json) -> Iterator[Json]:
    before = ""
    for n, block in enumerate(message["content"]):
        id = f"{message['id'].removeprefix('msg_')}{n}"
        mark = AFTER_REASONING if before == "thinking" else ""
        before = block["type"]
        if block["type"] == "thinking":
            yield {
                "type": "reasoning",
                "id": f"rs_{id}",
                "summary": [{"type": "summary_text", "text": block["thinking"]}],
                "encrypted_content": _encrypted(f"rs_{id}", block["thinking"], message["model"]),
            }
        elif block["type"] == "text":
            yield {
                "type": "message",
                "id": f"msg_{id}{mark}",
                "role": "assistant",
                "status": "completed",
                "phase": "commentary" if message["stop_reason"] == "tool_use" else "final_answer",
                "content": [{"type": "output_text", "text": block["text"], "annotations": []}],
            }
        elif block["type"] == "tool_use":
            yield {
                "type": "function_call",
                "id": f"fc_{id}{mark}",
                "status": "completed",
                "call_id": block["id"],
                "name": block["name"],
                "arguments": openai.arguments_of(block),
            }


def whole(message: Json) -> Json:
    prompt, cached, output = openai.counts_of(message)
    reason = INCOMPLETE.get(message["stop_reason"])
    return {
        "id": message["id"].replace("msg_", "resp_"),
        "object": "response",
        "created_at": 0,
        "model": message["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_items(message)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + output,
        },
    }


def frames(message: Json, _: Json) -> list[bytes]:
    response = whole(message)
    opening: Json = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    events: list[Json] = [{"type": "response.created", "response": response | opening}]
    for index, item in enumerate(response["output"]):
        events += [event | {"output_index": index} for event in _events(item)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return [frame(event | {"sequence_number": n}) for n, event in enumerate(events)]


def error_frame(kind: str) -> bytes:
    error = {"type": kind, "code": kind, "message": kind, "param": None}
    return frame(error | {"type": "error", "sequence_number": 0, "error": error})


def _events(item: Json) -> Iterator[Json]:
    """As in the real API, an item is incomplete until it is `done`."""
    place: Json = {"item_id": item["id"]}
    opened: list[Json] = []
    if item["type"] == "function_call":
        empty: Json = {"arguments": "", "status": "in_progress"}
        kind, field, text = "function_call_arguments", "arguments", item["arguments"]
        place["name"] = item["name"]
    elif item["type"] == "message":
        empty, (part,) = {"content": [], "status": "in_progress"}, item["content"]
        kind, field, text = "output_text", "text", part["text"]
        place |= {"content_index": 0, "logprobs": []}
        opened = [{"type": "response.content_part.added", "part": part | {"text": ""}}]
    else:
        empty, (part,) = {"summary": [], "encrypted_content": "partial"}, item["summary"]
        kind, field, text = "reasoning_summary_text", "text", part["text"]
        place["summary_index"] = 0
        opened = [{"type": "response.reasoning_summary_part.added", "part": part | {"text": ""}}]
    yield {"type": "response.output_item.added", "item": item | empty}
    yield from (event | place for event in opened)
    for piece in openai.pieces(text):
        yield {"type": f"response.{kind}.delta", "delta": piece} | place
    yield {"type": f"response.{kind}.done", field: text} | place
    yield {"type": "response.output_item.done", "item": item}
