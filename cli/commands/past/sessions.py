"""`orq sessions` and `orq cost`: what happened, what waits, and what it came to."""

import sys
import time
from collections.abc import Sequence

import click

from cli.ages import moment
from cli.client.api import Client
from cli.options import everywhere_flag, options, session_argument
from cli.terminal import tree
from cli.terminal.output import STYLES, Cell, say, show, show_json, table
from projections.views import display
from projections.views.display import brief, count, duration, first_line
from projections.wire import routes
from projections.wire.api import OPEN, AgentView, Report, RequestView, SessionView, Spend
from projections.wire.queries import SessionsQuery

MAX_SESSIONS = 30
MAX_LISTED = 8  # rows of one part of a report: it is meant to fit a screen


@session_argument(default="")
@click.option(
    "--limit",
    "-n",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"How many. Default: {MAX_SESSIONS}, and with --json all.",
)
@click.option("--all", "-a", is_flag=True, help="Cut no list, and no part of a report.")
@everywhere_flag
def sessions(session: str, limit: int | None, all: bool, everywhere: bool) -> None:
    """List this project's sessions, newest first.

    With SESSION, report on it: what waits for you, what failed and why, what finished, the files
    that changed, and the cost by agent.
    """
    client = Client(options.folder)
    if session:
        found = client.report(session)
        if options.json:
            show_json(found)
        else:
            print_report(found, None if all else MAX_LISTED)
        return
    folder = None if everywhere else client.folder
    listed = client.ask(routes.SESSIONS, SessionsQuery(folder=folder))
    if not (limit or all or options.json):
        limit = MAX_SESSIONS
    if options.json:
        show_json(listed[:limit])
    elif listed:
        head = ("SESSION", "AGENT", "STATE", "TEAM>", "COST>", "ACTIVE>", "TASK")
        table([session_row(view, everywhere) for view in listed[:limit]], head)
        if limit and len(listed) > limit:
            show(f"and {count(len(listed) - limit, 'older session')}: add --all", "dim")
    else:
        say('No sessions here. `orq send "TASK"` starts one.')


def session_row(view: SessionView, with_project: bool) -> list[Cell]:
    return [
        (view.session, "dim"),
        f"{view.agent}@{view.project}" if with_project else view.agent,
        tree.state_cell(view.state, view.status),
        str(view.agents),
        display.cost(view.usage),
        tree.when(view.updated_at),
        damage(view) or first_line(view.title),
    ]


def damage(view: SessionView) -> str:
    return f"unreadable events: {', '.join(map(str, view.damaged))}" if view.damaged else ""


def print_report(report: Report, most: int | None) -> None:
    from cli.terminal.questions import describe

    summary, requests = report.summary, report.requests
    began = time.strftime("%a %d %b %H:%M", time.localtime(summary.opened_at))
    facts = (
        f"began {began}",
        f"spans {duration(summary.updated_at - summary.opened_at)}",
        count(summary.agents, "agent"),
        display.cost(summary.usage),
    )
    show(f"{summary.agent} in {summary.project}, session {summary.session}", "bold")
    table([[tree.state_cell(summary.state, summary.status), (" · ".join(facts), "dim")]])
    if summary.damaged:
        show(damage(summary), "red")
    for agent in [agent for agent in report.agents if agent.state == "retrying"][:1]:
        show(f"{agent.name}: {tree.activity(agent)}", "yellow")
    if report.questions:
        show(f"\nWaiting for you ({len(report.questions)})", "magenta")
        for question in report.questions[:most]:
            print(describe(question, sys.stdout, hint=True, most=most), end="")
    for title, statuses in (
        ("Did not finish", ("failed", "limit", "cancelled")),
        ("Under way", OPEN),
        ("Finished", ("done",)),
    ):
        chosen = [request for request in reversed(requests) if request.status in statuses]
        chosen.sort(key=lambda request: (request.sender is not None, not doubt(request)))
        part(title, [request_rows(request) for request in chosen], most)
    part("Files changed", [[row] for row in file_rows(requests)], most)
    dearest = sorted(report.agents, key=lambda agent: -agent.usage.dollars)
    show("\nCost", "bold")
    print_costs([agent for agent in dearest if not agent.subagent], most, "  ")
    say(f"\nThe whole trace: `orq replay {summary.session}`.", "dim")


