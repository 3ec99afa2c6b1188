"""An agent's events as work to read: rows that scroll by, and a few live ones below them.

`send` and `chat` both draw from here. Of a colleague it shows the task, the changes and the end.
"""

import sys
from collections import deque
from collections.abc import Iterable
from shlex import quote
from typing import Literal

from cli.terminal import steps
from cli.terminal.markdown import Markdown
from cli.terminal.output import STYLES, columns, has_colour, is_terminal, paint
from cli.terminal.width import Span, fit, wrap
from events import kinds as k
from events.losses import losses
from events.values import Change
from projections.state.messages import blocks, text_in, thinking_in
from projections.state.names import is_subagent
from projections.views.call import Calls, CallView, is_counted
from projections.views.display import brief, cost, count, duration, visible
from projections.views.trace import early_end, note_of, warning_of
from projections.wire.api import AgentView, Delta

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
PIPED_COLUMNS = 200
MAX_THINKING_ROWS = 3
MAX_MESSAGE_ROWS = 12
MAX_LIVE_CHARS = 2000
MAX_OUTPUT_ROWS = 5
MAX_EVIDENCE_CHARS = 240  # a row of a diff wraps: what changed may be at its end
SAID_BY_THEIR_EFFECT = ("open", "tell", "question")  # the task, or the answer, has a row
UNSHOWN = (k.AgentTold, k.ParentWoken, k.WorkSaved, k.ThinkingDropped, k.AgentRecalled)
Message = k.RequestReceived | k.NoteAdded


