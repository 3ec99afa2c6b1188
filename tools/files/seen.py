"""What an agent knows of a file: one version of it, whole or up to a line."""

from math import inf
from typing import NamedTuple

from tools.files.secrets import mask
from tools.tool import Context

WHOLE = inf


class Seen(NamedTuple):
    version: str
    lines: float = WHOLE  # read from the first on, with no gap

    @classmethod
    def of(cls, path: str, context: Context) -> "Seen":
        version, _, lines = context.seen.get(mask(path, context.secrets), "").partition(":")
        return cls(version, int(lines) if lines else WHOLE)

    def after_reading(self, version: str, first: int, last: float) -> "Seen":
        known = self.lines if version == self.version else 0
        return Seen(version, max(known, last) if first <= known + 1 else known)

    def after_editing(self, before: str, after: str) -> "Seen":
        knew_all = not before or self == Seen(before)
        return Seen(after, WHOLE if knew_all else 0)

    def __str__(self) -> str:
        return self.version if self.lines == WHOLE else f"{self.version}:{self.lines}"
