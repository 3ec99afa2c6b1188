"""What is known of a model without asking its server: its window and its prices."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from events.values import Model, Usage
from orchestrator.models import claude

RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
PRICE_KEPT_SECONDS = 1800  # some prices change with the date, or the hour
SCRIPTED = "scripted"  # orq's own model, which is free
# Weights that the user runs. Ollama's `deepseek-r1:8b` has neither DeepSeek's price nor its window.
LOCAL = re.compile(r"^ollama|\.gguf$|:(latest$|e?\d[\d.x]*[bm]\b)")
BEDROCK = re.compile(r"((us|eu|apac|au|jp|global|us-gov)\.)?[a-z]+\.[a-z]")
# Dollars a token, in the order of RATES, for prompts above a size. Largest size first.
Tiers = list[tuple[int, list[float]]]


class Known(NamedTuple):
    window: int  # tokens; 0 if it is not listed
    tiers: Tiers | None
    hosted: bool  # the address is that of the provider whose figures these are


def known(name: str, url: str = "") -> Known | None:
    return _known(name.lower(), url, int(time.time() // PRICE_KEPT_SECONDS))


@lru_cache(maxsize=256)
def _known(name: str, url: str, period: int) -> Known | None:
    from genai_prices import Usage, calc_price
    from genai_prices.data_snapshot import get_snapshot

    host = next((p.id for p in get_snapshot().providers if re.match(p.api_pattern, url)), None)
    # DeepSeek serves its own models under Claude's names: a known host has only its own prices.
    for provider, spelling in _spellings(name):
        with suppress(LookupError):
            found = calc_price(Usage(), spelling, provider_id=host or provider)
            return Known(found.model.context_window or 0, _tiers(found.model_price), bool(host))
    return None


def _spellings(name: str) -> Iterator[tuple[str | None, str]]:
    """The provider and model that a name may stand for, likeliest first."""
    prefix, _, rest = name.partition("/")
    last = name.rpartition("/")[2]
    if LOCAL.search(name):
        return
    if BEDROCK.match(last):
        yield "aws", last
    generation = claude.named(name)
    if rest:
        yield prefix, name
        yield prefix, rest
    yield None, last
    if generation:
        yield "anthropic", generation.id
    if rest:
        yield "openrouter", name


def _tiers(listed: Any) -> Tiers | None:
    """A rate that is not listed is the input's. Claude's long cache costs twice that."""
    prices: list[Any] = [getattr(listed, f"{rate}_mtok", None) for rate in RATES]
    if prices[0] is None and prices[1] is None:
        return None
    fresh, output, read, write, hour = prices
    prices = [fresh or 0, output or 0, read or fresh or 0, write or fresh or 0]
    prices.append(hour or fresh or 0)
    factors = [1, 1, 1, 1, 2 if write and not hour else 1]
    starts = {-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
    return [
        (start, [_above(start, p) * by for p, by in zip(prices, factors, strict=True)])
        for start in sorted(starts, reverse=True)
    ]


def _above(start: int, price: Any) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price)) / 1e6


def tiers_of(model: Model, url: str) -> Tiers | None:
    """None if the price is not known."""
    if model.price:
        fresh, output, *cache = (dollars / 1e6 for dollars in model.price)
        read, write = (*cache, fresh, fresh)[:2]
        return [(-1, [fresh, output, read, write, max(write, 2 * fresh)])]
    if model.name == SCRIPTED:
        return [(-1, [0.0] * len(RATES))]
    listed = known(model.name, url)
    return listed.tiers if listed else None


def priced(model: Model, url: str) -> bool:
    return tiers_of(model, url) is not None


def usage_of(tiers: Tiers | None, counts: dict[str, Any]) -> Usage:
    """The API's `usage`, priced. A count that is missing or senseless is zero."""
    fresh, output = count(counts, "input_tokens"), count(counts, "output_tokens")
    read = count(counts, "cache_read_input_tokens")
    written = count(counts, "cache_creation_input_tokens")
    if tiers is None:
        return Usage(fresh, output, read, written, unpriced_tokens=max(1, fresh + output + written))
    hour = min(written, count(counts.get("cache_creation"), "ephemeral_1h_input_tokens"))
    rates = next(rates for start, rates in tiers if fresh + read + written > start)
    dollars = sum(map(float.__mul__, rates, (fresh, output, read, written - hour, hour)))
    return Usage(fresh, output, read, written, round(dollars, 9))


def count(fields: object, name: str) -> int:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if type(value) is int and 0 < value < 2**40 else 0


def listed_limits(listing: Any, name: str) -> tuple[int, int]:
    """The window and output cap in a server's `/v1/models`; zero where it does not say."""
    models = listing.get("data") if isinstance(listing, dict) else None
    models = [m for m in models if isinstance(m, dict)] if isinstance(models, list) else []
    for model in models:
        if model.get("id") == name or len(models) == 1:  # a lone model answers to any name
            window = (
                count(model, "max_input_tokens")  # Anthropic
                or count(model.get("meta"), "n_ctx")  # llama.cpp
                or count(model, "max_model_len")  # vLLM
                or count(model, "context_length")
            )
            most = count(model.get("top_provider"), "max_completion_tokens")  # OpenRouter
            return window, most or count(model, "max_tokens") or count(model, "max_output_tokens")
    return 0, 0
