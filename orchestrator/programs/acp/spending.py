"""What a program's turn cost, from what it reports. Pure."""

from collections.abc import Iterable
from typing import Any

from events import kinds as e
from events.values import Usage
from orchestrator.programs.acp.reports import at

MAX_TOKENS = 10**12
ROUNDING_DOLLARS = 1e-9


class Bill:
    """Cost comes as a conversation's running total.

    A program that was killed takes it up again from an earlier one, and does not say which.
    """

    def __init__(self, past: Iterable[e.Event] = ()) -> None:
        """`past` is the agent's events, if its last conversation goes on."""
        self._totals, conversation = [0.0], ""
        for event in past:
            match event:
                case e.ModelTurn():
                    self._totals.append(self._totals[-1] + event.usage.dollars)
                case e.ProgramReported(kind="prompted") if event.text != conversation:
                    self._totals, conversation = [0.0], event.text

    def charge(self, reply: Any, total: float | None) -> Usage:
        if total is None:
            fresh, output, read, written = _tokens(reply)
            unpriced = max(1, fresh + output + written)
            return Usage(fresh, output, read, written, unpriced_tokens=unpriced)
        before = max(one for one in self._totals if one <= total + ROUNDING_DOLLARS)
        dollars, self._totals = max(total - before, 0.0), [0.0, total]
        return Usage(*_tokens(reply), dollars)


def _tokens(reply: Any) -> tuple[int, int, int, int]:
    """ACP counts the cache in the input and thought in the output. The total tells who does not."""
    total, read, written, thought, cached, caching = (
        min(max(int(at(reply, int, "usage", f"{name}Tokens") or 0), 0), MAX_TOKENS)
        for name in ("total", "input", "output", "thought", "cachedRead", "cachedWrite")
    )
    if total == read + written + thought + cached + caching:
        written += thought
    if total:
        read = max(total - written - cached - caching, 0)
    return read, written, cached, caching
