"""Events as bytes, and the hashes that chain them."""

import msgspec

from events.kinds import Event

encode = msgspec.json.Encoder().encode
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
decode = _decoder.decode
UNREADABLE = (ValueError, RecursionError)


def readable(data: bytes) -> Event | None:
    try:
        return decode(data)
    except UNREADABLE:
        return None


def link(previous: bytes, data: bytes) -> bytes:
    """The next link of a session's hash chain, which starts from no bytes."""
    import hashlib

    return hashlib.sha256(previous + data).digest()[:16]
