"""A request as the API sees it: one run of blocks, each with a hash of everything up to it."""

import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import msgspec

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1500
THINKING = ("thinking", "redacted_thinking")
GREETING = "This is orq doctor. Say hi."
SUMMARY_ASK = "Summarise the conversation"


class Invalid(ValueError):
    """The real API would answer 400."""


class Message(msgspec.Struct, forbid_unknown_fields=True):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]

    @property
    def blocks(self) -> list[Json]:
        return blocks_of(self.content)

    @property
    def texts(self) -> list[str]:
        return [block["text"] for block in self.blocks if block.get("type") == "text"]


class Body(msgspec.Struct):
    model: str
    max_tokens: int
    messages: list[Message]
    system: str | list[Json] = []
    tools: list[Json] = []
    stream: bool = False
    cache_control: Json | None = None
    output_config: Json = {}
    tool_choice: Json = {}
    thinking: Json = {}


class Place(NamedTuple):
    role: str  # also `tools` and `prompt`
    block: Json
    tokens: int  # up to and including this block
    prefix: bytes  # what the cache matches
    bound: bytes  # what a signature covers: the same, less thinking, model and effort


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def tokens_in(block: Json) -> int:
    if block.get("type") == "image":
        return IMAGE_TOKENS
    if isinstance(inner := block.get("content"), list):
        return sum(map(tokens_in, inner)) + 10
    return len(msgspec.json.encode(block)) // BYTES_PER_TOKEN + 1


class Request:
    """`task` and `turn` say where in the script it stands, once the script has placed it."""

    def __init__(
        self,
        data: bytes,
        headers: dict[str, str],
        path: str = "/v1/messages",
        read: Callable[[Json], Json] = dict,
    ) -> None:
        self.data, self.headers, self.path = data, headers, path
        self.sent: Json = msgspec.json.decode(data)
        self.json = read(self.sent)  # in Anthropic's shape, whatever the protocol
        self.body = msgspec.convert(self.json, Body)
        self.messages = self.body.messages
        self.places = self._places()
        self.tokens = self.places[-1].tokens if self.places else 0
        self.task, self.turn = "", 0
        self.usage: Json = {}  # as reported

    def _places(self) -> list[Place]:
        body, places = self.body, []
        parts = [("tools", body.tools), ("prompt", blocks_of(body.system or []))]
        steering = msgspec.json.encode([body.output_config, body.tool_choice, body.thinking])
        tokens, prefix, bound = 0, body.model.encode(), b""
        for role, blocks in parts + [(m.role, m.blocks) for m in self.messages]:
            for block in blocks:
                plain = {name: value for name, value in block.items() if name != "cache_control"}
                data = role.encode() + msgspec.json.encode(plain)
                tokens += tokens_in(plain)
                prefix = sha256(prefix + data + (steering if role == "user" else b"")).digest()
                if block.get("type") not in THINKING:
                    bound = sha256(bound + data).digest()
                places.append(Place(role, block, tokens, prefix, bound))
        return places

    @property
    def system(self) -> str:
        return "\n\n".join(block["text"] for block in blocks_of(self.body.system))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.tools]

    @property
    def agent(self) -> str:
        """The name in a last system block that begins "You are NAME,"."""
        blocks = blocks_of(self.body.system)
        found = re.match(r"You are ([^,.\n]+)[,.]", blocks[-1]["text"]) if blocks else None
        return found[1] if found else ""

    @property
    def fresh(self) -> list[Json]:
        """The blocks after the model's last turn."""
        spoken = [i for i, place in enumerate(self.places) if place.role == "assistant"]
        after = self.places[spoken[-1] :] if spoken else self.places
        return [place.block for place in after if place.role == "user"]

    @property
    def text(self) -> str:
        """What the model was told since its last turn."""
        return "\n".join(block["text"] for block in self.fresh if block["type"] == "text")

    @property
    def results(self) -> list[str]:
        """The observations of its last turn's calls."""
        results = [b.get("content", "") for b in self.fresh if b["type"] == "tool_result"]
        return ["".join(part.get("text", "") for part in blocks_of(r)) for r in results]

    @property
    def is_greeting(self) -> bool:
        """The few tokens with which `orq doctor` tries a server."""
        return [message.texts for message in self.messages] == [[GREETING]]

    @property
    def wants_summary(self) -> bool:
        return any(text.startswith(SUMMARY_ASK) for text in self.messages[-1].texts)
