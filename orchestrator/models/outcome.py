"""What one attempt at a model turn comes to."""

from msgspec import Struct

from events.values import FailureKind, Usage


class Reply(Struct, frozen=True, gc=False):
    content: bytes  # a JSON array of blocks that the API will take back
    stop: str
    usage: Usage
    seconds: float
    detail: str = ""  # a refusal's category


class Failure(Struct, frozen=True, gc=False):
    kind: FailureKind
    message: str
    wait_seconds: float = 0.0  # the least to wait before the next attempt
    window: int = 0  # tokens, when an overflow states it
    usage: Usage | None = None  # of a reply that broke off