def part(title: str, items: list[list[list[Cell]]], most: int | None) -> None:
    if items:
        show(f"\n{title} ({len(items)})", "bold")
        table([row for rows in items[:most] for row in rows], indent="  ")
        if most and len(items) > most:
            show(f"  and {len(items) - most} more: add --all", "dim")


def doubt(request: RequestView) -> str:
    """What the log says against the agent's own words."""
    last = request.commands[-1] if request.commands else None
    return f"its last command exited {last.exit}: {last.command}" if last and last.exit else ""


def request_rows(request: RequestView) -> list[list[Cell]]:
    status = "open" if request.status == "accepted" else request.status
    style = STYLES.get(status, "cyan")
    task, outcome = brief(request.task), brief(request.text)
    below = [(brief(doubt(request)), "yellow")]
    if status == "done":
        task = f"{brief(task, 40)} → {outcome}"
    else:
        below.insert(0, (outcome, style))
    head: list[Cell] = [(f"#{request.request}", "dim"), request.agent, (status, style), task]
    notes: list[list[Cell]] = [["", "", "", note] for note in below if note[0]]
    return [head, *notes]


def file_rows(requests: Sequence[RequestView]) -> list[list[Cell]]:
    writers: dict[str, dict[str, None]] = {}
    for request in requests:
        for path in request.files:
            writers.setdefault(path, {})[request.agent] = None
    paths = sorted(writers, key=lambda path: (path.count("/"), path))
    return [[path, (", ".join(writers[path]), "dim")] for path in paths]


@session_argument(default="")
@click.option("--since", metavar="AGE", help="Only what was spent since, as in 7d or 2027-01-31.")
@everywhere_flag
def cost(session: str, since: str | None, everywhere: bool) -> None:
    """Show tokens, cache hits and dollars by agent, for this project or one SESSION.

    A subagent counts toward the agent that it worked for.
    """
    client = Client(options.folder)
    after = max(1, int(moment(since))) if since else None
    if session:
        found = client.agents(session=client.report(session).summary.session, all=True, since=after)
    else:
        found = client.agents(folder=None if everywhere else client.folder, all=True, since=after)
    if options.json:
        fields = ("name", "parent", "session", "project", "model", "turns", "usage")
        show_json([{field: getattr(agent, field) for field in fields} for agent in found])
    elif found:
        dearest = sorted(found, key=lambda agent: -agent.usage.dollars)
        print_costs(dearest, None if session else 5 * MAX_LISTED, with_project=everywhere)
    else:
        say(f"Nothing has been spent here{' in that time' if since else ''}.")


def print_costs(
    agents: Sequence[AgentView], most: int | None, indent: str = "", with_project: bool = False
) -> None:
    rows = [
        cost_row(f"{agent.name}@{agent.project}" if with_project else agent.name, [agent])
        for agent in agents[:most]
    ]
    if most and agents[most:]:
        rows.append(cost_row(f"{len(agents) - most} others", agents[most:]))
    if len(agents) > 1:
        rows.append(cost_row("total", agents, "bold"))
    table(rows, ("AGENT", "TURNS>", "INPUT>", "CACHED>", "OUTPUT>", "COST>"), indent)


def cost_row(name: str, agents: Sequence[AgentView], style: str = "") -> list[Cell]:
    spend = Spend.total(agent.usage for agent in agents)
    prompt = spend.input_tokens + spend.cache_read_tokens + spend.cache_write_tokens
    texts = (
        name,
        f"{sum(agent.turns for agent in agents):,}",
        f"{prompt:,}",
        f"{spend.cache_read_tokens / prompt:.0%}" if prompt else "",
        f"{spend.output_tokens:,}",
        display.cost(spend, precise=True),
    )
    return [(text, style) for text in texts]
