"""What one attempt at a model turn comes to."""

from msgspec import Struct

from events.values import FailureKind, Part, Usage


class Reply(Struct, frozen=True, gc=False):
    content: bytes  # a JSON array of blocks that the API will take back
    stop: str
    usage: Usage
    seconds: float
    detail: str = ""  # a refusal's category
    origin: str = ""  # its server, if no other may be sent all of the content


class Failure(Struct, frozen=True, gc=False):
    kind: FailureKind
    message: str
    wait_seconds: float = 0.0  # the least to wait before the next attempt
    window: int = 0  # tokens, when an overflow states it
    usage: Usage | None = None  # of a reply that broke off
    parts: tuple[Part, ...] = ()  # what it may be a refusal of, likeliest first
    limit: int = 0  # the most `max_tokens` that the server takes
    places: tuple[tuple[int, ...], ...] = ()  # of the images that it refused
