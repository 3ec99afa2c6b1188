"""OpenAI's Responses, with nothing stored on the server: each request holds the whole input.

Deltas are only for display, and the reply is made of the finished items. An `opaque` block holds
a whole `item`, such as reasoning, or the other fields of the `next` text or call.
"""

from collections.abc import Container, Iterator
from typing import Any

import msgspec

from orchestrator.models.catalog import count
from orchestrator.models.content import Block, input_of, leniently
from orchestrator.models.protocols import translation as t
from orchestrator.models.protocols.stream import Stream, events_in, usage_from
from orchestrator.models.server import Server
from orchestrator.rules.request_body import Turn, joined

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
THINKING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
KEPT_FIELDS = ("id", "phase", "namespace")


def body(turn: Turn, server: Server, origin: str) -> bytes:
    model, refused = turn.model, turn.refused
    prompt, conversation = t.prompt_of(turn.prompt, _tool), t.translated(turn, origin, _write)
    head: Block = {"model": model.name, "stream": True, "store": False}
    if "max_tokens_name" not in refused:
        head["max_output_tokens"] = turn.max_output
    if "include" not in refused:
        head["include"] = ["reasoning.encrypted_content"]
    if "cache" not in refused:
        head["prompt_cache_key"] = turn.cache_key
    reasoning = {} if "thinking" in refused else {"summary": "auto"}
    if model.effort and "effort" not in refused:
        reasoning["effort"] = model.effort
    if reasoning:
        head["reasoning"] = reasoning
    if instructions := prompt.instructions(turn.intro):
        head["instructions"] = instructions
    head |= prompt.tool_fields(turn, conversation.loaded)
    return joined(head, b"input", conversation.parts.copy())


def _tool(tool: Block) -> Block:
    return {"type": "function", **t.function_of(tool), "strict": False}  # strict bans optionals


def _write(role: str, blocks: list[Block], refused: Container[str]) -> Iterator[Block]:
    if role == "assistant":
        yield from _reply(blocks)
        return
    for result in (block for block in blocks if block["type"] == "tool_result"):
        parts = t.parts_of(result)
        output = [_part(part) for part in parts] if t.images_in(parts) else t.text_in(parts)
        yield {"type": "function_call_output", "call_id": result["tool_use_id"], "output": output}
    if shown := [_part(block) for block in blocks if block["type"] != "tool_result"]:
        yield {"type": "message", "role": "user", "content": shown}


def _part(block: Block) -> Block:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": t.image_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block.get("text", "")}


def _reply(blocks: list[Block]) -> Iterator[Block]:
    kept: Block = {}
    for block in blocks:
        if block["type"] == "opaque" and "item" in block:
            yield block["item"]
        elif block["type"] == "text" and "id" in kept:
            content = [{"type": "output_text", "text": block["text"], "annotations": []}]
            message = {"type": "message", "role": "assistant", "status": "completed"}
            yield message | kept | {"content": content}
        elif block["type"] == "text":
            yield {"type": "message", "role": "assistant", "content": block["text"]} | kept
        elif block["type"] == "tool_use":
            call = {"type": "function_call", "call_id": block["id"], "name": block["name"]}
            yield call | kept | {"arguments": t.arguments_of(block)}
        kept = block.get("next", {}) if block["type"] == "opaque" else {}


class Response(msgspec.Struct, gc=False):
    output: list[Block] | None = None
    usage: Block | None = None
    error: Any = None
    incomplete_details: Block | None = None


class Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item: Block | None = None
    response: Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


decode_events = msgspec.json.Decoder(Event).decode_lines


class ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.done: list[tuple[int, Block]] = []  # finished items, with their places
        self.items: list[Block] = []
        self.size = 0

    def read(self, lines: bytes) -> None:
        for event in leniently(decode_events, events_in(lines)):
            if type(event.delta) is str:
                self.begun = True
                self.size += len(event.delta)
                if event.type == "response.output_text.delta":
                    self.said.append(event.delta)
                elif event.type in THINKING_DELTAS:
                    self.thought.append(event.delta)
            elif event.type == "response.reasoning_summary_part.done":
                self.thought.append("\n\n")
            elif event.type == "response.output_item.done" and event.item:
                self.done.append((event.output_index or 0, event.item))
            elif event.type in ENDINGS:
                return self._finish(event.type, event.response or Response())
            elif event.type == "error" or event.error:
                self.error = event.error or {"code": event.code, "message": event.message}
                self.over = True
                return None
        return None

    def _finish(self, ending: str, response: Response) -> None:
        self.over = True
        if usage := response.usage:
            prompt, output = count(usage, "input_tokens"), count(usage, "output_tokens")
            self.usage = usage_from(prompt, usage.get("input_tokens_details"), output)
        self.items = [item for _, item in sorted(self.done, key=lambda done: done[0])]
        if len(response.output or ()) > len(self.items):  # a server that did not finish each one
            self.items = response.output or []
        refusals = [text for item in self.items for text in _texts(item, "content", "refusal")]
        reason = (response.incomplete_details or {}).get("reason")
        if ending == "response.failed":
            self.error = response.error or "the response failed"
        elif refusals or reason == "content_filter":
            self.stop, self.detail = "refusal", " ".join(refusals)
        elif ending == "response.incomplete" or reason:
            self.stop = "max_tokens"
        elif any(item.get("type") == "function_call" for item in self.items):
            self.stop = "tool_use"
        else:
            self.stop = "end_turn"

    def blocks(self) -> Iterator[Block]:
        waiting: list[Block] = []  # the API refuses reasoning that nothing follows
        for item in self.items:
            if item.get("type") == "function_call":
                given = item.get("arguments")
                input = input_of(given) if isinstance(given, str) else given
                id, name = item.get("call_id"), item.get("name")
                block = {"type": "tool_use", "id": id, "name": name, "input": input}
            elif item.get("type") == "message":
                text = "".join(_texts(item, "content", "text"))
                if not text.strip():
                    continue
                block = {"type": "text", "text": text}
            else:
                thoughts = _texts(item, "summary", "text") or _texts(item, "content", "text")
                yield {"type": "thinking", "thinking": "\n\n".join(thoughts)}
                waiting.append({"type": "opaque", "item": item})
                continue
            yield from waiting
            waiting = []
            if kept := {name: item[name] for name in KEPT_FIELDS if item.get(name)}:
                yield {"type": "opaque", "next": kept}
            yield block

    def written(self) -> int:
        return self.size


def _texts(item: Block, where: str, name: str) -> list[str]:
    parts = item.get(where)
    if not isinstance(parts, list):
        return []
    return [p[name] for p in parts if isinstance(p, dict) and isinstance(p.get(name), str)]
