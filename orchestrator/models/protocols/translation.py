"""What every protocol does to a conversation before it writes it: once for each message.

A reply's blocks other than text and calls go only to the server that sent them. Among them are
`opaque` blocks, in which a protocol keeps what Anthropic's format has no place for.
"""

import weakref
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from events.codec import encode
from orchestrator.models.content import Block
from orchestrator.rules.request_body import MAX_CACHED_PROMPTS, Turn

Writer = Callable[[str, list[Block], Container[str]], Iterable[Block]]
NO_IMAGE = "[An image is left out here: this model takes none.]"
STAND_IN_REASONING = " "  # some servers refuse an empty one
PORTABLE_FIELDS = {"text": ("type", "text"), "tool_use": ("type", "id", "name", "input")}


@dataclass
class Translation:
    """A conversation so far, as one server takes it."""

    reader: object
    done: int = 0  # messages of the conversation
    parts: list[bytes] = field(default_factory=list)
    loaded: dict[str, None] = field(default_factory=dict)  # tools that it refers to, in order


_translations: dict[int, Translation] = {}  # by the id of a living `Memory`, which only grows


def translated(turn: Turn, origin: str, write: Writer, *, references: bool = False) -> Translation:
    """`references`: the server itself loads the tools that `tool_reference` blocks name."""
    translation = _so_far(turn, (origin, write, references, *turn.refused))
    for data in turn.messages[translation.done :]:
        message = msgspec.json.decode(data)
        role, blocks = message["role"], message["content"]
        if role != "assistant":
            loaded = None if references else translation.loaded
            blocks = [_readable(block, turn.refused, loaded) for block in blocks]
        elif turn.origins.get(data, origin) != origin or "reasoning" in turn.refused:
            blocks = [_portable(block) for block in blocks if block["type"] in PORTABLE_FIELDS]
        if blocks:
            translation.parts += map(encode, write(role, blocks, turn.refused))
        translation.done += 1
    return translation


def _so_far(turn: Turn, reader: object) -> Translation:
    if turn.memory is None:
        return Translation(reader)
    key = id(turn.memory)
    if key not in _translations:
        weakref.finalize(turn.memory, _translations.pop, key)
    elif _translations[key].reader == reader:
        return _translations[key]
    _translations[key] = Translation(reader)
    return _translations[key]


def _portable(block: Block) -> Block:
    return {name: block[name] for name in PORTABLE_FIELDS[block["type"]]}


def _readable(block: Block, refused: Container[str], loaded: dict[str, None] | None) -> Block:
    if block["type"] == "image" and "images" in refused:
        return {"type": "text", "text": NO_IMAGE}
    if block["type"] == "tool_reference" and loaded is not None:
        loaded[block["tool_name"]] = None
        return {"type": "text", "text": f"The tool {block['tool_name']} can now be called."}
    if isinstance(block.get("content"), list):
        return block | {"content": [_readable(one, refused, loaded) for one in block["content"]]}
    return block


@dataclass(frozen=True)
class Prompt:
    system: list[Block]
    text: str  # the system blocks, joined
    tools: list[bytes]
    deferred: dict[str, bytes]  # offered only once the conversation refers to them

    def offered(self, loaded: Iterable[str]) -> msgspec.Raw | None:
        tools = [*self.tools, *(self.deferred[name] for name in loaded if name in self.deferred)]
        return msgspec.Raw(b"[%b]" % b",".join(tools)) if tools else None

    def tool_fields(self, turn: Turn, loaded: Iterable[str]) -> Block:
        """Of a request in either of OpenAI's protocols."""
        if not (tools := self.offered(loaded)):
            return {}
        fields: Block = {"tools": tools}
        if turn.text_only:
            fields["tool_choice"] = "none"
        elif turn.must_call:
            fields["tool_choice"] = "required"
        return fields

    def instructions(self, intro: str) -> str:
        return "\n\n".join(filter(None, (self.text, intro)))


@lru_cache(MAX_CACHED_PROMPTS)
def prompt_of(stored: bytes, write_tool: Callable[[Block], Block]) -> Prompt:
    parts = msgspec.json.decode(stored)
    tools, deferred = [], {}
    for tool in parts["tools"]:
        if "input_schema" not in tool:  # one that Anthropic's servers run themselves
            continue
        if tool.pop("defer_loading", False):
            deferred[tool["name"]] = encode(write_tool(tool))
        else:
            tools.append(encode(write_tool(tool)))
    text = "\n\n".join(block["text"] for block in parts["system"])
    return Prompt(parts["system"], text, tools, deferred)


def function_of(tool: Block) -> Block:
    description = tool.get("description", "")
    return {"name": tool["name"], "description": description, "parameters": tool["input_schema"]}


def parts_of(result: Block) -> list[Block]:
    """A `tool_result`'s content. OpenAI has no error flag, and orq's errors say so in words."""
    content = result.get("content", "")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_in(blocks: Iterable[Block], between: str = "\n\n") -> str:
    return between.join(block["text"] for block in blocks if block["type"] == "text")


def images_in(blocks: Iterable[Block]) -> list[Block]:
    return [block for block in blocks if block["type"] == "image"]


def image_url(image: Block) -> str:
    source = image["source"]
    return source.get("url") or f"data:{source['media_type']};base64,{source['data']}"


def arguments_of(call: Block) -> str:
    return encode(call["input"]).decode()
