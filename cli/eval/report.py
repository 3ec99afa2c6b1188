"""Results as scores, and scores as text. A run that was not scored counts for nothing but cost."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import astuple

from cli.eval.runs import Result
from cli.eval.stats import SIGNIFICANCE, fisher, wilson
from cli.terminal.output import show, table
from events.values import Usage
from projections.views.display import cost, count

MAX_NAMED_FILES = 3


class Score(Struct):
    passed: int
    runs: int
    rate: float | None
    interval: tuple[float, float]
    turns: float  # this and the rest are means of a run
    tokens: float
    dollars: float
    seconds: float
    unpriced_tokens: int = 0  # in all


class SetupScore(Struct):
    name: str
    model: str
    total: Score
    tasks: dict[str, Score]


class Comparison(Struct):
    runs: int  # on each side: those that were scored on both
    difference: float  # the second rate less the first
    p: float
    within_noise: bool


class Summary(Struct):
    setups: list[SetupScore]
    comparison: Comparison | None
    broken: dict[str, str]
    results: list[Result]


def score(results: Sequence[Result]) -> Score:
    scored = [result for result in results if result.verdict != "unscored"]
    passed, runs = sum(result.verdict == "passed" for result in scored), len(scored)
    rows = [(r.turns, Usage(*astuple(r.usage)).tokens, r.usage.dollars, r.seconds) for r in scored]
    means = map(fmean, zip(*rows or [(0, 0, 0, 0)], strict=True))
    turns, tokens, dollars, seconds = means
    unpriced = sum(result.usage.unpriced_tokens for result in scored)
    rate = passed / runs if runs else None
    return Score(
        passed, runs, rate, wilson(passed, runs), turns, tokens, dollars, seconds, unpriced
    )


def compare(first: Sequence[Result], second: Sequence[Result]) -> Comparison | None:
    """Only runs that both sides have count, so that each side has the same mix of tasks."""
    one, other = (
        {(r.task, r.run): r.verdict == "passed" for r in side if r.verdict != "unscored"}
        for side in (first, second)
    )
    if not (both := one.keys() & other.keys()):
        return None
    before, after = (sum(side[run] for run in both) for side in (one, other))
    p = fisher(before, after, len(both))
    return Comparison(len(both), (after - before) / len(both), p, p >= SIGNIFICANCE)


def summarise(models: dict[str, str], results: list[Result], broken: dict[str, str]) -> Summary:
    """`models` has each set-up's model, by the set-up's name."""
    results = sorted(results, key=lambda r: (list(models).index(r.setup), r.task, r.run))
    sides = [[result for result in results if result.setup == name] for name in models]
    setups = []
    for (name, model), side in zip(models.items(), sides, strict=True):
        by_task: dict[str, list[Result]] = {}
        for result in side:
            by_task.setdefault(result.task, []).append(result)
        setups.append(SetupScore(name, model, score(side), {t: score(by_task[t]) for t in by_task}))
    return Summary(setups, compare(*sides) if sides[1:] else None, broken, results)


def print_summary(summary: Summary) -> None:
    setups, several = summary.setups, len(summary.setups) > 1
    for result in summary.results:
        if result.verdict != "passed":
            side = f" ({result.setup})" * several
            style = "red" if result.verdict == "failed" else "yellow"
            show(f"{result.verdict}: {result.task} #{result.run}{side}: {_why(result)}", style)
            show(f"  orq replay {result.session}", "dim")
    for name, flaw in summary.broken.items():
        show(f"broken: {name}: {flaw}. It was not run.", "yellow")
    if not summary.results:
        return
    if summary.broken or any(result.verdict != "passed" for result in summary.results):
        show()
    rows = [[task, *(_fraction(s.tasks[task]) for s in setups)] for task in setups[0].tasks]
    figures = [_figures(setup) for setup in setups]
    rows += [[""] * (len(setups) + 1)]
    rows += [[label, *(side[label] for side in figures)] for label in figures[0]]
    table(rows, ["task", *(f"{setup.name if several else 'passed'}>" for setup in setups)])
    if found := summary.comparison:
        show()
        show(_verdict(found, setups[1].name), "bold")
    if unscored := sum(result.verdict == "unscored" for result in summary.results):
        show(f"\nNot scored: {count(unscored, 'run')}. The same command tries again.", "yellow")


def _why(result: Result) -> str:
    parts = [result.reason]
    if result.verdict == "failed" and result.status != "done":
        parts.append("the request " + ("hit a limit" if result.status == "limit" else "failed"))
    if result.refused:
        parts.append(f"{count(result.refused, 'question')} refused")
    if names := result.left_out:
        more = f" and {len(names) - MAX_NAMED_FILES} more" * (len(names) > MAX_NAMED_FILES)
        parts.append(f"changes left out: {', '.join(names[:MAX_NAMED_FILES])}{more}")
    return "; ".join(parts)


def _fraction(score: Score) -> str:
    return f"{score.passed}/{score.runs}"


def _figures(setup: SetupScore) -> dict[str, str]:
    total, (low, high) = setup.total, setup.total.interval
    measured = {
        "success": f"{total.rate or 0:.0%}",
        "95% interval": f"{low:.0%} to {high:.0%}",
        "turns a run": f"{total.turns:.1f}",
        "tokens a run": f"{total.tokens:,.0f}",
        "cost a run": cost(total),
        "time a run": f"{total.seconds:.1f} s",
    }
    known = measured if total.runs else dict.fromkeys(measured, "-")
    return {"model": setup.model, "passed": _fraction(total)} | known


def _verdict(found: Comparison, name: str) -> str:
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    facts = f"{round(found.difference * 100):+} points, {p}, {count(found.runs, 'run')} each"
    if found.within_noise:
        return f"The difference is within noise ({facts})."
    return f"{name} is {'better' if found.difference > 0 else 'worse'} than base ({facts})."
