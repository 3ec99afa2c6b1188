"""Server-sent events in, one reply out, in Anthropic's blocks. Chunks may break anywhere."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any

from orchestrator.models.catalog import count
from orchestrator.models.content import Block, content_of

DATA = re.compile(rb"\ndata: ?(\{.*)")


class Stream(ABC):
    """`feed` raises ValueError or RecursionError on what is not a stream of its protocol."""

    def __init__(self) -> None:
        self.tail = [b"\n"]  # the unfinished line, from the break before it
        self.said: list[str] = []  # text and thinking that nobody has taken yet
        self.thought: list[str] = []
        self.usage: Block = {}  # by Anthropic's names
        self.stop = ""
        self.detail = ""
        self.error: Any = None
        self.begun = False  # the model has written something
        self.over = False  # by its last event, or by an error
        self.portable = True  # once `content` is taken: any server may be sent all of it

    def feed(self, chunk: bytes) -> str:
        """Takes the next bytes, and returns the text that they add."""
        if (end := chunk.rfind(b"\n")) < 0:
            self.tail.append(chunk)
            return ""
        lines = b"".join((*self.tail, chunk[:end]))
        self.tail = [chunk[end:]]
        if not self.over:
            self.read(lines)
        said, self.said = self.said, []
        return "".join(said)

    def end(self) -> None:
        """The server has closed the stream in good order."""
        self.feed(b"\n")

    def content(self, used_ids: Container[str]) -> bytes:
        content, self.portable = content_of(self.blocks(), used_ids)
        return content

    @abstractmethod
    def read(self, lines: bytes) -> None: ...

    @abstractmethod
    def blocks(self) -> Iterable[Block]: ...

    @abstractmethod
    def written(self) -> int:
        """The characters that have come, to estimate tokens that the server did not count."""


def events_in(lines: bytes) -> bytes:
    return b"\n".join(DATA.findall(lines))


def usage_from(prompt: int, details: object, output: int) -> Block:
    """OpenAI counts cached tokens as part of the prompt's, and Anthropic apart from them."""
    read = min(count(details, "cached_tokens"), prompt)
    written = count(details, "cache_write_tokens") or count(details, "cache_creation_tokens")
    written = min(written, prompt - read)
    # A gateway to Claude tells the dearer cache of an hour apart.
    lifetimes = details.get("cache_creation_token_details") if isinstance(details, dict) else None
    return {
        "cache_creation": lifetimes,
        "input_tokens": prompt - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
    }
