"""Replay's filters. An event is kept when it passes every filter that is set."""

import msgspec

from events import kinds as k
from projections.state.messages import blocks
from projections.state.names import key
from projections.views.trace import Trace, TraceLine


class Selection:
    """Feed it every event of a session, in order."""

    def __init__(
        self, agent: str = "", request: int = 0, tool: str = "", text: str = "", full: bool = False
    ) -> None:
        self.trace, self.whole = Trace(agent, full=full), Trace(agent, full=True)
        self.agent, self.tool, self.text = agent, tool, key(text)
        self.requests = {request} if request else set()  # it, and those that it brought
        self.serving: dict[str, int] = {}
        self.calls: set[tuple[str, str]] = set()  # of the tool

    def feed(self, event: k.Event) -> list[TraceLine] | None:
        """The event's lines that pass, which may be none; None if the event does not."""
        lines = self.trace.feed(event)
        passes = not self.agent or event.agent == self.agent
        if self.requests:
            passes &= self._request_of(event) in self.requests
        if self.text:
            # Matched against whole texts, although the lines shown may be cut.
            whole = self.whole.feed(event)
            lines = [a for a, b in zip(lines, whole, strict=True) if self.text in key(b.text)]
            passes &= bool(lines)
        if self.tool:
            lines = [line for line in lines if line.tool == self.tool]
            passes &= self._uses_tool(event)
        if self.text or self.tool:  # out of context, depth does not say who it is
            lines = [msgspec.structs.replace(line, label=line.agent) for line in lines]
        return lines if passes else None

    def _request_of(self, event: k.Event) -> int | None:
        match event:
            case k.DelegationSpawned():
                return self.serving.get(event.parent)
            case k.RequestReceived() if self.serving.get(event.sender) in self.requests:
                self.requests.add(event.request)
            case k.RequestStarted():
                self.serving[event.agent] = event.request
            case k.ResultReturned() if self.serving.get(event.agent) == event.request:
                del self.serving[event.agent]
        return getattr(event, "request", 0) or self.serving.get(event.agent)

    def _uses_tool(self, event: k.Event) -> bool:
        if isinstance(event, k.ModelTurn):
            calls = {(event.agent, b.id) for b in blocks(event.content) if b.name == self.tool}
            self.calls |= calls
            return bool(calls)
        if isinstance(event, k.CallRelayed) and event.name == self.tool:
            self.calls.add((event.agent, event.call))
        return (event.agent, getattr(event, "call", "")) in self.calls
