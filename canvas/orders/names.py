"""Which names a word may mean. A match is sure only when no other name has as good a claim."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from jellyfish import soundex
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

NEAR_PERCENT = 70
MAX_CANDIDATES = 5
MIN_MISSPELT_CHARS = 5
MAX_CACHED_WORDS = 4096

_DIGITS = {
    word: str(digit)
    for words in (
        "zero one two three four five six seven eight nine ten",
        "cero uno dos tres cuatro cinco seis siete ocho nueve diez",
    )
    for digit, word in enumerate(words.split())
}
# Spellings of one sound, in order. Phonetic codes drop vowels and so take Mario for María:
# they serve to find whom to ask about, but not to be sure.
_SOUNDS = [
    (re.compile(spelling), sound)
    for spelling, sound in [
        ("ph", "f"),
        ("(?<![cs])h", ""),
        ("c(?=[ei])|z", "s"),
        ("qu|ch(?=r)|c(?!h)", "k"),
        ("g(?=[ei])|^x", "j"),
        ("v", "b"),
        ("y|ee", "i"),
        ("ew|oo|w", "u"),
        (r"([a-z])\1+", r"\1"),
    ]
]


class Match(NamedTuple):
    names: list[str]  # the likeliest first
    sure: bool  # then there is exactly one
    same: bool = False  # they are this very name, by spelling or by sound


def fold(text: str) -> str:
    """Lower case with no accents, letter for letter, so that positions still hold."""
    return "".join(unicodedata.normalize("NFD", letter)[0].lower()[0] for letter in text)


@lru_cache(MAX_CACHED_WORDS)
def _spelling(name: str) -> str:
    return "".join(_DIGITS.get(word, word) for word in re.findall(r"[^\W_]+", fold(name)))


@lru_cache(MAX_CACHED_WORDS)
def _sound(name: str) -> str:
    key = _spelling(name)
    for spelling, sound in _SOUNDS:
        key = spelling.sub(sound, key)
    return key


def _near(heard: str, name: str) -> bool:
    return (
        fuzz.ratio(heard, name) >= NEAR_PERCENT
        or OSA.distance(heard, name) <= 1
        or name.startswith(heard)
        or soundex(heard) == soundex(name)
    )


def named_in(text: str, names: Iterable[str]) -> list[str]:
    """The names that sound like a word of `text`, or like two in a row."""
    said = re.findall(r"[^\W_]+", text)
    sounds = set(map(_sound, {*said, *map(" ".join, pairwise(said))}))
    return [name for name in names if _sound(name) in sounds]


def misspelt_in(text: str, names: Iterable[str]) -> list[str]:
    """The names that are one slip away from a word of `text`. Short ones are too near to words."""
    said = {word for word in re.findall(r"[^\W_]+", fold(text)) if len(word) >= MIN_MISSPELT_CHARS}
    return [name for name in names if any(OSA.distance(w, _spelling(name)) <= 1 for w in said)]


def match(heard: str, names: Iterable[str], spoken: bool) -> Match:
    """Typed, a name is its spelling. Spoken, it is its sound: the spelling is only a guess."""
    names = list(dict.fromkeys(names))
    if not spoken and heard in names:
        return Match([heard], sure=True, same=True)
    key = _sound if spoken else _spelling
    wanted, sound = key(heard), _sound(heard)
    if same := [name for name in names if key(name) == wanted]:
        return Match(same, sure=len(same) == 1, same=True)
    near = [name for name in names if sound and _near(sound, _sound(name))]
    near.sort(key=lambda name: OSA.distance(sound, _sound(name)))
    return Match(near[:MAX_CANDIDATES], sure=False)