class Work:
    """In a `conversation` it shows what the user said, and the answer. Else the caller does."""

    def __init__(self, root: str, *, conversation: bool = False) -> None:
        self.root, self.conversation = root, conversation
        self.rows: list[str] = []  # painted, for the caller to print
        self.last_row = ""  # outside a conversation: the figures of the request that ended last
        self.waiting: dict[int, k.RequestReceived] = {}  # the root's, not yet begun
        self.began: float | None = None  # when the root's running request did
        self.context_tokens = self.window = 0
        self._team, self._isolated = {root}, set[str]()
        self._calls = Calls()
        self._open: dict[str, CallView] = {}  # the root's
        self._running: dict[str, tuple[float, str]] = {}  # since when, and the end of the output
        self._asked: set[str] = set()  # calls whose diff a question has shown
        self._files: dict[str, list[Change]] = {}
        self._saved: k.WorkSaved | None = None
        self._check: Literal["passed", "failed"] | None = None
        self._activity = "thinking"
        self._page: Markdown | None = None
        self._streamed: list[str] = []
        self._thinking = ""
        self._words = ""  # outside a conversation, until it is known that they are not the result
        self._gap = False  # the last row is blank

    def learn(self, agents: Iterable[AgentView]) -> list[AgentView]:
        """Takes in what happened before the first event. Returns the root and those below it."""
        team = []
        for agent in agents:  # oldest first, so a parent comes before its colleagues
            if agent.name == self.root:
                self.window = agent.window
                self.context_tokens = agent.context_tokens
            elif agent.parent not in self._team:
                continue
            elif agent.branch:
                self._isolated.add(agent.name)
            self._team.add(agent.name)
            team.append(agent)
        return team

    def look_back(self, events: Iterable[k.Event]) -> None:
        """Nobody prints these questions, so an answer or an edit must make sense without that."""
        for event in events:
            self.feed(event)
            if isinstance(event, k.QuestionAsked):
                self._asked.discard(event.call)
                if event.kind == "question" and event.agent == self.root:
                    self.note(f"? {event.text}", "bold")

    def take(self) -> list[str]:
        rows, self.rows = self.rows, []
        return rows

    def context(self) -> str:
        return f"context {self.context_tokens / self.window:.0%}" if self.window else ""

    def stream(self, delta: Delta) -> None:
        if delta.agent != self.root:
            return
        if delta.call:
            if delta.call in self._running:
                self._running[delta.call] = (self._running[delta.call][0], delta.text)
            return
        if delta.thinking:
            self._thinking += delta.text
            return
        if not self._page:
            self._say_words()
            self._page = self._new_page()
            self._say_thinking(self._thinking)
        self._streamed.append(delta.text)
        if self.conversation:
            self.show(self._page.feed(delta.text))

    def feed(self, event: k.Event) -> None:
        calls = self._calls.feed(event)
        if isinstance(event, k.DelegationSpawned) and event.parent in self._team:
            self._team.add(event.agent)
            if event.profile.branch or event.parent in self._isolated:
                self._isolated.add(event.agent)
        elif isinstance(event, k.RequestReceived) and event.sender in self._team:
            self._team.add(event.agent)
        if event.agent not in self._team:
            return
        if isinstance(event, k.ToolReturned | k.FilesChanged) and event.agent not in self._isolated:
            for change in event.changes:
                if is_counted(change):
                    self._files.setdefault(change.path, []).append(change)
        if event.agent == self.root:
            self._own(event, calls)
        elif not is_subagent(event.agent):
            self._colleague(event, calls)
        denial = isinstance(event, k.PermissionDecided)  # its step says so
        warnings = (
            losses(event.changes) if isinstance(event, k.ToolReturned | k.FilesChanged) else []
        )
        if not denial and (warning := warning_of(event)):
            warnings.append(warning)
        who = "" if event.agent == self.root else f"{event.agent}: "
        for text in warnings:
            self.note(f"! {who}{text}", "yellow")

    def note(self, text: str, style: str = "dim") -> None:
        """Whole, on as many rows as it takes."""
        self._say_words()
        for line in visible(text).split("\n"):
            self.rows += [paint(row, style, sys.stderr) for row in wrap(line, _room())]
        self._gap = False

    def show(self, rows: list[str]) -> None:
        """Rows that are painted already."""
        if rows:
            self.rows += rows
            self._gap = not rows[-1]

    def gap(self) -> None:
        if not self._gap and is_terminal(sys.stderr):
            self.rows.append("")
        self._gap = True

    def live(self, most: int, now: float) -> list[list[Span]]:
        """At most `most` rows of what the root is doing. The caller fits them."""
        if self.began is None:
            return []
        spinner = (f"{SPINNER[int(now * 10) % len(SPINNER)]} ", "cyan")
        rows: list[list[Span]] = [[(row, style)] for row, style in self._in_flight(most)]
        for id, (since, output) in self._running.items():
            elapsed = (f" {duration(now - since)}" if now - since >= 1 else "", "dim")
            rows.append([spinner, (steps.doing(self._open[id]), ""), elapsed])
            lines = [line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n")]
            tail = deque(filter(str.strip, lines), MAX_OUTPUT_ROWS)
            rows += [[steps.BELOW, (line, "dim")] for line in tail]
        if not (self._running or self._open):
            activity = "writing" if self._streamed else self._activity
            rows.append([spinner, (f"{activity} {duration(now - self.began)}", "dim")])
        return rows[-most:]

    def _in_flight(self, most: int) -> list[Span]:
        style = ""
        if self._page and self.conversation:
            text = "\n".join(self._page.held(most))
        elif self._streamed or self._words:
            text = "".join(self._streamed[-MAX_LIVE_CHARS:]) or self._words
        else:
            text, style, most = self._thinking, "dim", MAX_THINKING_ROWS
        lines = visible(text[-MAX_LIVE_CHARS:].rstrip()).splitlines()
        return [(row, style) for line in lines for row in wrap(line, _room() - 1)][-most:]

    def _own(self, event: k.Event, calls: list[CallView]) -> None:
        match event:
            case k.ModelTurn():
                self._turn(event)
                self._open |= {call.id: call for call in calls}
            case k.CallRelayed():
                self._open[event.call] = calls[0]
            case k.ToolCalled() if event.call in self._open:
                self._running[event.call] = (event.at, "")
            case k.ToolReturned():
                self._returned(calls[0])
            case k.QuestionAsked():
                self._say_words()
                self._asked.add(event.call)
            case k.RequestReceived():
                self.waiting[event.request] = event
                if event.terms and not self.window:
                    self.window = event.terms.model.window
            case k.RequestStarted():
                self._start(event)
            case k.NoteAdded(steer=True):
                self._message(event)
            case k.ResultReturned():
                self._end(event)
            case k.WorkSaved(error=""):
                self._saved = event
            case k.ModelFailed():
                self._end_stream()
            case k.ProgramReported(kind="said"):
                self._say_words()
                self._answer(event.text)
            case k.CompactionStarted():
                self._activity = "summarising the conversation"
            case k.RequestStopped():
                self._activity = "stopping"
            case k.AttemptIntegrated(stale=False, problem=""):
                self._check = "passed"
            case _:
                if isinstance(event, k.MemoryCompacted | k.ParentWoken):
                    self._activity = "thinking"
                if isinstance(event, k.MemoryCompacted | k.MemoryCleared):
                    self.context_tokens = len(getattr(event, "text", "")) // 4
                self._other(event)

    def _other(self, event: k.Event) -> None:
        if isinstance(event, k.FilesChanged) and all(c.kind == "git" for c in event.changes):
            return
        from_orq = isinstance(event, k.NoteAdded) and not event.sender
        if not (from_orq or isinstance(event, UNSHOWN)) and (text := note_of(event)):
            self._row([(f"  {text}", "dim")])

    def _colleague(self, event: k.Event, calls: list[CallView]) -> None:
        name = (f"  {event.agent} ", "blue")
        match event:
            case k.RequestReceived():
                self._row([name, (f"← {brief(event.text)}", "")])
            case k.ToolReturned() if calls[0].paths or calls[0].exit is not None:
                if calls[0].is_news:
                    self._row([name, *steps.step(calls[0], _room() - len(name[0]))])
            case k.ResultReturned():
                asks = ("asks", "yellow")
                status = asks if event.question else (event.status, STYLES[event.status])
                self._row([name, status, (f": {brief(event.text)}", "dim")])
            case k.QuestionAnswered():
                self._row([name, (f"← you {note_of(event)}", "dim")])
            case k.AgentDismissed():
                self._row([name, (note_of(event), "dim")])

    def _start(self, event: k.RequestStarted) -> None:
        self.began, self._files, self._check = event.at, {}, None
        self._activity = "thinking"
        if self.last_row:
            self.rows.append(self.last_row)
            self.last_row = ""
        received = self.waiting.pop(event.request, None)
        if received and self.conversation:
            self._message(received)

    def _message(self, message: Message) -> None:
        self.gap()
        lines = message.text.strip().replace("\r\n", "\n").split("\n")
        sender = f"{message.sender} " if message.sender else ""
        shown = [
            brief(line, 2000) if len(line) > 2000 else line for line in lines[:MAX_MESSAGE_ROWS]
        ]
        self.note(f"{sender}› " + "\n  ".join(shown), "bold")
        if len(lines) > MAX_MESSAGE_ROWS:
            self.note(f"  … {count(len(lines) - MAX_MESSAGE_ROWS, 'more line')}")
        for attachment in message.attachments:
            if not attachment.command:
                self.note(f"  + {attachment.name}")
        self.gap()

    def _turn(self, turn: k.ModelTurn) -> None:
        if turn.summary:
            return
        self.context_tokens = turn.usage.tokens
        content = blocks(turn.content)
        text, streamed = text_in(content), "".join(self._streamed)
        if not self._page:
            self._say_words()
            self._say_thinking(thinking_in(content))
        if self.conversation and self._page and text.startswith(streamed):
            self.show(self._page.feed(text[len(streamed) :]))
            text = ""
        self._end_stream()
        if self.conversation:
            self._answer(text)
        else:
            self._words = text
        if turn.stop == "end_turn":
            self._activity = "waiting"
        elif why := early_end(turn):
            self.note(f"! {why}", "yellow")
        else:
            self._activity = "thinking"
            self._say_words()

    def _returned(self, call: CallView) -> None:
        self._open.pop(call.id, None)
        self._running.pop(call.id, None)
        if call.by == "check" and call.exit is not None:
            self._check = "failed" if call.exit else "passed"
            if not call.exit:  # the words before it are the result
                words, self._words = self._words, ""
                self._row([("  ", ""), *steps.step(call, _room() - 2)])
                self._words = words
                return
            self._activity = "thinking"
        said = call.verb in SAID_BY_THEIR_EFFECT and call.state == "done"
        if call.tool and not said and call.is_news:
            self._row([("  ", ""), *steps.step(call, _room() - 2)])
            if not (call.diff and call.id in self._asked):
                for row in steps.evidence(call, _room() - 2):
                    self._row(row, MAX_EVIDENCE_CHARS)
        self._asked.discard(call.id)

    def _end(self, result: k.ResultReturned) -> None:
        if unbegun := self.waiting.pop(result.request, None):
            self.note(f"{result.status} before it began: {brief(unbegun.text)}", "yellow")
            return
        self._end_stream()
        if result.status == "done":
            self._words = ""
        elif self.conversation and result.status != "cancelled":
            self.note(result.text, "red")
        self._say_words()
        changed = sum(not _as_it_was(changes) for changes in self._files.values())
        parts = [
            "stopped at a limit" if result.status == "limit" else result.status,
            duration(result.at - self.began) if self.began else "",
            f"{count(changed, 'file')} changed" if changed else "no file changed",
            f"check {self._check}" if self._check else "",
            cost(result.usage),
            self.context(),
        ]
        figures = " · ".join(filter(None, parts))
        style = {"done": "dim", "cancelled": "yellow"}.get(result.status, "red")
        self.began, self._open, self._running = None, {}, {}
        if self.conversation:
            self.gap()
            self.note(figures, style)
            if self._saved and changed:
                self._say_outlook(self._saved)
        else:
            self.last_row = paint("\n".join(wrap(figures, _room())), style, sys.stderr)

    def _say_outlook(self, saved: k.WorkSaved) -> None:
        from projections.views.worktrees import outlook

        self._saved = None
        self.note(f"In its worktree. `orq integrate {quote(saved.agent)}` merges its work.")
        for line in outlook(saved):
            self.note(line, "yellow" if saved.conflicts else "dim")

    def _end_stream(self) -> None:
        if self._page and self.conversation and self._streamed:
            self.show(self._page.close())
            self.gap()
        self._page, self._streamed, self._thinking = None, [], ""

    def _new_page(self) -> Markdown:
        if self.conversation:
            self.gap()
        return Markdown(_room(), has_colour(sys.stderr))

    def _answer(self, text: str) -> None:
        if text.strip():
            self.gap()
            page = self._new_page()
            self.show(page.feed(text.strip("\n")) + page.close())
            self.gap()

    def _say_words(self) -> None:
        words, self._words = self._words, ""
        self._answer(words)

    def _say_thinking(self, text: str) -> None:
        self._thinking = ""
        if text.strip():
            self.note(brief(text, MAX_THINKING_ROWS * (_room() - 12)))
            self.gap()

    def _row(self, spans: list[Span], room: int = 0) -> None:
        self._say_words()
        self.rows.append("".join(paint(*span, sys.stderr) for span in fit(spans, room or _room())))
        self._gap = False


def _as_it_was(changes: list[Change]) -> bool:
    """Such as a scratch file that was made and removed."""
    first, last = changes[0], changes[-1]
    if len(changes) == 1 or any(change.lost for change in changes):
        return False
    return (first.before, first.mode_before) == (last.after, last.mode_after)


def _room() -> int:
    return columns(sys.stderr) if is_terminal(sys.stderr) else PIPED_COLUMNS
