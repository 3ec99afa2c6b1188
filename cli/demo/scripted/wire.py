"""A scripted reply as the API would send it: a message, or the events that stream it."""

from collections.abc import Iterator

from msgspec.json import encode

from cli.demo.scripted.request import Json, Request, tokens_in
from cli.demo.scripted.script import Reply
from cli.demo.scripted.validity import signature

DELTA_CHARS = 24
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
# The field of each kind of block that arrives in pieces, and the delta that carries it.
STREAMED = {
    "text": ("text", "text_delta", "text"),
    "thinking": ("thinking", "thinking_delta", "thinking"),
    "tool_use": ("input", "input_json_delta", "partial_json"),
}


def error_of(reply: Reply) -> Json:
    kind = ERROR_TYPES.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.text or kind} | reply.error}


def message_of(reply: Reply, request: Request, position: str, usage: Json) -> Json:
    content = [dict(block) for block in reply.blocks]
    if reply.thinking is not None:
        content.append({"type": "thinking", "thinking": reply.thinking})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for name, arguments in (pair for call in reply.calls for pair in call.items()):
        id = f"{position}_{len(request.messages)}_{len(content)}"
        content.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    signed = ["", *(p.block["signature"] for p in request.places if "signature" in p.block)][-1]
    for block in content:
        if block.get("type") == "thinking":
            own = signature(request.places[-1].bound, block["thinking"], signed)
            signed = block.setdefault("signature", own)
    calls = any(block.get("type") == "tool_use" for block in content)
    return {
        "id": f"msg_{request.places[-1].prefix.hex()[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request.body.model,
        "content": content,
        "stop_reason": reply.stop or ("tool_use" if calls else "end_turn"),
        "stop_sequence": None,
        "usage": usage | {"output_tokens": sum(map(tokens_in, content))} | reply.usage,
    }


def events_of(message: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        start, deltas = dict(block), []
        if block.get("type") in STREAMED:
            field, kind, carrier = STREAMED[block["type"]]
            start[field] = {} if field == "input" else ""
            text = block[field] if isinstance(block[field], str) else encode(block[field]).decode()
            pieces = (text[i : i + DELTA_CHARS] for i in range(0, len(text), DELTA_CHARS))
            deltas = [{"type": kind, carrier: piece} for piece in pieces]
        if block.get("type") == "thinking":
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


def frame(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))


def error_frame(kind: str) -> bytes:
    return frame(error_of(Reply(error={"type": kind, "message": kind})))


def too_long(tokens: int, window: int) -> Reply:
    return Reply(status=400, text=f"prompt is too long: {tokens} tokens > {window} maximum")
