"""How sure a success rate is, and whether two rates differ by more than chance."""

from math import exp, lgamma, sqrt
from statistics import NormalDist

SIGNIFICANCE = 0.05
Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


def wilson(passed: int, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    if not runs:
        return 0.0, 1.0
    centre = (passed + Z**2 / 2) / (runs + Z**2)
    margin = Z * sqrt(passed * (runs - passed) / runs + Z**2 / 4) / (runs + Z**2)
    return (centre - margin if passed else 0.0), (centre + margin if passed < runs else 1.0)


def fisher(one: int, other: int, runs: int) -> float:
    """The two-sided p of Fisher's exact test, for two counts of passes out of `runs` each.

    Exact, because an eval is small: by an approximation, 2 of 2 would already beat 0 of 2.
    """
    total = one + other
    as_uneven = range(max(0, total - runs), min(one, other) + 1)
    ways = (_log_ways(runs, n) + _log_ways(runs, total - n) for n in as_uneven)
    return min(1.0, 2 * sum(exp(way - _log_ways(2 * runs, total)) for way in ways))


def _log_ways(items: int, chosen: int) -> float:
    return lgamma(items + 1) - lgamma(chosen + 1) - lgamma(items - chosen + 1)
