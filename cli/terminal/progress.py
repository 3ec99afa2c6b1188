"""Progress as plain lines, which `live.py` builds on for a terminal."""

from collections import defaultdict

from cli.client.stream import Heard, Logged
from cli.terminal.output import STYLES, say
from projections.views.display import visible
from projections.views.trace import Trace, TraceLine
from projections.wire.api import Problem

IDLE_SECONDS = 1.0  # a Ctrl-C that lands just before a wait does not interrupt it


class Progress:
    """Plain progress: the trace, on stderr."""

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
            say(heard.error, "yellow")

    def write(self, line: TraceLine) -> None:
        say(str(line), STYLES.get(line.kind, ""))

    def draw(self) -> None:
        """Called after each batch of what was heard."""

    def pause(self) -> None:
        """Gives the terminal back, until the next `draw`."""
