"""What OpenAI's two protocols share. Each is read into Anthropic's shape, and written from it."""

import re
from collections.abc import Collection, Iterator

import msgspec

from cli.demo.scripted.request import Invalid, Json
from cli.demo.scripted.script import Reply
from cli.demo.scripted.wire import DELTA_CHARS

NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
DATA_URL = re.compile(r"data:(image/\w+);base64,(.+)")
MAX_CALL_ID_CHARS = 64
AUTOMATIC_CACHE = {"type": "ephemeral"}
CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def only(fields: Json, known: Collection[str], where: str = "") -> None:
    for name in fields:
        if name not in known:
            raise Invalid(f"Unknown parameter: '{where}{name}'.")


def error_of(reply: Reply) -> Json:
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    error = {"message": reply.text or kind, "type": kind, "param": None}
    return {"error": error | {"code": CODES.get(reply.status)} | reply.error}


def too_long(tokens: int, window: int) -> Reply:
    text = (
        f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {tokens} tokens."
    )
    return Reply(status=400, text=text, error={"code": "context_length_exceeded"})


def system_of(text: str) -> list[Json]:
    """The last paragraph that begins "You are" is a block of its own, as orq writes it."""
    before, mark, intro = text.rpartition("\n\nYou are ")
    parts = [before, f"You are {intro}"] if mark else [text]
    return [{"type": "text", "text": part} for part in parts if part]


def tool_of(function: Json) -> Json:
    if not NAME.fullmatch(function["name"]):
        raise Invalid("Invalid 'tools.name': string does not match pattern.")
    description = function.get("description", "")
    schema = function.get("parameters") or {"type": "object"}
    return {"name": function["name"], "description": description, "input_schema": schema}


def image_of(url: str) -> Json:
    if not (found := DATA_URL.fullmatch(url)):
        raise Invalid("Invalid image URL: expected a base64 data URL with an image type.")
    return {"type": "image", "source": {"type": "base64", "media_type": found[1], "data": found[2]}}


def call_of(id: str, name: str, arguments: str) -> Json:
    if len(id) > MAX_CALL_ID_CHARS:
        raise Invalid("Invalid call id: string too long.")
    return {"type": "tool_use", "id": id, "name": name, "input": msgspec.json.decode(arguments)}


def add(messages: list[Json], role: str, blocks: list[Json]) -> None:
    """Results of one turn, and the items of one reply, are one message."""
    continues = role == "assistant" or blocks[0]["type"] == "tool_result"
    if continues and messages and messages[-1]["role"] == role:
        messages[-1]["content"] += blocks
    else:
        messages.append({"role": role, "content": blocks})


def counts_of(message: Json) -> tuple[int, int, int]:
    """Tokens of the prompt, of its cached part, and of the reply."""
    usage = message["usage"]
    cached = usage.get("cache_read_input_tokens", 0)
    prompt = usage.get("input_tokens", 0) + usage.get("cache_creation_input_tokens", 0) + cached
    return prompt, cached, usage.get("output_tokens", 0)


def arguments_of(call: Json) -> str:
    given = call["input"]
    return given if isinstance(given, str) else msgspec.json.encode(given).decode()


def pieces(text: str) -> Iterator[str]:
    return (text[i : i + DELTA_CHARS] for i in range(0, len(text), DELTA_CHARS))
