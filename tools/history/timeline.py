"""The snapshots that the first release took, by the clock. They are only read, for its forks."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from tools.history.store import Store


class Snapshot(NamedTuple):
    at: float
    tree: str
    extras: str  # a blob with what a tree cannot say

    def __str__(self) -> str:
        return f"{self.at} {self.tree} {self.extras}"


class _Extras(msgspec.Struct):
    modes: dict[str, int]


def timeline_at(place: Path) -> list[Snapshot]:
    file = place / "timeline"
    lines = [line.split(" ") for line in file.read_text().splitlines()] if file.exists() else []
    return [Snapshot(float(words[0]), *words[1:]) for words in lines if len(words) == 3]


def modes_of(store: Store, taken: Snapshot) -> dict[str, int]:
    return msgspec.msgpack.decode(store.git("cat-file", "blob", taken.extras), type=_Extras).modes
