"""Finds which of many strings are in a text, without reading it once for each.

The text is read as machine words. Wherever a long enough string lies, it covers a whole word,
which ends within its last few bytes. Only strings with such a word in the text are sought.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

FEW = 16  # to seek each of so many costs no more than reading the words
MAX_CACHED_SETS = 16  # for callers that keep theirs
_FORMATS: dict[int, Literal["Q", "I"]] = {8: "Q", 4: "I"}  # by a word's bytes


class Needles:
    def __init__(self, needles: Iterable[bytes]) -> None:
        left = set(needles)
        self.longest = max(map(len, left), default=0)
        self._by_word: dict[int, dict[int, list[bytes]]] = {}
        for width in _FORMATS:
            long_enough = {needle for needle in left if len(needle) >= 2 * width - 1}
            if len(long_enough) > FEW:
                self._by_word[width] = _indexed(long_enough, width)
                left -= long_enough
        self._always_sought = left

    def found_in(self, data: bytes) -> Iterator[bytes]:
        return (needle for needle in self.candidates(data) if needle in data)

    def candidates(self, data: bytes) -> set[bytes]:
        found = set(self._always_sought)
        for width, by_word in self._by_word.items():
            found.update(*map(by_word.__getitem__, by_word.keys() & _words(data, width)))
        return found


def _indexed(needles: set[bytes], width: int) -> dict[int, list[bytes]]:
    by_word: dict[int, list[bytes]] = {}
    for needle in needles:
        # Near its end, since keys of one kind begin alike.
        for shift in range(width):
            start = len(needle) - width - shift
            by_word.setdefault(_words(needle[start:], width)[0], []).append(needle)
    return by_word


def _words(data: bytes, width: int) -> "memoryview[int]":
    return memoryview(data)[: len(data) - len(data) % width].cast(_FORMATS[width])
