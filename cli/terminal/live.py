"""Progress on a terminal: finished rows scroll by, above a few that are drawn again and again."""

import os
import sys
import time
from contextlib import suppress

from cli.client.api import Client
from cli.client.stream import Heard, Logged, refuse_to_wait
from cli.errors import Failure
from cli.terminal import tree
from cli.terminal.output import paint
from cli.terminal.progress import Progress, WorkProgress
from cli.terminal.width import ERASE_DOWN, Span, fit, rewrapped, width
from projections.wire.api import AgentView, Problem

FRAME_SECONDS = 0.1
REFETCH_SECONDS = 0.3


class LiveTrace(Progress):
    """The trace above a tree. `scope` is the query of its agents: a `session` or a `folder`."""

    tick_seconds = FRAME_SECONDS

    def __init__(self, client: Client, root: str, **scope: str) -> None:
        super().__init__(root)
        self.client = Client(client.folder, client.home, client.env, refuse_to_wait)
        self.scope = scope
        self.agents: list[AgentView] = []
        self.stale = True
        self.fetched_at = self.drawn_at = 0.0
        self.finished: list[str] = []  # to print at the next frame
        self.drawn: list[int] = []  # the width of each live row on the screen
        self.problem = ""

    def hear(self, heard: Heard) -> None:
        self.stale |= isinstance(heard, Logged)
        if isinstance(heard, Problem):
            self.problem = heard.error
        else:
            super().hear(heard)

    def print(self, rows: list[str]) -> None:
        self.finished += rows

    def draw(self) -> None:
        now = time.monotonic()
        if now - self.drawn_at < FRAME_SECONDS:
            return
        self.drawn_at = now
        if self.stale and now - self.fetched_at > REFETCH_SECONDS:
            with suppress(Failure):  # the stream reports a daemon that is away
                self.agents = self.team(self.client.agents(subagents=True, **self.scope))
            self.stale, self.fetched_at = False, time.monotonic()
        lines = os.get_terminal_size(sys.stderr.fileno()).lines
        self._replace(
            [[(self.problem, "yellow")]] if self.problem else self.rows(max(2, lines // 3))
        )

    def pause(self) -> None:
        self._replace([])

    def conclude(self) -> None:
        super().conclude()
        self.pause()

    def team(self, agents: list[AgentView]) -> list[AgentView]:
        """The root and all that it brought; with no root, everyone."""
        names = {self.root}
        for agent in agents:  # oldest first, so a parent comes before its colleagues
            if agent.parent in names:
                names.add(agent.name)
        return [agent for agent in agents if agent.name in names or not self.root]

    def rows(self, most: int) -> list[list[Span]]:
        return tree.live_rows(self.agents, most)

    def _replace(self, rows: list[list[Span]]) -> None:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        height = len(self.drawn) + rewrapped(self.drawn, columns)
        erase = f"\r\x1b[{height}A{ERASE_DOWN}" if height else ""
        fitted = [fit(row, columns - 1) for row in rows]
        self.drawn = [sum(width(text) for text, _ in row) for row in fitted]
        live = ["".join(paint(*span, sys.stderr) for span in row) for row in fitted]
        sys.stderr.write(erase + "".join(f"{row}\n" for row in (*self.finished, *live)))
        sys.stderr.flush()
        self.finished = []


class LiveWork(LiveTrace, WorkProgress):
    """The work, above the words in flight, the running calls and the colleagues' tree."""

    def team(self, agents: list[AgentView]) -> list[AgentView]:
        return self.work.learn(agents)

    def rows(self, most: int) -> list[list[Span]]:
        return self.work.live(most, time.time()) + tree.team_rows(self.agents, most)
