"""What a program's turn cost, from what it reports. Pure."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from events import kinds as e
from events.values import Usage
from orchestrator.programs.acp.costs.meter import COUNTS, Meter
from orchestrator.programs.acp.reports import at

MAX_TOKENS = 10**12
ROUNDING_DOLLARS = 1e-9


class Bill:
    """Cost comes as a conversation's running total.

    A program that was killed takes it up again from an earlier one, and does not say which.
    """

    def __init__(self, past: Iterable[e.Event] = ()) -> None:
        """`past` is the agent's events, if its last conversation goes on."""
        self._totals, conversation, cut_short = [0.0], "", 0.0
        for event in past:
            match event:
                case e.ModelTurn():
                    self._totals.append(self._totals[-1] + event.usage.dollars)
                case e.ProgramReported(kind="spent") if event.usage:
                    cut_short += event.usage.dollars  # a whole turn takes these back
                case e.ProgramReported(kind="prompted"):
                    self._add_turn(cut_short)
                    cut_short = 0.0
                    if event.text != conversation:
                        self._totals, conversation = [0.0], event.text
        self._add_turn(cut_short)

    def so_far(self, meter: Meter) -> Usage:
        """The program's own figure as far as that goes, and the meter's from there."""
        if meter.total is None:
            return meter.usage
        since = meter.usage - meter.usage_at_total
        dollars = self._own_dollars(meter.total, meter.usage_at_total) + since.dollars
        return replace(meter.usage, dollars=dollars, unpriced_tokens=since.unpriced_tokens)

    def charge(self, reply: Any, meter: Meter) -> Usage:
        """For a turn that has ended."""
        tokens = _tokens(reply)
        if meter.total is None:
            return (
                meter.priced(dict(zip(COUNTS, tokens, strict=True))) if any(tokens) else meter.usage
            )
        dollars = self._own_dollars(meter.total, meter.usage_at_total)
        self._totals = [0.0, meter.total]
        whole = Usage(*tokens) if any(tokens) else meter.usage
        return replace(whole, dollars=dollars, unpriced_tokens=0)

    def _add_turn(self, dollars: float) -> None:
        if dollars > ROUNDING_DOLLARS:
            self._totals.append(self._totals[-1] + dollars)

    def _own_dollars(self, total: float, metered: Usage) -> float:
        """Of the totals that it may have gone on from, the one that best agrees with the meter."""
        possible = [
            max(total - one, 0.0) for one in self._totals if one <= total + ROUNDING_DOLLARS
        ]
        return min(possible, key=lambda dollars: abs(dollars - metered.dollars))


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
