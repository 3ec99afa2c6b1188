"""Agents as the rows of a tree: for `orq agents`, a session's report and live progress."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cli.terminal.output import STYLES
from projections.views.display import cost, duration, first_line
from projections.wire.api import AgentView

BUSY = ("working", "waiting", "asking", "retrying")
HEAD = ("AGENT", "STATE", "TIME>", "COST>", "")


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
    parts.append(first_line(agent.detail or agent.task))
    return " · ".join(part for part in parts if part)


def row(name: str, agent: AgentView) -> list[tuple[str, str]]:
    busy = agent.state in BUSY
    seconds = (time.time() if busy else agent.updated_at) - agent.since
    return [
        (name, "bold" if busy and not agent.subagent else ""),
        state_cell(agent.state, agent.status),
        (duration(seconds) if agent.request and agent.since else "", ""),
        (cost(agent.usage), ""),
        (activity(agent), "" if busy else "dim"),
    ]
