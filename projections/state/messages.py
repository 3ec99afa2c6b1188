"""M: the messages of an agent's next model request. Each is encoded once and left as it is."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from events.codec import encode
from events.kinds import ToolReturned
from events.values import Attachment, Image

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1600
ASSISTANT = b'{"role":"assistant"'
REASONING = ("thinking", "redacted_thinking", "opaque")
IMAGE_DATA = re.compile(rb'"source":\{"type":"base64","media_type":"image/[^"]*","data":"')


class Block(Struct, gc=False):
    """The little that orq reads of a content block. Unknown kinds may put anything in a field."""

    type: Any = ""
    text: Any = ""
    id: Any = ""
    name: Any = ""
    input: Raw = Raw(b"{}")
    thinking: Any = ""
    signature: Any = ""


class _Message(Struct):
    role: str
    content: list[Raw]


blocks = msgspec.json.Decoder(list[Block]).decode
_block = msgspec.json.Decoder(Block).decode
_message = msgspec.json.Decoder(_Message).decode


def text_in(content: Iterable[Block]) -> str:
    return "".join([block.text for block in content if block.type == "text"])


def thinking_in(content: Iterable[Block]) -> str:
    return "\n".join(str(block.thinking) for block in content if block.type == "thinking")


def text_of(content: Raw | bytes) -> str:
    return text_in(blocks(content))


def user_message(texts: Iterable[str], attachments: Iterable[Attachment] = ()) -> bytes:
    """Attachments come first: models do best when the question follows its material."""
    content = [block for attachment in attachments for block in _attachment_blocks(attachment)]
    content += [{"type": "text", "text": text} for text in texts if text]
    return encode({"role": "user", "content": content})


def _attachment_blocks(attachment: Attachment) -> list[dict[str, Any]]:
    if attachment.image:
        label = f"The user attached the image {attachment.name}:"
        return [{"type": "text", "text": label}, _image_block(attachment.image)]
    if attachment.command:
        text = f"The user's {attachment.name} below asks for this:\n\n{attachment.text}"
        return [{"type": "text", "text": text}]
    name = encode(attachment.name).decode()
    return [{"type": "text", "text": f"<attachment name={name}>\n{attachment.text}\n</attachment>"}]


def _image_block(image: Image) -> dict[str, Any]:
    source = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": source}


def user_text(message: bytes) -> str:
    return "\n\n".join(_block(block).text for block in _message(message).content)


def without_thinking(messages: Iterable[bytes]) -> list[bytes]:
    return _without(messages, lambda block: block.type in REASONING)


def without_signed(messages: Iterable[bytes]) -> list[bytes]:
    """For when the past changes, which a signature covers. Other reasoning must still go back."""
    return _without(messages, _is_signed)


def _is_signed(block: Block) -> bool:
    return block.type == "redacted_thinking" or (block.type == "thinking" and bool(block.signature))


def _without(messages: Iterable[bytes], unwanted: Callable[[Block], bool]) -> list[bytes]:
    kept = []
    for message in messages:
        if not message.startswith(ASSISTANT):
            kept.append(message)
        elif rest := [b for b in _message(message).content if not unwanted(_block(b))]:
            kept.append(encode(_Message("assistant", rest)))
    return kept


def weight_of(message: bytes) -> int:
    """Its bytes, but an image weighs what its tokens would."""
    weight, end = len(message), 0
    while image := IMAGE_DATA.search(message, end):
        end = message.index(b'"', image.end())
        weight += IMAGE_TOKENS * BYTES_PER_TOKEN - (end - image.end())
    return weight


def _result_block(result: ToolReturned) -> dict[str, Any]:
    block: dict[str, Any]
    block = {"type": "tool_result", "tool_use_id": result.call, "content": result.text}
    if result.image:
        block["content"] = [{"type": "text", "text": result.text}, _image_block(result.image)]
    if result.error:
        block["is_error"] = True
    return block


class Memory(Struct, weakref=True):
    """It only grows: whatever rewrites a conversation makes a new one."""

    messages: list[bytes] = []
    checksum: int = 0
    weight: int = 0  # of its messages
    counted: int = 0  # the server's count of the last request and its reply
    counted_weight: int = 0
    call_ids: set[str] = set()
    origins: dict[bytes, str] = {}  # a reply with more than text and calls: the server that sent it

    def rewritten(
        self, messages: Iterable[bytes], strip: Callable[[Iterable[bytes]], list[bytes]]
    ) -> "Memory":
        """A memory of other messages, in which each reply loses what `strip` takes out."""
        memory = Memory(call_ids=self.call_ids)
        for message in messages:
            for kept in strip([message]):
                memory.add(kept, self.origins.get(message, ""))
        return memory

    def add(self, message: bytes, origin: str = "", *, images: bool = True) -> None:
        """`images` is false where it surely has none, which spares the search."""
        self.messages.append(message)
        self.checksum = crc32(message, self.checksum)
        self.weight += weight_of(message) if images else len(message)
        if origin:
            self.origins[message] = origin

    def add_reply(self, content: Raw, tokens: int, origin: str) -> None:
        self.add(b'%b,"content":%b}' % (ASSISTANT, content), origin, images=False)
        self.counted, self.counted_weight = tokens, self.weight

    def add_results(self, results: list[ToolReturned]) -> None:
        message = encode({"role": "user", "content": [*map(_result_block, results)]})
        self.add(message, images=any(result.image for result in results))

    def add_told(self, texts: Iterable[str], attachments: Sequence[Attachment]) -> None:
        self.add(user_message(texts, attachments))

    def tokens(self, prompt_bytes: int) -> int:
        """The next request's size. A server may count too few, so bytes set a floor."""
        counted = self.counted or prompt_bytes // BYTES_PER_TOKEN
        since = (self.weight - self.counted_weight) // BYTES_PER_TOKEN
        return max(counted + since, (prompt_bytes + self.weight) // (BYTES_PER_TOKEN + 1))

    def turn_starts(self) -> list[int]:
        return [i for i, message in enumerate(self.messages) if message.startswith(ASSISTANT)]
