"""Progress as plain lines: the work, or the turn-by-turn trace. `live.py` adds to either."""

import sys
from collections import defaultdict

from cli.client.stream import Heard, Logged
from cli.terminal.output import STYLES, paint
from projections.views.display import visible
from projections.views.trace import Trace, TraceLine
from projections.wire.api import Problem

IDLE_SECONDS = 1.0  # a Ctrl-C that lands just before a wait does not interrupt it


class Progress:
    """The trace, on stderr. When `quiet`, only its warnings."""

    tick_seconds = IDLE_SECONDS  # how often to be called when nothing happens

    def __init__(self, root: str = "", quiet: bool = False) -> None:
        self.root = root
        self.traces: defaultdict[str, Trace] = defaultdict(lambda: Trace(root))
        self.quiet = quiet

    def hear(self, heard: Heard) -> None:
        if isinstance(heard, Logged):
            for line in self.traces[heard.session].feed(heard.event):
                if not self.root:  # a whole project: depth does not say who it is
                    line.label = visible(line.agent)
                if line.kind == "warning" or not self.quiet:
                    self.write(line)
        elif isinstance(heard, Problem) and heard.error:
            self.print([paint(heard.error, "yellow", sys.stderr)])

    def write(self, line: TraceLine) -> None:
        self.print([paint(str(line), STYLES.get(line.kind, ""), sys.stderr)])

    def print(self, rows: list[str]) -> None:
        if rows:
            print("\n".join(rows), file=sys.stderr, flush=True)

    def draw(self) -> None:
        """Called after each batch of what was heard."""

    def pause(self) -> None:
        """Gives the terminal back, until the next `draw`."""

    def conclude(self) -> None:
        """Prints the request's figures, if the lines so far have not."""


class WorkProgress(Progress):
    """One agent's work, on stderr."""

    def __init__(self, root: str) -> None:
        from cli.terminal.work import Work

        super().__init__(root)
        self.work = Work(root)

    def hear(self, heard: Heard) -> None:
        if isinstance(heard, Problem):
            super().hear(heard)
        elif isinstance(heard, Logged):
            self.work.feed(heard.event)
        else:
            self.work.stream(heard)
        self.print(self.work.take())

    def conclude(self) -> None:
        if self.work.last_row:
            self.print([self.work.last_row])
