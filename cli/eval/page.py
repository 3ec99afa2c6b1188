"""`--html`: the report as a page with no script, and beside it a page with each run's trace."""

import os
from pathlib import Path
from urllib.parse import quote

from cli.eval.report import SetupScore, Summary, conclusion, figures_of, why
from cli.eval.runs import Result
from cli.html.page import document, page
from cli.html.plot import text, ticks
from events.home.paths import Home
from events.log.reader import Reader
from projections.views.display import cost, count

WIDTH, HEIGHT, LEFT, BOTTOM, TOP, RIGHT = 760, 300, 50, 42, 16, 30
COLOURS = 6  # in page.css
MARKS = {"passed": ("done", "✓"), "failed": ("failed", "✗"), "unscored": ("limit", "?")}


def obstacle(path: Path) -> Path | None:
    """What would keep `write` from writing there."""
    for wanted in (path, _traces(path)):
        found = next(place for place in (wanted, *wanted.parents) if os.path.lexists(place))
        needs_folder = found != path
        if found.is_dir() != needs_folder or not os.access(found, os.W_OK):
            return found
    return None


def _traces(path: Path) -> Path:
    return path.with_name(f"{path.stem}-traces")


def write(summary: Summary, name: str, path: Path) -> None:
    traces = _traces(path)
    traces.mkdir(parents=True, exist_ok=True)
    links = {}
    for result in summary.results:
        reader = Reader(Home().log)
        if events := list(reader.events(result.session, [])):  # none, once it is forgotten
            trace = traces / f"{result.session}.html"
            trace.write_text(page(result.session, events, reader), encoding="utf-8")
            links[result.session] = quote(f"{traces.name}/{trace.name}")
    path.write_text(_report(summary, name, links), encoding="utf-8")


def _report(summary: Summary, name: str, links: dict[str, str]) -> str:
    setups = summary.setups
    sizes = [(len(setups[0].tasks), "task"), (len(setups), "set-up"), (len(summary.results), "run")]
    body = [
        f'<header><p class="dim">orq eval · {" · ".join(count(*size) for size in sizes)}</p>',
        f"<h1>{text(name)}</h1>",
        *(f"<p>{text(conclusion(found))}</p>" for found in summary.comparisons),
        f"</header><h2>Success against cost</h2>{_plot(setups)}",
        f"<h2>Set-ups</h2>{_totals(setups)}",
        f"<h2>Tasks</h2>{_grid(summary, links)}",
    ]
    if faults := [result for result in summary.results if result.verdict != "passed"]:
        body += ["<h2>Runs that did not pass</h2>", *(_fault(result, links) for result in faults)]
    if summary.broken:
        rows = [[text(task), text(flaw)] for task, flaw in summary.broken.items()]
        body += ["<h2>Broken tasks, which were not run</h2>", _table(["task", "why"], rows)]
    style = Path(__file__).with_suffix(".css").read_text()
    return document(text(name), "\n".join(body), style)


def _plot(setups: list[SetupScore]) -> str:
    """A set-up whose cost is not known has no place on it."""
    shown = [s for s in setups if s.total.runs and _has_price(s)]
    levels = ticks(max((setup.total.dollars for setup in shown), default=0), 6)

    def x(dollars: float) -> float:
        return round(LEFT + dollars / levels[-1] * (WIDTH - LEFT - RIGHT), 1)

    def y(rate: float) -> float:
        return round(HEIGHT - BOTTOM - rate * (HEIGHT - BOTTOM - TOP), 1)

    marks = [
        f'<line x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{y(rate)}" y2="{y(rate)}"/>'
        f'<text x="{LEFT - 12}" y="{y(rate) + 3}" text-anchor="end">{rate:.0%}</text>'
        for rate in (0, 0.25, 0.5, 0.75, 1)
    ]
    labels = [(x(level), HEIGHT - 22, f"${level:g}") for level in levels]
    labels.append((WIDTH / 2, HEIGHT - 5, "mean cost of a run"))
    marks += [
        f'<text x="{a}" y="{b}" text-anchor="middle">{label}</text>' for a, b, label in labels
    ]
    for setup in shown:
        total, number = setup.total, setups.index(setup)
        across, up, (low, high) = x(total.dollars), y(total.rate or 0), total.interval
        marks.append(
            f'<g class="setup c{number % COLOURS}"><path d="M{across} {y(low)}V{y(high)}"/>'
            f'<circle cx="{across}" cy="{up}" r="8"/>'
            f'<text x="{across}" y="{up + 3.5}" text-anchor="middle">{number + 1}</text>'
            f"<title>{text(setup.name)}: {total.rate:.0%} for {cost(total)}</title></g>"
        )
    keys = "".join(
        f"<span>{_key(number, setup)}{'' if setup in shown else ' (cost unknown)'}</span>"
        for number, setup in enumerate(setups)
    )
    return (
        f'<figure><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Success against cost">'
        f"{''.join(marks)}</svg>"
        f'<p class="legend">{keys}<span>bars: 95% interval</span></p></figure>'
    )


def _has_price(setup: SetupScore) -> bool:
    return not setup.total.unpriced_tokens and bool(setup.total.tokens or setup.total.dollars)


def _key(number: int, setup: SetupScore) -> str:
    return f'<b class="key c{number % COLOURS}">{number + 1}</b>{text(setup.name)}'


def _totals(setups: list[SetupScore]) -> str:
    figures = [figures_of(setup) for setup in setups]
    rows = [[_key(n, setup), *map(text, figures[n].values())] for n, setup in enumerate(setups)]
    return _table(["set-up", *figures[0]], rows)


def _grid(summary: Summary, links: dict[str, str]) -> str:
    cells: dict[tuple[str, str], str] = {}
    for result in summary.results:
        style, mark = MARKS[result.verdict]
        facts = filter(
            None, [f"run {result.run} {result.verdict}", cost(result.usage), why(result)]
        )
        link = f'<a class="badge {style}"{_href(result, links)} title="{text(" · ".join(facts))}">'
        place = result.task, result.setup
        cells[place] = f"{cells.get(place, '')}{link}{mark}</a> "
    setups = summary.setups
    rows = [[text(task), *(cells[task, s.name] for s in setups)] for task in setups[0].tasks]
    head = ["task (a mark opens its run's trace)", *(_key(n, s) for n, s in enumerate(setups))]
    return _table(head, rows)


def _fault(result: Result, links: dict[str, str]) -> str:
    name = text(f"{result.task} #{result.run} ({result.setup})")
    return (
        f'<details class="card agent"><summary><b>{name}</b>'
        f'<span class="dim gist">{text(why(result))}</span>'
        f'<a class="badge open"{_href(result, links)}>trace</a></summary>'
        f'<pre class="observation">{text(why(result))}\n\n{text(result.output)}</pre></details>'
    )


def _href(result: Result, links: dict[str, str]) -> str:
    return f' href="{links[result.session]}"' if result.session in links else ""


def _table(head: list[str], rows: list[list[str]]) -> str:
    """The cells are HTML."""
    titles = "".join(f"<th>{title}</th>" for title in head)
    lines = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="card scrolls"><table><tr>{titles}</tr>{lines}</table></div>'
