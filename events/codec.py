"""Events and bodies as bytes, and the hashes that name and chain them."""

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


def blob_id(data: bytes) -> str:
    """The name of a stored body. It is git's, so file versions have one name everywhere."""
    import hashlib  # it loads OpenSSL, which a client that only decodes need not hold

    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def link(previous: bytes, data: bytes) -> bytes:
    """The next link of a session's hash chain, which starts from no bytes."""
    import hashlib

    return hashlib.sha256(previous + data).digest()[:16]
