"""Progress on a terminal: finished steps scroll by, above the text in flight and a live tree.

Outside text reaches rich only made visible, and as `Text` or Markdown, never as markup.
"""

import time
from contextlib import suppress

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from cli.client.api import Client
from cli.client.stream import STOPPED, Heard, Logged
from cli.errors import Failure
from cli.terminal import tree
from cli.terminal.output import STYLES
from cli.terminal.progress import Progress
from events.kinds import ModelFailed, ModelTurn
from projections.state.messages import text_of
from projections.views.display import visible
from projections.views.trace import TraceLine
from projections.wire.api import AgentView, Delta, Problem

FRAME_SECONDS = 0.1
REFETCH_SECONDS = 0.3
MAX_DRAFT_CHARACTERS = 4000
SHOWN_ELSEWHERE = ("turn", "text", "request", "stopped")  # of the root: in full, or at the end
DETAIL = ("request", "turn", "text", "call", "observation", "error", "note")  # the tree has others'


def markdown(text: str) -> Markdown:
    """Keeps line breaks, link targets and anything in angle brackets, which rich would drop."""
    rendered = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    rendered.parsed = parser.parse(visible(text.replace("\r\n", "\n")))
    for token in (child for block in rendered.parsed for child in block.children or ()):
        token.content = visible(token.content)  # an entity can spell a control character
        if token.type == "softbreak":
            token.type = "hardbreak"
    return rendered


def print_markdown(text: str) -> None:
    Console().print(markdown(text))


def refuse_to_wait() -> None:
    raise Failure(STOPPED)


class LiveProgress(Progress):
    """`scope` is the query of the agents to draw: a `session` or a `folder`."""

    tick_seconds = FRAME_SECONDS

    def __init__(self, client: Client, root: str, verbose: bool, **scope: str) -> None:
        super().__init__(root)
        self.client = Client(client.folder, client.home, client.env, refuse_to_wait)
        self.verbose, self.scope = verbose, scope
        self.console = Console(stderr=True, highlight=False)
        self.live: Live | None = None
        self.spinner = Spinner("dots", style="cyan")
        self.agents: list[AgentView] = []
        self.stale = True
        self.fetched_at = self.drawn_at = 0.0
        self.steps: list[RenderableType] = []  # to print at the next frame
        self.draft = ""  # the root's words, until it is known whether they are its result
        self.streaming = False
        self.problem = ""

    def hear(self, heard: Heard) -> None:
        match heard:
            case Problem():
                self.problem = heard.error
            case Delta(agent=self.root, thinking=False):
                self._keep_draft()
                self.draft += heard.text
                self.streaming = True
            case Logged(event=event):
                self.stale = True
                if event.agent == self.root and isinstance(event, ModelFailed | ModelTurn):
                    self._keep_draft()
                    self.draft, self.streaming = "", False
                    if isinstance(event, ModelTurn) and not event.summary:
                        self.draft = text_of(event.content)
                super().hear(heard)

    def write(self, line: TraceLine) -> None:
        own = line.agent == self.root
        if self.verbose or (own and line.kind == "done"):
            self.draft = "" if own else self.draft  # the trace has it, or stdout will
        elif line.kind == "question":  # it is about to be asked, in full
            self._keep_draft()
            return
        elif line.kind in (SHOWN_ELSEWHERE if own else DETAIL):
            return
        else:
            self._keep_draft()
        style = "dim" if line.kind == "done" and own else STYLES.get(line.kind, "")
        step = Text.assemble((line.margin, "dim"), (line.text, style))
        step.expand_tabs()
        if line.kind not in ("warning", "stopped"):
            step.truncate(self.console.width, overflow="ellipsis")
        self.steps.append(step)

    def _keep_draft(self) -> None:
        if self.draft and not self.streaming:
            self.steps.append(markdown(self.draft))
            self.draft = ""

    def draw(self) -> None:
        now = time.monotonic()
        if now - self.drawn_at < FRAME_SECONDS:
            return
        self.drawn_at = now
        if self.stale and now - self.fetched_at > REFETCH_SECONDS:
            with suppress(Failure):  # the stream reports a daemon that is away
                self.agents = self.client.agents(subagents=True, **self.scope)
            self.stale, self.fetched_at = False, time.monotonic()
        if not self.live:
            self.live = Live(
                console=self.console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self.live.start()
            self.console.show_cursor()  # or a killed client would leave it hidden
        self.live.update(Group(*self._draft(), *self._status()))
        self._print_steps()
        self.live.refresh()

    def pause(self) -> None:
        if self.live:
            self.live.stop()
            self.live = None
        self._print_steps()

    def _print_steps(self) -> None:
        if self.steps:
            self.console.print(Group(*self.steps))
            self.steps = []

    def _draft(self) -> list[RenderableType]:
        text = Text(visible(self.draft[-MAX_DRAFT_CHARACTERS:].strip()))
        lines = list(text.wrap(self.console, self.console.width)) if text else []
        return [*lines[-max(1, self.console.height // 3) :]]

    def _status(self) -> list[RenderableType]:
        if self.problem:
            return [Text(visible(self.problem), "yellow")]
        team = self._team()
        room = max(2, self.console.height // 2)
        shown = team if len(team) <= room else [a for a in team if a.state in tree.BUSY][:room]
        grid = Table.grid(padding=(0, 1), expand=True)
        for justify in ("left", "left", "left", "right", "right"):
            grid.add_column(no_wrap=True, justify=justify)
        grid.add_column(no_wrap=True, ratio=1, overflow="ellipsis")
        for name, agent in tree.branches(shown):
            cells = [Text(visible(text), style) for text, style in tree.row(name, agent)]
            grid.add_row(self.spinner if agent.state == "working" else " ", *cells)
        busy = sum(agent.state in tree.BUSY for agent in team)
        total = Text(f"  {busy} of {len(team)} agents at work", "dim")
        return [Text(), grid, total] if len(shown) < len(team) else [Text(), grid]

    def _team(self) -> list[AgentView]:
        """The root and all that it brought; with no root, everyone."""
        names = {self.root}
        for agent in self.agents:  # oldest first, so a parent comes before its colleagues
            if agent.parent in names:
                names.add(agent.name)
        return [agent for agent in self.agents if agent.name in names or not self.root]
