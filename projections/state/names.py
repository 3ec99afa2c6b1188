"""Agents' names: equal whatever their case and accents, and never guessed."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from itertools import count, product

from events.names import LAST
from events.names import key as key

MAX_NAME_CHARS = 40
_NAME = re.compile(r"\w[\w.-]*(?: [\w.-]+)*")
_SYLLABLES = re.compile("[MTRLNPDSFB][aoiue](?:[mtrlnpdsfb][aoiue])+")
# Easy to say and to tell apart, in Spanish and in English.
_GIVEN = (
    "Ana Bruno Carla Diego Elena Felix Gloria Hugo Irene Julio Karen Lucas Marta Nico Olga Pablo "
    "Rosa Simon Teresa Ulises Victor Wanda Yago Zoe"
)


def is_subagent(name: str) -> bool:
    """For readers of events alone: only a subagent's name, such as `Ana#1`, holds a `#`."""
    return "#" in name


def problem(name: str) -> str:
    """Why `name` cannot be an agent's, or nothing."""
    if len(name) > MAX_NAME_CHARS or not _NAME.fullmatch(unicodedata.normalize("NFC", name)):
        return (
            f"{name[:60]!r} cannot be an agent's name: use up to {MAX_NAME_CHARS} letters, digits, "
            "spaces, dots, hyphens and underscores."
        )
    if key(name) == LAST:
        return "`last` cannot be an agent's name: it means the latest session."
    return ""


def near(name: str, keys: Iterable[str]) -> list[str]:
    """The keys that `name` is the start of, or one letter away from."""
    from rapidfuzz.distance import OSA

    wanted = key(name)
    return [k for k in keys if k.startswith(wanted) or OSA.distance(wanted, k, score_cutoff=1) < 2]


def is_made_up(name: str, given_too: bool) -> bool:
    """Whether `unused` could have made it, for agents whose log does not say who named them."""
    return bool(_SYLLABLES.fullmatch(name)) or (given_too and name in _GIVEN.split())


def unused(taken: Container[str]) -> Iterator[str]:
    """Pronounceable names whose keys are not taken, without end."""
    yield from (name for name in _GIVEN.split() if name.lower() not in taken)
    syllables = [consonant + vowel for vowel in "aoiue" for consonant in "mtrlnpdsfb"]
    for length in count(2):
        names = ("".join(parts) for parts in product(syllables, repeat=length))
        yield from (name.title() for name in names if name not in taken)
