"""M: the messages of an agent's next model request. Each is encoded once and left as it is."""

from collections.abc import Iterable, Sequence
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
THINKING = ("thinking", "redacted_thinking")


class Block(Struct, gc=False):
    """The little that orq reads of a content block. Unknown kinds may put anything in a field."""

    type: Any = ""
    text: Any = ""
    id: Any = ""
    name: Any = ""
    input: Raw = Raw(b"{}")


class _Message(Struct):
    role: str
    content: list[Raw]


blocks = msgspec.json.Decoder(list[Block]).decode
_block = msgspec.json.Decoder(Block).decode
_message = msgspec.json.Decoder(_Message).decode


def text_in(content: Iterable[Block]) -> str:
    return "".join([block.text for block in content if block.type == "text"])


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
    name = encode(attachment.name).decode()
    return [{"type": "text", "text": f"<attachment name={name}>\n{attachment.text}\n</attachment>"}]


def _image_block(image: Image) -> dict[str, Any]:
    source = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": source}


def user_text(message: bytes) -> str:
    return "\n\n".join(_block(block).text for block in _message(message).content)


def without_thinking(messages: Iterable[bytes]) -> list[bytes]:
    kept = []
    for message in messages:
        if not message.startswith(ASSISTANT):
            kept.append(message)
        elif rest := [b for b in _message(message).content if _block(b).type not in THINKING]:
            kept.append(encode(_Message("assistant", rest)))
    return kept


def _result_block(result: ToolReturned) -> dict[str, Any]:
    block: dict[str, Any]
    block = {"type": "tool_result", "tool_use_id": result.call, "content": result.text}
    if result.image:
        block["content"] = [{"type": "text", "text": result.text}, _image_block(result.image)]
    if result.error:
        block["is_error"] = True
    return block


class Memory(Struct):
    messages: list[bytes] = []
    checksum: int = 0
    weight: int = 0  # bytes, but an image weighs what its tokens would
    counted: int = 0  # the server's count of the last request and its reply
    counted_weight: int = 0
    call_ids: set[str] = set()

    @classmethod
    def of(cls, messages: Iterable[bytes], call_ids: set[str]) -> "Memory":
        memory = cls(call_ids=call_ids)
        for message in messages:
            memory.add(message)
        return memory

    def add(self, message: bytes) -> None:
        self.messages.append(message)
        self.checksum = crc32(message, self.checksum)
        self.weight += len(message)

    def add_reply(self, content: Raw, tokens: int) -> None:
        self.add(b'%b,"content":%b}' % (ASSISTANT, content))
        self.counted, self.counted_weight = tokens, self.weight

    def add_results(self, results: list[ToolReturned]) -> None:
        self.add(encode({"role": "user", "content": [*map(_result_block, results)]}))
        self._weigh_images(results)

    def add_told(self, texts: Iterable[str], attachments: Sequence[Attachment]) -> None:
        self.add(user_message(texts, attachments))
        self._weigh_images(attachments)

    def _weigh_images(self, holders: Iterable[ToolReturned | Attachment]) -> None:
        for holder in holders:
            if holder.image:
                self.weight += IMAGE_TOKENS * BYTES_PER_TOKEN - len(holder.image.data)

    def tokens(self, prompt_bytes: int) -> int:
        """The next request's size. A server may count too few, so bytes set a floor."""
        counted = self.counted or prompt_bytes // BYTES_PER_TOKEN
        since = (self.weight - self.counted_weight) // BYTES_PER_TOKEN
        return max(counted + since, (prompt_bytes + self.weight) // (BYTES_PER_TOKEN + 1))

    def turn_starts(self) -> list[int]:
        return [i for i, message in enumerate(self.messages) if message.startswith(ASSISTANT)]
