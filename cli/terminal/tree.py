"""Agents as the rows of a tree: for `orq agents`, a session's report and live progress."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cli.terminal.output import STYLES
from cli.terminal.width import Span, width
from projections.views.display import cost, duration, first_line
from projections.wire.api import BUSY, AgentView

HEAD = ("AGENT", "STATE", "WHEN>", "COST>", "")


def branches(agents: Sequence[AgentView]) -> Iterator[tuple[str, AgentView]]:
    """Each agent after its parent, with its name drawn on a branch."""
    listed = {(agent.session, agent.name) for agent in agents}
    children: defaultdict[tuple[str, str | None], list[AgentView]] = defaultdict(list)
    for agent in agents:
        children[agent.session, agent.parent].append(agent)

    def walk(agent: AgentView, twig: str, trunk: str) -> Iterator[tuple[str, AgentView]]:
        yield twig + agent.name, agent
        below = children[agent.session, agent.name]
        for child in below:
            fork, stem = ("└─ ", "   ") if child is below[-1] else ("├─ ", "│  ")
            yield from walk(child, trunk + fork, trunk + stem)

    for agent in agents:
        if (agent.session, agent.parent) not in listed:
            yield from walk(agent, "", "")


def state_cell(state: str, status: str | None) -> tuple[str, str]:
    """An idle agent is shown by how its last request ended."""
    if state == "idle" and status:
        return f"idle, {status}", STYLES[status]
    return state, STYLES.get(state, "")


def activity(agent: AgentView) -> str:
    parts = []
    for line in agent.lines:
        if not line.closed:
            mine = (line.asker.session, line.asker.agent) == (agent.session, agent.name)
            other = line.peer if mine else line.asker
            project = other.project.rpartition("/")[2]
            parts.append(f"↔ {other.agent}@{project} {line.spent}/{line.granted}")
    if agent.type:
        parts.append(f"type {agent.type}")
    if agent.branch:
        parts.append(f"on {agent.branch}")
    if agent.queued:
        parts.append(f"{agent.queued} queued")
    if agent.retry_at:
        parts.append(f"next try at {time.strftime('%H:%M:%S', time.localtime(agent.retry_at))}")
    parts.append(first_line(agent.detail or (agent.task if agent.parent else agent.title)))
    return " · ".join(part for part in parts if part)


def when(at: float) -> str:
    """The time of day if it was today, else the date."""
    then, now = time.localtime(at), time.localtime()
    if then[:3] == now[:3]:
        return time.strftime("%H:%M", then)
    return time.strftime("%d %b" if then.tm_year == now.tm_year else "%Y-%m-%d", then)


def row(name: str, agent: AgentView) -> list[tuple[str, str]]:
    busy = agent.state in BUSY
    return [
        (name, "bold" if busy and not agent.subagent else ""),
        state_cell(agent.state, agent.status),
        (duration(time.time() - agent.since) if busy else when(agent.updated_at), ""),
        (cost(agent.usage), ""),
        (activity(agent), "" if busy else "dim"),
    ]


def live_rows(agents: Sequence[AgentView], most: int) -> list[list[Span]]:
    """When they do not all fit, only those at work, and a count."""
    busy = [agent for agent in agents if agent.state in BUSY]
    shown = agents if len(agents) <= most else busy[: most - 1]
    table = [row(*branch) for branch in branches(shown)]
    sizes = [max(width(text) for text, _ in column) for column in zip(*table, strict=True)]
    rows = []
    for cells in table:
        padded = zip(cells[:-1], sizes, strict=False)
        spans = [(text + " " * (size - width(text) + 2), style) for (text, style), size in padded]
        rows.append([("  ", ""), *spans, cells[-1]])
    if len(shown) < len(agents):
        rows.append([(f"  {len(busy)} of {len(agents)} agents at work", "dim")])
    return rows


def team_rows(team: Sequence[AgentView], most: int) -> list[list[Span]]:
    """Nothing while the first agent works alone."""
    return live_rows(team, most) if any(agent.state in BUSY for agent in team[1:]) else []
