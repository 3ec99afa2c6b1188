"""The page's small SVG plots, over the same time axis as its lanes."""

from collections.abc import Callable, Sequence
from html import escape
from math import floor, log10

from projections.views.display import duration, visible

WIDTH, HEIGHT, LEFT, BOTTOM, TOP, RIGHT = 360, 170, 50, 22, 8, 14
Series = tuple[str, Sequence[tuple[float, float]]]  # a name, and its (seconds, value) points


def text(outside: str) -> str:
    return escape(visible(outside))


def ticks(top: float, most: int) -> list[float]:
    """Round values from 0 to `top` or just past it, in at most `most` steps."""
    top = top or 1
    unit = 10.0 ** floor(log10(top / most))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * most >= top)
    return [step * index for index in range(most + 1) if step * (index - 1) < top]


def time_ticks(seconds: float, most: int) -> list[tuple[float, str]]:
    size, unit = (3600, "h") if seconds > 14_400 else (60, "min") if seconds > 240 else (1, "s")
    return [(t * size, f"{t:g} {unit}") for t in ticks(seconds / size, most) if t * size <= seconds]


def plot(
    title: str, series: Sequence[Series], seconds: float, label: Callable[[float], str]
) -> str:
    """The first series is drawn strong, over the others."""
    levels = ticks(max((value for _, points in series for _, value in points), default=0), 5)

    def x(at: float) -> float:
        return round(LEFT + at / seconds * (WIDTH - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - value / levels[-1] * (HEIGHT - BOTTOM - TOP), 1)

    marks = [
        f'<line x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{y(level)}" y2="{y(level)}"/>'
        f'<text x="{LEFT - 6}" y="{y(level) + 3}" text-anchor="end">{label(level)}</text>'
        for level in levels
    ]
    marks += [
        f'<text x="{x(at)}" y="{HEIGHT - 6}" text-anchor="middle">{name}</text>'
        for at, name in time_ticks(seconds, 6)
    ]
    for index, (name, points) in reversed(list(enumerate(series))):
        if points:
            path = " ".join(f"{x(at)},{y(value)}" for at, value in points)
            at, value = points[-1]
            marks.append(
                f'<g class="{"other" if index else "main"}"><polyline points="{path}"/>'
                f'<circle cx="{x(at)}" cy="{y(value)}" r="2"/>'
                f"<title>{text(name)}: {label(value)} at {duration(at)}</title></g>"
            )
    return (
        f"<figure><figcaption>{text(title)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{text(title)}">'
        f"{''.join(marks)}</svg></figure>"
    )
