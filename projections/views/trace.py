"""The trace: a session's events as lines to read, from any starting point.

A line has a kind and a depth, never a colour, and its text is safe to print. A line of a colleague,
or of a subagent that works beside others, names its agent, so a team's lines can interleave.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from events import kinds as k
from projections.state.messages import blocks
from projections.state.names import is_subagent
from projections.views.call import Calls, CallView
from projections.views.display import cost, count, duration, first_line, visible

Kind = Literal[
    "request", "turn", "text", "call", "observation", "error", "question", "note", "warning",
    "done", "stopped", "thinking",
]  # fmt: skip
INDENT = "    │ "


class TraceLine(Struct, gc=False):
    kind: Kind
    agent: str
    body: str
    mark: str = ""  # comes before the body, such as `← text `
    call: CallView | None = None  # the one that it begins or ends
    depth: int = 0
    label: str = ""  # the agent's name, when depth alone does not say who it is

    @property
    def text(self) -> str:
        return self.mark + self.body

    @property
    def tool(self) -> str:
        return self.call.tool if self.call else ""

    @property
    def margin(self) -> str:
        return f"{INDENT * self.depth}[{self.label}] " if self.label else INDENT * self.depth

    def __str__(self) -> str:
        text = self.mark + self.body
        if not (self.depth or self.label or "\n" in text):
            return text
        margin = self.margin
        return margin + text.replace("\n", f"\n{margin}  ")


class Tally(Struct):
    """What one request has come to so far."""

    turns: int = 0
    brought: int = 0  # the turns of its subagents and colleagues
    size: int = 0  # tokens of M at the latest turn
    grown: int = 0
    kept_out: int = 0  # how much the M of its subagents and colleagues grew


class Trace:
    """Feed it one session's events in order. Depth counts from `root`, else from the first agent.

    `parents` says who brought whom before the first event fed. `full` keeps texts whole.
    """

    def __init__(
        self, root: str = "", parents: Mapping[str, str | None] | None = None, full: bool = False
    ) -> None:
        self.root = root
        self.parents = {name: parent for name, parent in (parents or {}).items() if parent}
        self.cut = visible if full else first_line
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self.tasks: set[int] = set()  # open requests that a parent gave
        self.helpers: set[str] = set()  # the root's subagents at work
        self.crowded = False  # several worked at once, and some still do
        self.calls = Calls()

    def parent(self, agent: str) -> str:
        return self.parents.get(agent) or agent.rpartition("#")[0]

    def depth(self, agent: str) -> int | None:
        """None for an agent that the root did not bring."""
        depth = 0
        while agent != self.root:
            if not (agent := self.parent(agent)):
                return None if self.root else depth
            depth += 1
        return depth

    def feed(self, event: k.Event) -> list[TraceLine]:
        agent = event.agent
        if type(event) is k.ToolCalled or (type(event) is k.PermissionDecided and event.allowed):
            return []
        if type(event) is k.ModelTurn:
            lines = self._turn(event)
        elif type(event) is k.ToolReturned:
            call = self.calls.returned(event)
            lines = [self._observation(agent, call)]
            warnings = (*call.losses, *call.facts.warnings)
            lines += (TraceLine("warning", agent, f"! {visible(text)}") for text in warnings)
        elif type(event) is k.ProgramReported and event.kind == "said":
            lines = [self._words(agent, event.text)]
        else:
            lines = [self._call(agent, call) for call in self.calls.feed(event)]
            lines += [TraceLine(kind, agent, text) for kind, text in self._other(event)]
        if (depth := self.depth(agent)) is None:
            return []
        if depth:
            alone = is_subagent(agent) and depth == 1 and not self.crowded
            for line in lines:
                line.depth, line.label = depth, "" if alone else visible(agent)
        return lines

    def _turn(self, turn: k.ModelTurn) -> list[TraceLine]:
        tally, size = self.tallies[turn.agent], turn.usage.prompt_tokens
        if tally.turns and size > tally.size:
            tally.grown += size - tally.size
        tally.turns += 1
        tally.size = size
        figures = f"   {turn.seconds:.1f} s   {size} input tokens"
        lines = [TraceLine("turn", turn.agent, figures, f"turn {tally.turns}")]
        if turn.summary:
            return lines
        for block in blocks(turn.content):
            if block.type == "tool_use":
                lines.append(self._call(turn.agent, self.calls.asked(turn.agent, block)))
            elif block.type == "text" and block.text.strip():
                lines.append(self._words(turn.agent, block.text))
            elif block.type == "thinking" and str(block.thinking).strip():
                thought = self.cut(str(block.thinking))
                lines.append(TraceLine("thinking", turn.agent, thought, "← thinking "))
        if why := early_end(turn):
            lines.append(TraceLine("warning", turn.agent, f"! {self.cut(why)}"))
        return lines

    def _words(self, agent: str, text: str) -> TraceLine:
        return TraceLine("text", agent, self.cut(text), "← text ")

    def _call(self, agent: str, call: CallView) -> TraceLine:
        mark = f"← {call.by} " if call.by_user else "← call "
        return TraceLine("call", agent, self.cut(f"{call.tool} {call.arguments}"), mark, call)

    def _observation(self, agent: str, call: CallView) -> TraceLine:
        kind: Kind = "error" if call.state == "failed" else "observation"
        text = self.cut(call.output)
        if call.exit and f"exit {call.exit}" not in text:  # said once
            text += f" (exit {call.exit})"
        return TraceLine(kind, agent, text, f"→ {kind} ", call)

    def _other(self, event: k.Event) -> Iterator[tuple[Kind, str]]:
        match event:
            case k.DelegationSpawned():
                self.parents[event.agent] = event.parent
                if not event.subagent:
                    yield "note", f"· opened by {visible(event.parent)}"
                elif self.depth(event.agent) == 1:
                    self.crowded = bool(self.helpers)
                    self.helpers.add(event.agent)
            case k.RequestReceived():
                if event.sender:
                    self.parents[event.agent] = event.sender
                    self.tasks.add(event.request)
                if not is_subagent(event.agent):
                    sender = event.line.asker.agent if event.line else event.sender
                    origin = f" from {visible(sender)}" if sender else ""
                    yield "request", f"request {event.request}{origin}: {self.cut(event.text)}"
                    for attachment in event.attachments:
                        yield "note", f"· attached {self.cut(attachment.name)}"
            case k.ResultReturned():
                yield from self._result(event)
            case k.QuestionAsked():
                yield "question", f"? {self.cut(event.text)}"
            case _:
                if text := warning_of(event):
                    yield "warning", f"! {self.cut(text)}"
                elif text := note_of(event):
                    yield "note", f"· {self.cut(text)}"

    def _result(self, event: k.ResultReturned) -> Iterator[tuple[Kind, str]]:
        # A request that ends in the queue leaves the running one's tally alone.
        queued = event.status == "cancelled" and not event.usage.tokens
        tally = Tally() if queued else self.tallies.pop(event.agent, Tally())
        subagent = is_subagent(event.agent)
        self.helpers.discard(event.agent)
        if subagent or event.request in self.tasks:
            self.tasks.discard(event.request)
            above = self.tallies[self.parent(event.agent)]
            above.brought += tally.turns + tally.brought
            above.kept_out += tally.grown + tally.kept_out
        if event.unread:
            yield "warning", f"! names but never opened: {self.cut(', '.join(event.unread))}"
        if subagent:
            return  # its result is the parent's observation
        parts = [event.status, count(tally.turns + tally.brought, "turn")]
        if tally.grown or tally.kept_out:
            kept = f", {tally.kept_out} kept out of it" if tally.kept_out else ""
            parts.append(f"context grew {count(tally.grown, 'token')}{kept}")
        parts.append(cost(event.usage))
        if event.status == "done":
            yield "done", " · ".join(parts)
        else:
            yield "stopped", " · ".join([*parts, self.cut(event.text)])


def early_end(turn: k.ModelTurn) -> str | None:
    if turn.stop in ("end_turn", "tool_use"):
        return None
    return f"the reply ended early: {turn.stop} {turn.detail}".strip()


def warning_of(event: k.Event) -> str:
    match event:
        case k.ModelFailed(retry_at=retry_at) if retry_at:
            return f"retrying in {duration(retry_at - event.at + 0.5)}: {event.message}"
        case k.ModelFailed(kind="overflow" | "signature"):  # else the result says why
            return f"the model failed: {event.message}"
        case k.ModelFailed(kind="interrupted"):
            return event.message
        case k.ModelFailed(kind="unsupported", part=part) if part:
            return f"asking another way ({part.replace('_', ' ')}): {event.message}"
        case k.ModelSwitched():
            return f"the outage goes on, so {event.model} is asked"
        case k.ImagesDropped():
            return f"{count(len(event.places), 'image')} left out of the conversation"
        case k.PermissionDecided(allowed=False):
            return f"denied: {event.by}"
        case k.ToolReturned() if event.facts:
            return " ".join(event.facts.warnings)
        case k.UserWarned():
            return event.text
        case k.WorkerAwaited(why=why) if why:
            return f"waiting: {why}"
        case k.WorkSaved(error=error) if error:
            return f"its work could not be committed: {error}"
    return ""


def note_of(event: k.Event) -> str:
    match event:
        case k.QuestionAnswered():
            return f"answered {event.text or event.answer}" + (
                f": {event.why}" if event.why else ""
            )
        case k.ModeChanged():
            return f"mode: {event.mode}"
        case k.ParentWoken():
            return f"woken with {count(len(event.requests), 'result')}"
        case k.NoteAdded(steer=True):
            return f"steered: {event.text}"
        case k.NoteAdded() if event.outside or event.sender:  # else it repeats a failure's cause
            if event.sender:
                return f"note from {event.sender}: {event.text}"
            return f"note from orq: {event.text.removeprefix('[orq] ')}"
        case k.AgentTold(text=text) if text:
            return f"told: {text}"
        case k.AgentDismissed():
            return f"dismissed by {event.by or 'the user'}"
        case k.AgentRecalled():
            return "recalled"
        case k.AgentMoved():
            return f"moved to {event.profile.folder}"
        case k.CompactionStarted():
            return "summarising the conversation"
        case k.MemoryCompacted():
            return "the conversation is now a summary"
        case k.ThinkingDropped():
            return "thinking dropped from the conversation"
        case k.MemoryCleared():
            return "conversation cleared"
        case k.WorkerAwaited(worker=worker) if worker:
            return f"on worker {worker}"
        case k.WorkSaved(commit=commit) if commit:
            return f"work committed as {commit[:8]}"
        case k.AttemptChecked(attempt=0, problem=""):
            return f"before any work, the check {'passes' if event.exit == 0 else 'fails'}"
        case k.AttemptJudged(verdict="chosen"):
            return "an attempt passes the check once merged"
        case k.AttemptJudged():
            return f"an attempt is not taken: {event.why}"
        case k.AttemptIntegrated(stale=True):
            return "the files changed during that check, so it does not count"
        case k.FilesChanged():
            paths = ", ".join(change.path for change in event.changes)
            if any(change.background for change in event.changes):
                return f"changed while a background command ran: {paths}"
            return f"{event.why} changed {paths}"
        case k.LineChanged(line=line):
            balance = "ended" if line.closed else f"{line.spent}/{line.granted}"
            return f"line {line.asker.agent} ↔ {line.peer.agent} ({balance}): {line.topic}"
    return ""
