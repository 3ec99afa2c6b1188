"""Subagent panels, as a pure fold. There are three at most; the other subagents work without one.

A finished panel stays until it is closed, or a later request's subagent needs its place.
"""

from msgspec import Struct

from canvas.server.views.markdown import Nodes, clean, render
from events import kinds as k
from projections.state.names import is_subagent
from projections.views.call import Calls
from projections.views.display import first_line, visible

MAX_PANELS = 3


class Use(Struct):
    """A tool call, in brief."""

    name: str
    subject: str


class Activity(Struct):
    id: str
    name: str
    parent: str
    request: int  # the `seq` at which its parent's request began; 0 if before the canvas did
    task: str = ""
    calls: dict[str, Use] = {}
    ended: dict[str, str] = {}  # call: `done` or `failed`
    state: str = "working"  # then its result's status
    answer: Nodes = []
    unread: list[str] = []


class Activities:
    def __init__(self) -> None:
        self.panels: dict[str, Activity] = {}
        self.began: dict[str, int] = {}  # of each agent's latest request
        self.shown = False

    def switch(self, shown: bool) -> None:
        self.shown = shown
        if not shown:
            self.panels.clear()

    def feed(self, session: str, event: k.Event) -> None:
        key = f"{session}/{event.agent}"
        match event:
            case k.DelegationSpawned(subagent=True):
                self.open(session, event.agent, event.parent)
            case k.RequestStarted() if not is_subagent(event.agent):
                self.began[key] = event.seq
            case k.AgentDismissed():
                self.panels = {i: p for i, p in self.panels.items() if not i.startswith(f"{key}#")}
            case _ if panel := self.panels.get(key):
                _advance(panel, event)

    def catch_up(self, session: str, name: str, past: list[k.Event]) -> None:
        """Fills in a subagent that was already at work, whatever was heard of it meanwhile."""
        if panel := self.panels.get(f"{session}/{name}"):
            for event in past:
                _advance(panel, event)

    def open(self, session: str, name: str, parent: str) -> bool:
        """Whether the subagent got a panel by this call."""
        key, request = f"{session}/{name}", self.began.get(f"{session}/{parent}", 0)
        if not self.shown or key in self.panels:
            return False
        if len(self.panels) == MAX_PANELS:
            done = [p for p in self.panels.values() if p.state != "working" and p.request < request]
            if not done:
                return False
            del self.panels[done[0].id]
        self.panels[key] = Activity(key, name, parent, request)
        return True


def _advance(panel: Activity, event: k.Event) -> None:
    """Events may come twice, or out of order, when a panel catches up."""
    match event:
        case k.RequestReceived():
            panel.task = clean(event.text)
        case k.ModelTurn(stop="tool_use"):
            for call in Calls().feed(event):
                panel.calls[call.id] = Use(first_line(call.verb), first_line(call.subject))
        case k.ToolReturned():
            panel.ended[event.call] = Calls().returned(event).state
        case k.ResultReturned():
            panel.state, panel.answer = event.status, render(event.text)
            panel.unread = [visible(path) for path in event.unread]
