"""What a program's turn has used so far. Pure.

Programs give their own figures only when a turn ends, and a turn may never end. Until then Claude
Code and Codex have each model call's counts, OpenCode those of the calls before this one, some say
how large each call was, and of any other only its words and tool calls are known.
"""

import math
from collections.abc import Callable
from typing import Any

from events.values import Usage
from orchestrator.models.catalog import Tiers, count, usage_of
from orchestrator.programs.acp.reports import at

CHARS_PER_TOKEN = 4
FIRST_PROMPT_TOKENS = 10_000  # a program's own instructions and tools
MIN_OUTPUT_TOKENS = 100
MAX_DOLLARS = 10**9
MAX_MODELS = 20
# Asks Claude Code's adapter for its model's messages.
_CLAUDE_MESSAGES = [{"type": kind} for kind in ("assistant", "stream_event", "result")]
CLAUDE_COUNTS = {"claudeCode": {"emitRawSDKMessages": _CLAUDE_MESSAGES}}
COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
Prices = Callable[[str], Tiers | None]


class Meter:
    def __init__(self, prices: Prices, model: str, context_tokens: int = 0) -> None:
        """`context_tokens` is the size of the conversation before this turn, if that is known."""
        self.model, self.context_tokens = model, context_tokens
        self.usage = Usage()
        self.calls = 0  # model calls that have begun
        self.total: float | None = None  # the conversation's dollars, if the program says
        self.usage_at_total = Usage()
        self._prices, self._models = prices, {model}
        self._counted: dict[str, tuple[str, dict[str, Any], Usage]] = {}  # by message
        self._streaming: dict[str | None, str] = {}  # the message of each of its subagents
        self._guessed, self._guessed_tokens = Usage(), 0  # since it last gave a size
        self._read_chars = 0
        self._settled_calls = 0
        self._cache_holds = True
        self._trusts_total = True
        self.between_calls = True

    def priced(self, counts: dict[str, Any]) -> Usage:
        return usage_of(self._prices(self.model), counts)

    def read(self, text: str) -> None:
        """Its model is given this, in a further call."""
        self._read_chars += len(text)
        self.between_calls = True

    def wrote(self, chars: int = 0) -> None:
        """Its model has said something, or called a tool."""
        if self._counted:
            return
        output = chars // CHARS_PER_TOKEN
        counts = {"output_tokens": output}
        if self.between_calls:
            known = self.context_tokens + self._guessed_tokens
            fresh = self._read_chars // CHARS_PER_TOKEN + (0 if known else FIRST_PROMPT_TOKENS)
            cached = known if self._cache_holds else 0
            counts = _call_counts(cached, known - cached + fresh, output + MIN_OUTPUT_TOKENS)
            self.between_calls, self._read_chars = False, 0
            self.calls += 1
            self._guessed_tokens += fresh + MIN_OUTPUT_TOKENS
        if self.calls <= self._settled_calls:  # its true counts came first
            self._guessed_tokens = 0
            return
        self._guessed_tokens += output
        guess = self.priced(counts) if any(counts.values()) else Usage()
        self._guessed += guess
        self.usage += guess

    def settled(self, counts: dict[str, int]) -> None:
        """The true counts of a call that has ended. They take the place of what was guessed."""
        if self.context_tokens:
            self._cache_holds = bool(counts["cache_read_input_tokens"])
        self.usage += self.priced(counts) - self._guessed
        self.context_tokens, self._guessed, self._guessed_tokens = sum(counts.values()), Usage(), 0
        self._settled_calls += 1

    def reported(self, update: Any) -> None:
        """A `usage_update`. One with no cost follows a model call, and has that call's size."""
        size, amount = count(update, "used"), at(update, object, "cost", "amount")
        if at(update, str, "cost", "currency") == "USD":
            if isinstance(amount, int | float) and 0 <= amount < math.inf and self._trusts_total:
                self.total, self.usage_at_total = float(min(amount, MAX_DOLLARS)), self.usage
        elif size and not (self._counted or self._settled_calls):
            # A conversation that has not grown is another one, which no cache holds.
            known = self.context_tokens if self.context_tokens < size else 0
            output = min(max(self._guessed.output_tokens, MIN_OUTPUT_TOKENS), size - known)
            sized = self.priced(_call_counts(known, size - known - output, output))
            self.usage += sized - self._guessed
        if size:
            self.context_tokens, self._guessed, self._guessed_tokens = size, Usage(), 0

    def claude_said(self, message: Any) -> None:
        """One model call's counts come several times, and only ever grow."""
        if at(message, str, "type") == "result":
            self._doubt_total(at(message, dict, "modelUsage") or {})
            return
        stream, event = at(message, str, "parent_tool_use_id"), at(message, dict, "event")
        whole = at(event or message, dict, "message")
        id = at(whole, str, "id") or self._streaming.get(stream)
        given = at(whole or event, dict, "usage")
        if not (id and given and any(count(given, name) for name in COUNTS)):
            return
        if id not in self._counted:
            self._streaming[stream] = id
            self._known_as(at(whole, str, "model"))
            self.calls += 1
        self.counted(id, given)

    def counted(self, id: str, given: dict[str, Any]) -> None:
        """The true counts of one model call. From the first, nothing is estimated."""
        if not self._counted:
            self.usage = Usage()
        model, earlier, charged = self._counted.get(id, (self.model, {}, Usage()))
        counts: dict[str, Any] = {n: max(count(given, n), count(earlier, n)) for n in COUNTS}
        counts["cache_creation"] = earlier.get("cache_creation") or given.get("cache_creation")
        usage = usage_of(self._prices(model), counts)
        self._counted[id] = model, counts, usage
        self.usage += usage - charged

    def _doubt_total(self, by_model: dict[str, Any]) -> None:
        """Claude Code prices a model that it does not know as its default one, and says so."""
        guesses = any(at(one, str, "costBasis") == "unknown" for one in by_model.values())
        if guesses and self._counted and not self.usage.unpriced_tokens:
            self.total, self._trusts_total = None, False

    def _known_as(self, model: str | None) -> None:
        """Looking up a price takes time, so a program may name only a few models."""
        if model and (model in self._models or len(self._models) < MAX_MODELS):
            self._models.add(model)
            self.model = model


def _call_counts(known: int, fresh: int, output: int) -> dict[str, int]:
    return {"cache_read_input_tokens": known, "input_tokens": fresh, "output_tokens": output}
