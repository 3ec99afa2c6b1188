"""How sure a success rate is, and whether two rates differ by more than chance."""

from collections import defaultdict
from collections.abc import Iterable
from math import sqrt
from statistics import NormalDist

SIGNIFICANCE = 0.05
Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


def wilson(passed: float, tasks: int) -> tuple[float, float]:
    """The 95% Wilson score interval. A task that passes in half of its runs adds 0.5."""
    if not tasks:
        return 0.0, 1.0
    centre = (passed + Z**2 / 2) / (tasks + Z**2)
    margin = Z * sqrt(passed * (tasks - passed) / tasks + Z**2 / 4) / (tasks + Z**2)
    return (centre - margin if passed else 0.0), (centre + margin if passed < tasks else 1.0)


def paired(differences: Iterable[float]) -> float:
    """The two-sided p of the exact permutation test, from each task's difference in rate.

    If two set-ups are equal, each difference was as likely to have the other sign.
    """
    points = [round(difference * 100) for difference in differences]
    chances = {0: 1.0}
    for size in filter(None, points):
        spread: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            spread[total + size] += chance / 2
            spread[total - size] += chance / 2
        chances = spread
    seen = abs(sum(points))
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= seen))


def holm(ps: list[float]) -> list[float]:
    """Each p, raised for the chance that one of several comparisons stands out by luck."""
    adjusted, highest = list(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(1.0, ps[index] * (len(ps) - rank)))
        adjusted[index] = highest
    return adjusted
