"""OpenAI's Chat Completions, which most other servers speak too, each with fields of its own.

A `thinking` block names the `field` that it came in. An `opaque` block holds the unknown fields
of the `message`, or those of the `next` call.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from orchestrator.models import claude
from orchestrator.models.catalog import count
from orchestrator.models.content import Block, input_of, leniently
from orchestrator.models.protocols import translation as t
from orchestrator.models.protocols.stream import Stream, events_in, usage_from
from orchestrator.models.server import Server
from orchestrator.rules.request_body import Turn, joined

DONE = re.compile(rb"\ndata: ?\[DONE\]")
REASONING_FIELDS = ("reasoning_content", "reasoning")
# Fields of a reply that are no part of a request.
NOT_SENT_BACK = ("role", "annotations", "function_call", "provider_specific_fields", "token_ids")
GROWING_FIELDS = ("text", "summary", "thinking")
STOPS = {"length": "max_tokens", "content_filter": "refusal"}
BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")
# What Gemini takes in place of the signature of a call that another model made.
UNSIGNED_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(turn: Turn, server: Server, origin: str) -> bytes:
    model, refused = turn.model, turn.refused
    prompt, conversation = t.prompt_of(turn.prompt, _tool), t.translated(turn, origin, _write)
    head: Block = {"model": model.name, "stream": True}
    newer_name = server.official != ("max_tokens_name" in refused)
    head["max_completion_tokens" if newer_name else "max_tokens"] = turn.max_output
    if "stream_options" not in refused:
        head["stream_options"] = {"include_usage": True}
    if model.effort and "effort" not in refused:
        head["reasoning_effort"] = model.effort
    if "cache" not in refused and server.official:
        head["prompt_cache_key"] = turn.cache_key
    elif claude.is_claude(model.name) and not refused.keys() & {"cache", "top_cache"}:
        head["cache_control"] = turn.mark  # it caches only when asked
    head |= prompt.tool_fields(turn, conversation.loaded)
    messages = conversation.parts.copy()
    if instructions := prompt.instructions(turn.intro):
        messages.insert(0, msgspec.json.encode({"role": "system", "content": instructions}))
    return joined(head, b"messages", messages)


def _tool(tool: Block) -> Block:
    return {"type": "function", "function": t.function_of(tool)}


def _write(role: str, blocks: list[Block], refused: Container[str]) -> Iterator[Block]:
    if role == "assistant":
        yield _reply(blocks, refused)
        return
    shown: list[Block] = []  # a result holds only text, so its images follow all the results
    for block in blocks:
        if block["type"] != "tool_result":
            shown.append(block)
            continue
        id, parts = block["tool_use_id"], t.parts_of(block)
        yield {"role": "tool", "tool_call_id": id, "content": t.text_in(parts)}
        if images := t.images_in(parts):
            shown += [{"type": "text", "text": f"From the call {id}:"}, *images]
    if t.images_in(shown):
        yield {"role": "user", "content": [_part(block) for block in shown]}
    elif shown:
        yield {"role": "user", "content": t.text_in(shown)}


def _part(block: Block) -> Block:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": t.image_url(block)}}
    return {"type": "text", "text": block.get("text", "")}


def _reply(blocks: list[Block], refused: Container[str]) -> Block:
    message: Block = {"role": "assistant", "content": t.text_in(blocks, "") or None}
    calls: list[Block] = []
    extra: Block = {}
    for block in blocks:
        if block["type"] == "thinking" and block.get("field") in REASONING_FIELDS:
            message[block["field"]] = block["thinking"]
        elif block["type"] == "opaque":
            message |= block.get("message", {})
            extra = block.get("next", {})
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": t.arguments_of(block)}
            calls.append({"id": block["id"], "type": "function", "function": function} | extra)
            extra = {}
    if not calls:
        return message | {"content": message["content"] or ""}
    if "no_reasoning" in refused and not any(map(message.get, REASONING_FIELDS)):
        message["reasoning_content"] = t.STAND_IN_REASONING
    if "unsigned_call" in refused:
        calls[0].setdefault("extra_content", UNSIGNED_CALL)
    return message | {"tool_calls": calls}


class Choice(msgspec.Struct, gc=False):
    delta: Block | None = None
    finish_reason: str | None = None
    usage: Block | None = None  # Kimi's place for it


class Chunk(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Block | None = None
    error: Any = None


decode_chunks = msgspec.json.Decoder(Chunk).decode_lines


@dataclass
class Call:
    id: Any = None
    name: Any = None
    arguments: list[str] = field(default_factory=list)
    extra: Block = field(default_factory=dict)


class ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.text: list[str] = []
        self.reasoning: defaultdict[str, list[str]] = defaultdict(list)
        self.calls: list[Call] = []
        self.indexed: dict[object, Call] = {}
        self.extra: Block = {}
        self.finish = ""

    def read(self, lines: bytes) -> None:
        for chunk in leniently(decode_chunks, events_in(lines)):
            if chunk.error:
                self.error, self.over = chunk.error, True
                return
            usage = chunk.usage
            for choice in chunk.choices or ():
                if choice.delta:
                    self._extend(choice.delta)
                self.finish = choice.finish_reason or self.finish
                usage = usage or choice.usage
            if usage:
                self._count(usage)
        if DONE.search(lines):
            self._finish()

    def end(self) -> None:
        super().end()
        if self.finish and not self.over:
            self._finish()

    def _finish(self) -> None:
        """Whole calls run whatever the reason given, since servers differ; cut ones never do."""
        self.over = True
        if self.finish in BROKEN_OFF:
            self.error = f"the reply ended with {self.finish}"
        elif self.finish or self.begun:
            self.stop = self.stop or STOPS.get(self.finish, "")
            self.stop = self.stop or ("tool_use" if self.calls else "end_turn")

    def _count(self, usage: Block) -> None:
        prompt = count(usage, "prompt_tokens")
        # Gemini leaves reasoning out of `completion_tokens`.
        output = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt)
        cached = count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens")
        details = usage.get("prompt_tokens_details") or {"cached_tokens": cached}
        if prompt or output:
            self.usage = usage_from(prompt, details, output)

    def _extend(self, delta: Block) -> None:
        for name, value in delta.items():
            if not value or name in NOT_SENT_BACK:
                continue
            self.begun = True
            if name == "content":
                text = value if type(value) is str else _text_of_parts(value)
                self.text.append(text)
                self.said.append(text)
            elif name in REASONING_FIELDS and isinstance(value, str):
                self.reasoning[name].append(value)
                if name == next(iter(self.reasoning)):  # some servers fill both fields
                    self.thought.append(value)
            elif name == "tool_calls":
                for piece in _objects(value):
                    self._extend_call(piece)
            elif name == "refusal":
                self.stop = "refusal"
                self.detail += str(value)
            elif isinstance(value, list) and isinstance(self.extra.setdefault(name, []), list):
                _gather(self.extra[name], value)
            else:
                self.extra[name] = value

    def _extend_call(self, piece: Block) -> None:
        """Gemini sends each call whole and with no index; others give every call the same."""
        index, id = str(piece.pop("index", None)), piece.pop("id", None)
        function = _objects([piece.pop("function", None) or {}])[0]
        name, arguments = function.get("name"), function.get("arguments")
        call = self.indexed.get(index)
        if not call or (name and call.name and (index == "None" or (id and id != call.id))):
            call = self.indexed[index] = Call()
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        if arguments:
            whole = not isinstance(arguments, str)
            call.arguments.append(msgspec.json.encode(arguments).decode() if whole else arguments)
        call.extra |= {key: value for key, value in piece.items() if value and key != "type"}

    def blocks(self) -> Iterator[Block]:
        for name, pieces in list(self.reasoning.items())[:1]:
            yield {"type": "thinking", "thinking": "".join(pieces), "field": name}
        if self.extra:
            yield {"type": "opaque", "message": self.extra}
        yield {"type": "text", "text": "".join(self.text)}
        for call in self.calls:
            if call.extra:
                yield {"type": "opaque", "next": call.extra}
            input = input_of("".join(call.arguments))
            yield {"type": "tool_use", "id": call.id, "name": call.name, "input": input}

    def written(self) -> int:
        runs = [self.text, *self.reasoning.values(), *(call.arguments for call in self.calls)]
        return sum(len(piece) for run in runs for piece in run)


def _objects(value: object) -> list[Block]:
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise ValueError("a delta holds something else where objects belong")
    return value


def _text_of_parts(parts: object) -> str:
    return "".join(str(part.get("text") or "") for part in _objects(parts))


def _gather(items: list[Any], pieces: list[Any]) -> None:
    """Joins the pieces of a gateway's reasoning, such as `reasoning_details`, into whole items."""
    for piece in pieces:
        last = items[-1] if items else None
        if not (isinstance(last, dict) and isinstance(piece, dict) and _continues(last, piece)):
            items.append(piece)
            continue
        for name, value in piece.items():
            if name in GROWING_FIELDS and isinstance(value, str):
                so_far = str(last.get(name) or "")
                repeated = piece.get("signature") and value == so_far  # as LiteLLM does
                last[name] = so_far if repeated else so_far + value
            elif value:
                last[name] = value


def _continues(last: Block, piece: Block) -> bool:
    closed = last.get("signature") or not any(name in last for name in GROWING_FIELDS)
    return not closed and all(last.get(name) == piece.get(name) for name in ("type", "index"))
