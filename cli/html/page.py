"""`orq replay --html`: one page with no script and nothing to fetch. Outside text stays text."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from cli.html.plot import plot, text, time_ticks
from cli.terminal.output import diff_style
from events.home.paths import Home
from events.kinds import AgentOpened, Event, FilesChanged, RequestReceived, ToolReturned
from events.log.reader import Reader
from events.values import Change, Usage
from projections.views.display import cost, count, dollars, duration, first_line
from projections.views.timeline import Lane, Step, lanes_of
from projections.views.trace import TraceLine
from tools.files.editing.preview import unified_diff
from tools.files.secrets import is_secret_file, secret_values, worth_masking
from tools.history.store import Store
from tools.upkeep import redact
from tools.upkeep.secret_values import SecretValues

MAX_DIFFED_BYTES = 500_000
MAX_STORED_DIFFS = 50  # of one call
LEGEND = ("model", "tool", "error", "question")
Bodies = Callable[[str], bytes | None]


def page(session: str, recorded: Iterable[Event], reader: Reader) -> str:
    events = list(recorded)
    body: Bodies = reader.body
    if reader.path == Home().log:  # an export is masked already, and never reads this machine's
        events, body = without_secrets(events, reader)
    lanes = lanes_of(events) or [Lane("?")]
    start = min((event.at for event in events), default=0)
    seconds = max((event.at for event in events), default=0) - start or 1
    project = next((Path(e.project).name for e in events if isinstance(e, AgentOpened)), "")
    task = next((e.text for e in events if isinstance(e, RequestReceived)), "")
    title = text(f"{lanes[0].agent} in {project}")
    began = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(start))
    content = f"""<header><p class="dim">orq · session {text(session)} · {began}</p>
<h1>{title} {badge(lanes[0].status)}</h1><p>{text(first_line(task, 400))}</p></header>
{figures(lanes, seconds)}
<section class="plots">{plots(lanes, start, seconds)}</section>
<h2>Timeline</h2>{timeline(lanes, start, seconds)}
<h2>Turns</h2>{"".join(transcript(lane, start, body, lane is lanes[0]) for lane in lanes)}
"""
    return document(title, content)


def document(title: str, content: str, style: str = "") -> str:
    """`title` and `content` are HTML."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · orq</title>
<style>{Path(__file__).with_suffix(".css").read_text()}{style}</style>
{content}</html>
"""


def without_secrets(events: list[Event], reader: Reader) -> tuple[list[Event], Bodies]:
    """With the files' versions. What a command changed is in the store alone."""
    store = Store(Home().folder)
    values = redact.known_values(store, [events]).union(secret_values(os.environ))
    secrets = SecretValues(worth_masking(values))
    wanted, edited = set[str](), set[str]()
    for event in events:
        if isinstance(event, FilesChanged | ToolReturned):
            shown = (c for c in event.changes[:MAX_STORED_DIFFS] if _is_shown(c))
            kind = edited if isinstance(event, ToolReturned) and event.seen else wanted
            kind.update(id for change in shown for id in (change.before, change.after))
    ids = wanted - edited  # the log lacks an edit's version only if it holds a secret
    stored = store.read(ids, MAX_DIFFED_BYTES) if ids else {}

    def body(id: str) -> bytes | None:
        version = stored[id] if id in stored else reader.body(id)
        return version and os.fsencode(secrets.masked(os.fsdecode(version)))

    return redact.shareable(events, secrets), body


def _is_shown(change: Change) -> bool:
    return change.kind == "file" and not (change.secret or is_secret_file(change.path))


def badge(status: str) -> str:
    return f'<span class="badge {status}">{status}</span>'


def cached(usage: Usage) -> float:
    return usage.cache_read_tokens / (usage.prompt_tokens or 1)


def figures(lanes: Sequence[Lane], seconds: float) -> str:
    usage = sum((lane.usage for lane in lanes), Usage())
    steps = [step for lane in lanes for step in lane.steps]
    facts = {
        "time": duration(seconds) if seconds >= 60 else f"{seconds:.1f}s",
        "agents": len(lanes),
        "turns": sum(step.usage is not None for step in steps),
        "tokens": f"{usage.tokens:,}",
        "cache hits": f"{cached(usage):.0%}",
        "cost": cost(usage),
        "files changed": len({change.path for step in steps for change in step.changes}),
    }
    items = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in facts.items())
    return f"<dl>{items}</dl>"


def plots(lanes: Sequence[Lane], start: float, seconds: float) -> str:
    turns = {x.agent: [(s.at - start, s.usage) for s in x.steps if s.usage] for x in lanes}
    sizes = [(name, [(at, u.prompt_tokens) for at, u in own]) for name, own in turns.items()]
    ordered = sorted((turn for own in turns.values() for turn in own), key=lambda turn: turn[0])
    totals = list(accumulate(ordered, lambda before, turn: (turn[0], before[1] + turn[1])))
    hits = [("so far", [(at, cached(usage)) for at, usage in totals])]
    if any(usage.unpriced_tokens for _, usage in totals):
        tokens = [("so far", [(at, usage.tokens) for at, usage in totals])]
        spending = plot("Tokens, so far (price unknown)", tokens, seconds, "{:,.0f}".format)
    else:
        spent = [("so far", [(at, usage.dollars) for at, usage in totals])]
        spending = plot("Cost, so far", spent, seconds, dollars)
    who = f"{lanes[0].agent}, over the others" if len(lanes) > 1 else lanes[0].agent
    return (
        plot(f"Tokens in context: {who}", sizes, seconds, lambda tokens: f"{tokens:,.0f}")
        + plot("Input read from the cache, so far", hits, seconds, lambda share: f"{share:.0%}")
        + spending
    )


