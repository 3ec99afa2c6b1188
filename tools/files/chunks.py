"""Reading a file of any size in little memory."""

import os
from collections.abc import Iterator

CHUNK_BYTES = 1 << 20


def chunks_of(descriptor: int, size: int) -> Iterator[bytes]:
    return (os.pread(descriptor, CHUNK_BYTES, at) for at in range(0, size, CHUNK_BYTES))
