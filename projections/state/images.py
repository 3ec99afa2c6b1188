"""The images in a conversation, each known by its place: a message, a block, and one inside it."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from events.codec import encode
from projections.state.messages import ASSISTANT, IMAGE_DATA

Place = tuple[int, ...]


def image_places(messages: Iterable[bytes]) -> list[Place]:
    return [
        place
        for index, message in enumerate(messages)
        if not message.startswith(ASSISTANT) and IMAGE_DATA.search(message)
        for place in _places_in(msgspec.json.decode(message), (index,))
    ]


def _places_in(holder: dict[str, Any], place: Place) -> Iterator[Place]:
    if holder.get("type") == "image":
        yield place
    elif isinstance(holder.get("content"), list):
        for index, block in enumerate(holder["content"]):
            yield from _places_in(block, (*place, index))


def without_images(messages: list[bytes], places: Iterable[Place], text: str) -> list[bytes]:
    """`text` stands where each of them was."""
    changed: dict[int, Any] = {}
    for index, *way, last in places:
        if index not in changed:
            changed[index] = msgspec.json.decode(messages[index])
        holder = changed[index]
        for step in way:
            holder = holder["content"][step]
        holder["content"][last] = {"type": "text", "text": text}
    return [encode(changed[n]) if n in changed else old for n, old in enumerate(messages)]
