"""A server that does not say how long its cache lasts is billed for the one that was asked for."""

from types import SimpleNamespace

from events.values import Model
from orchestrator.models.catalog import tiers_of
from orchestrator.models.protocols.stream import usage_from
from orchestrator.models.receiving import spent_on


def test_the_hour_is_billed_unless_the_server_says_otherwise():
    tiers = tiers_of(
        Model("anthropic/claude-sonnet-4.5", 200_000, 1000), "https://openrouter.ai/api/v1"
    )

    def dollars(long_cache, **details):
        usage = usage_from(1000, {"cache_write_tokens": 1000, **details}, 0)
        stream = SimpleNamespace(usage=usage, stop="end_turn")
        return spent_on(stream, tiers, 0, long_cache=long_cache).dollars

    short = {"cache_creation_token_details": {"ephemeral_5m_input_tokens": 1000}}
    assert dollars(True) > dollars(False) == dollars(True, **short) > 0
