"""Git's names for contents, so that a file's version has one name everywhere."""

from collections.abc import Iterable


def blob_id(data: bytes) -> str:
    return object_id(b"blob", len(data), [data])


def object_id(kind: bytes, size: int, chunks: Iterable[bytes]) -> str:
    import hashlib  # it loads OpenSSL, which a client that only decodes need not hold

    digest = hashlib.sha1(object_header(kind, size), usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def object_header(kind: bytes, size: int) -> bytes:
    return b"%b %d\0" % (kind, size)
