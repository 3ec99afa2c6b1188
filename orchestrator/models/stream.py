"""Server-sent events in, one message out. Chunks may break anywhere and blocks may interleave."""

import re
from collections import defaultdict
from collections.abc import Container
from typing import Any

import msgspec

from orchestrator.models.content import Block, content_of, input_of, leniently

DATA = re.compile(rb"\ndata: ?(\{.*)")


class Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: Block | None = None
    content_block: Block | None = None
    message: Any = None
    usage: Block | None = None
    error: Any = None


decode_events = msgspec.json.Decoder(Event).decode_lines


class Stream:
    """`feed` raises ValueError or RecursionError on what is not a Messages API stream."""

    def __init__(self) -> None:
        self.tail = [b"\n"]  # the unfinished line, from the break before it
        self.blocks: dict[int, Block] = {}
        self.pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self.usage: Block = {}
        self.stop = ""
        self.detail = ""
        self.error: Any = None
        self.over = False  # by `message_stop` or by an error

    def feed(self, chunk: bytes) -> str:
        """Takes the next bytes, and returns the text that they add."""
        if (end := chunk.rfind(b"\n")) < 0:
            self.tail.append(chunk)
            return ""
        lines = DATA.findall(b"".join((*self.tail, chunk[:end])))
        self.tail = [chunk[end:]]
        said: list[str] = []
        for event in leniently(decode_events, b"\n".join(lines)):
            if self.over:
                break
            if event.type != "content_block_delta":
                self._mark(event, said)
            elif (delta := event.delta) and type(text := delta.get("text")) is str:
                self.pieces[event.index, "text"].append(text)
                said.append(text)
            elif delta:
                self._extend(event.index, delta)
        return "".join(said)

    def _started(self, index: int) -> Block:
        if index not in self.blocks:
            raise ValueError(f"block {index} has a delta and no start")
        return self.blocks[index]

    def _extend(self, index: int, delta: Block) -> None:
        for field, value in delta.items():
            if field == "type" or value is None:
                continue
            if isinstance(value, str):
                self.pieces[index, field].append(value)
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
            if event.index in self.blocks or not event.content_block:
                raise ValueError(f"block {event.index} starts twice, or with nothing")
            self.blocks[event.index] = event.content_block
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

    def content(self, used_ids: Container[str]) -> bytes:
        for (index, field), pieces in self.pieces.items():
            block, text = self._started(index), "".join(pieces)
            if field != "partial_json":
                block[field] = start + text if isinstance(start := block.get(field), str) else text
            elif text:
                block["input"] = input_of(text)
        return content_of((self.blocks[index] for index in sorted(self.blocks)), used_ids)