def timeline(lanes: Sequence[Lane], start: float, seconds: float) -> str:
    def place(begin: float, end: float) -> str:
        begin = max(begin, start)
        return f'style="left:{(begin - start) / seconds:.3%};width:{(end - begin) / seconds:.3%}"'

    marks = time_ticks(seconds, 10)
    axis = "".join(f'<span style="left:{at / seconds:.3%}">{name}</span>' for at, name in marks)
    rows = [f'<div class="lane axis"><span></span><div>{axis}</div><span></span></div>']
    depths: dict[str, int] = {}
    for lane in lanes:
        depth = depths[lane.agent] = depths.get(lane.parent, -1) + 1
        bars = [f'<i class="busy" {place(*request)}></i>' for request in lane.busy]
        bars += [
            f'<a class="{span.kind}" href="#e{span.step}" {place(span.start, span.end)} '
            f'title="{text(first_line(span.label))} ({span.end - span.start:.2f} s)"></a>'
            for span in lane.spans
        ]
        link = f'href="#e{lane.steps[0].seq}"' if lane.steps else ""
        rows.append(
            f'<div class="lane"><a {link} style="padding-left:{depth}em">{text(lane.agent)}</a>'
            f"<div>{''.join(bars)}</div>{badge(lane.status)}</div>"
        )
    keys = "".join(f'<span><i class="{kind}"></i>{kind}</span>' for kind in LEGEND)
    legend = f'<p class="legend">{keys}<span><i class="busy"></i>waiting</span></p>'
    return f'<section class="card lanes">{"".join(rows)}{legend}</section>'


def transcript(lane: Lane, start: float, body: Bodies, unfolded: bool) -> str:
    facts = [count(sum(step.usage is not None for step in lane.steps), "turn")]
    facts.append(cost(lane.usage))
    if lane.parent:
        facts.append(f"for {lane.parent}")
    state = " open" if unfolded else ""
    steps = "".join(step_html(step, start, body) for step in lane.steps)
    return (
        f'<details class="card agent"{state}><summary><b>{text(lane.agent)}</b>'
        f'<span class="dim gist">{text(" · ".join(facts))}</span>{badge(lane.status)}</summary>'
        f"{steps}</details>"
    )


def step_html(step: Step, start: float, body: Bodies) -> str:
    """The anchor is inside the fold, so a link to it unfolds the turn and its agent."""
    lines = "".join(f'<pre class="{line.kind}">{text(line.text)}</pre>' for line in step.lines)
    inside = f'<div id="e{step.seq}">{lines}{"".join(diff(c, body) for c in step.changes)}</div>'
    if not step.lines:
        return inside
    head, rest = (step.lines[0].mark, step.lines[1:]) if step.usage else ("", step.lines)
    calls = [line for line in rest if line.kind == "call"] if step.usage else []
    gist = next((gist_of(line) for line in calls or rest), "")
    tags = [("changed", count(len(step.changes), "file"))] if step.changes else []
    if any(line.kind == "error" for line in step.lines):
        tags.append(("failed", "error"))
    return (
        f'<details class="step"><summary><time>{step.at - start:.1f} s</time><b>{head}</b>'
        f'<code class="gist">{text(gist)}</code>'
        + "".join(f'<span class="badge {style}">{name}</span>' for style, name in tags)
        + f'<span class="dim seq">event {step.seq}</span></summary>{inside}</details>'
    )


def gist_of(line: TraceLine) -> str:
    """The model's own words and calls need no mark under their turn's heading."""
    own = line.kind == "text" or (line.kind == "call" and line.call and not line.call.by_user)
    return first_line(line.body if own else line.text)


def diff(change: Change, body: Bodies) -> str:
    versions = [body(blob) if blob else b"" for blob in (change.before, change.after)]
    texts = [v.decode(errors="replace") for v in versions if v is not None and diffable(v)]
    how = "created" if not change.before else "deleted" if not change.after else "changed"
    if change.observed:
        how += " during this command, perhaps by someone else"
    lines = ["This change's text is not on the page. `orq diff` shows it."]
    if len(texts) == 2:
        lines = unified_diff("", texts[0], texts[1]).split("\n")[2:-1]
    rows = "".join(f'<span class="{diff_style(x[:1])}">{text(x)}</span>' for x in lines)
    return (
        f'<div class="diff"><p>{text(change.path)} <span class="dim">{how}</span></p>{rows}</div>'
    )


def diffable(version: bytes) -> bool:
    return len(version) <= MAX_DIFFED_BYTES and b"\0" not in version
