"""Anthropic's Messages, the log's own format: most requests need no translation at all."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from events.codec import encode
from orchestrator.models import claude
from orchestrator.models.content import Block, input_of, leniently
from orchestrator.models.protocols import translation as t
from orchestrator.models.protocols.stream import Stream, events_in
from orchestrator.models.server import Server
from orchestrator.rules.request_body import MAX_CACHED_PROMPTS, Turn, request_body

IN_MESSAGES = {"images", "reasoning", "no_reasoning"}  # the refusals that change them


def body(turn: Turn, server: Server, origin: str) -> bytes:
    references = claude.is_claude(turn.model.name) and "deferred_tools" not in turn.refused
    loads_tools = not references and _defers_tools(turn.prompt)
    foreign = not {origin}.issuperset(turn.origins.values())
    if loads_tools or foreign or not IN_MESSAGES.isdisjoint(turn.refused):
        conversation = t.translated(turn, origin, _write, references=references)
        turn = replace(turn, messages=conversation.parts)
        if loads_tools:
            prompt = t.prompt_of(turn.prompt, dict)
            tools = prompt.offered(conversation.loaded) or msgspec.Raw(b"[]")
            turn = replace(turn, prompt=encode({"tools": tools, "system": prompt.system}))
    return request_body(turn)


@lru_cache(MAX_CACHED_PROMPTS)
def _defers_tools(prompt: bytes) -> bool:
    return b'"defer_loading":true' in prompt


def _write(role: str, blocks: list[Block], refused: Container[str]) -> Iterator[Block]:
    kinds = {block["type"] for block in blocks}
    if "no_reasoning" in refused and "tool_use" in kinds and "thinking" not in kinds:
        blocks = [{"type": "thinking", "thinking": t.STAND_IN_REASONING, "signature": ""}, *blocks]
    yield {"role": role, "content": blocks}


class Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: Block | None = None
    content_block: Block | None = None
    message: Any = None
    usage: Block | None = None
    error: Any = None


decode_events = msgspec.json.Decoder(Event).decode_lines


class MessagesStream(Stream):
    """Blocks may interleave."""

    def __init__(self) -> None:
        super().__init__()
        self.opened: dict[int, Block] = {}
        self.pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def read(self, lines: bytes) -> None:
        said = self.said
        for event in leniently(decode_events, events_in(lines)):
            if self.over:
                break
            if event.type != "content_block_delta":
                self._mark(event, said)
            elif (delta := event.delta) and type(text := delta.get("text")) is str:
                self.pieces[event.index, "text"].append(text)
                said.append(text)
            elif delta:
                self._extend(event.index, delta)

    def _started(self, index: int) -> Block:
        if index not in self.opened:
            raise ValueError(f"block {index} has a delta and no start")
        return self.opened[index]

    def _extend(self, index: int, delta: Block) -> None:
        for field, value in delta.items():
            if field == "type" or value is None:
                continue
            if isinstance(value, str):
                self.pieces[index, field].append(value)
                if field == "thinking":
                    self.thought.append(value)
                continue
            block = self._started(index)
            if field != "citation":
                block[field] = value
            elif isinstance(block.get("citations"), list):
                block["citations"].append(value)
            else:
                block["citations"] = [value]

    def _mark(self, event: Event, said: list[str]) -> None:
        usage = event.usage
        if event.type == "content_block_start":
            if event.index in self.opened or not event.content_block:
                raise ValueError(f"block {event.index} starts twice, or with nothing")
            self.opened[event.index] = event.content_block
            self.begun = True
            if isinstance(text := event.content_block.get("text"), str):
                said.append(text)
        elif event.type == "message_start" and isinstance(event.message, dict):
            usage = event.message.get("usage")
        elif event.type == "message_delta" and event.delta:
            self.stop = str(event.delta.get("stop_reason") or self.stop)
            if isinstance(details := event.delta.get("stop_details"), dict):
                self.detail = str(details.get("category") or "")
        elif event.type == "message_stop":
            self.over = True
        elif event.type == "error" or event.error:
            self.error, self.over = event.error or event.message or "an error", True
        if isinstance(usage, dict):  # running totals
            self.usage.update({name: n for name, n in usage.items() if n is not None})

    def blocks(self) -> list[Block]:
        for (index, field), pieces in self.pieces.items():
            block, text = self._started(index), "".join(pieces)
            if field != "partial_json":
                block[field] = start + text if isinstance(start := block.get(field), str) else text
            elif text:
                block["input"] = input_of(text)
        return [self.opened[index] for index in sorted(self.opened)]

    def written(self) -> int:
        return sum(len(piece) for pieces in self.pieces.values() for piece in pieces)
