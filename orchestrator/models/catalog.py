"""What is known of a model without asking its server: its window and its prices."""

from functools import lru_cache
from typing import Any, NamedTuple

from events.values import Usage

RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


class Known(NamedTuple):
    window: int  # tokens
    # Dollars a token, in the order of RATES, for prompts above a size. Largest size first.
    tiers: list[tuple[int, list[float]]]


@lru_cache(maxsize=256)
def known(name: str) -> Known | None:
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), name, provider_id="anthropic")
    except LookupError:
        return None
    prices: list[Any] = []
    for rate in RATES:  # a rate that is not listed is the input's
        prices.append(getattr(found.model_price, f"{rate}_mtok", None) or [*prices, 0][0])
    starts = {-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
    tiers = [(start, [_above(start, price) for price in prices]) for start in starts]
    return Known(found.model.context_window or 0, sorted(tiers, reverse=True))


def _above(start: int, price: Any) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price)) / 1e6


def priced(name: str) -> bool:
    return known(name) is not None


def usage_of(name: str, counts: dict[str, Any]) -> Usage:
    """The API's `usage`, priced. A count that is missing or senseless is zero."""
    fresh, output = count(counts, "input_tokens"), count(counts, "output_tokens")
    read = count(counts, "cache_read_input_tokens")
    written = count(counts, "cache_creation_input_tokens")
    if not (model := known(name)):
        return Usage(fresh, output, read, written)
    hour = min(written, count(counts.get("cache_creation"), "ephemeral_1h_input_tokens"))
    rates = next(rates for start, rates in model.tiers if fresh + read + written > start)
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
            return window, count(model, "max_tokens")
    return 0, 0
