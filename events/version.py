"""Which orq this is, so that a client can tell an older daemon from its own."""

import os

VERSION = "0.1.0"


def build() -> str:
    """The version and the time of its install: builds order by their numbers."""
    return f"{VERSION}.{int(os.stat(__file__).st_mtime)}"


def is_newer(one: str, other: str) -> bool:
    return _numbers(one) > _numbers(other)


def _numbers(build: str) -> list[int]:
    return [int(part) for part in build.split(".") if part.isdecimal()]
