"""Who hears how a command is getting on. Whoever runs the call sets it; at a worker nobody does."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Audience(NamedTuple):
    waiting: Callable[[str], None]  # why the command cannot start yet; "" once it can
    is_watched: Callable[[], bool]
    lines: Callable[[str], None]  # the last that it has printed, masked


audience: ContextVar[Audience | None] = ContextVar("audience", default=None)
