"""Results as scores, and scores as text. A run that was not scored counts for nothing but cost."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import astuple

from cli.eval.runs import Result
from cli.eval.stats import SIGNIFICANCE, holm, paired, wilson
from cli.terminal.output import show, table
from events.values import Usage
from events.words import some
from projections.views.display import cost, count

MAX_NAMED_FILES = 3


class Score(Struct):
    passed: int
    runs: int
    rate: float | None  # the mean of the tasks' rates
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
    setup: str  # compared with the first
    tasks: int  # those that were scored on both sides
    better: int  # of those
    worse: int
    runs: int  # of those tasks, on the side that has fewer
    difference: float  # its rate less the first's
    p: float
    within_noise: bool


class Summary(Struct):
    setups: list[SetupScore]
    comparisons: list[Comparison]
    comparison: Comparison | None  # the first of them
    broken: dict[str, str]
    results: list[Result]


def score(results: Sequence[Result]) -> Score:
    scored = [result for result in results if result.verdict != "unscored"]
    passed, runs = sum(result.verdict == "passed" for result in scored), len(scored)
    rows = [(r.turns, Usage(*astuple(r.usage)).tokens, r.usage.dollars, r.seconds) for r in scored]
    means = map(fmean, zip(*rows or [(0, 0, 0, 0)], strict=True))
    turns, tokens, dollars, seconds = means
    unpriced = sum(result.usage.unpriced_tokens for result in scored)
    rates = [fmean(passes) for passes in _passes(scored).values()]
    rate, interval = fmean(rates) if rates else None, wilson(sum(rates), len(rates))
    return Score(passed, runs, rate, interval, turns, tokens, dollars, seconds, unpriced)


def compare(first: Sequence[Result], second: Sequence[Result]) -> Comparison | None:
    """Task by task. More runs of a task make its rate surer, and are no more evidence."""
    one, other = _passes(first), _passes(second)
    both = one.keys() & other.keys()
    if not both:
        return None
    differences = [fmean(other[task]) - fmean(one[task]) for task in both]
    p = paired(differences)
    return Comparison(
        setup=second[0].setup,
        tasks=len(both),
        better=sum(difference > 0 for difference in differences),
        worse=sum(difference < 0 for difference in differences),
        runs=min(sum(len(side[task]) for task in both) for side in (one, other)),
        difference=fmean(differences),
        p=p,
        within_noise=p >= SIGNIFICANCE,
    )


def _passes(results: Sequence[Result]) -> dict[str, list[bool]]:
    by_task: dict[str, list[bool]] = {}
    for result in results:
        if result.verdict != "unscored":
            by_task.setdefault(result.task, []).append(result.verdict == "passed")
    return by_task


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
    comparisons = list(filter(None, (compare(sides[0], side) for side in sides[1:])))
    for found, p in zip(comparisons, holm([found.p for found in comparisons]), strict=True):
        found.p, found.within_noise = p, p >= SIGNIFICANCE
    return Summary(setups, comparisons, next(iter(comparisons), None), broken, results)


def print_summary(summary: Summary) -> None:
    setups, several = summary.setups, len(summary.setups) > 1
    for result in summary.results:
        if result.verdict != "passed":
            side = f" ({result.setup})" if several else ""
            style = "red" if result.verdict == "failed" else "yellow"
            show(f"{result.verdict}: {result.task} #{result.run}{side}: {why(result)}", style)
            show(f"  orq replay {result.session}", "dim")
    for name, flaw in summary.broken.items():
        show(f"broken: {name}: {flaw}. It was not run.", "yellow")
    if not summary.results:
        return
    if summary.broken or any(result.verdict != "passed" for result in summary.results):
        show()
    rows = [[task, *(fraction(s.tasks[task]) for s in setups)] for task in setups[0].tasks]
    figures = [figures_of(setup) for setup in setups]
    rows += [[""] * (len(setups) + 1)]
    rows += [[label, *(side[label] for side in figures)] for label in figures[0]]
    table(rows, ["task", *(f"{setup.name if several else 'passed'}>" for setup in setups)])
    if summary.comparisons:
        show()
    for found in summary.comparisons:
        show(conclusion(found), "bold")
    if unscored := sum(result.verdict == "unscored" for result in summary.results):
        show(f"\nNot scored: {count(unscored, 'run')}. The same command tries again.", "yellow")


def why(result: Result) -> str:
    parts = [result.reason]
    if result.verdict == "failed" and result.status != "done":
        parts.append("the request " + ("hit a limit" if result.status == "limit" else "failed"))
    if result.refused:
        parts.append(f"{count(result.refused, 'call')} refused")
    if names := result.left_out:
        parts.append(f"changes left out: {some(names, MAX_NAMED_FILES)}")
    return "; ".join(parts)


def fraction(score: Score) -> str:
    return f"{score.passed}/{score.runs}"


def figures_of(setup: SetupScore) -> dict[str, str]:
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
    return {"model": setup.model, "passed": fraction(total)} | known


def conclusion(found: Comparison) -> str:
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    split = f"better on {found.better} and worse on {found.worse} of {count(found.tasks, 'task')}"
    facts = f"{round(found.difference * 100):+} points, {split}, {p}"
    if found.within_noise:
        return f"{found.setup} is within noise of base ({facts})."
    return f"{found.setup} is {'better' if found.difference > 0 else 'worse'} than base ({facts})."
