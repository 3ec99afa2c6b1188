"""What a tool call did, as fields. Every interface draws its calls from this one view.

Texts are as logged: whoever prints one makes it visible, and cuts it to fit.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from events import kinds as k
from events.losses import losses
from events.rule import MCP_PREFIX
from events.values import Change, Facts
from events.words import exit_words
from projections.state.calls import subject_of
from projections.state.messages import Block, blocks
from projections.state.on_demand import true_call
from projections.views.display import brief, count, verb_of

State = Literal["open", "done", "failed"]

MAX_ARGUMENT_CHARS = 60
# The first release logged this fact only as a sentence, so the wording is part of the log's format.
_RELEASED_UNRECORDED = "[orq could not record which files this changed]\n"
_NO_FACTS = Facts()


def is_counted(change: Change) -> bool:
    """As a changed file. A folder has no diff, so it counts only if its contents were lost."""
    is_bare_folder = change.kind == "folder" and not change.lost
    return not (change.kind == "git" or is_bare_folder or change.background)


class CallView(Struct, frozen=True, gc=False):
    """What takes work to find is a property, since most lines of a long replay need none of it."""

    id: str
    tool: str = ""  # empty if it began before the first event that was read
    input: bytes = b"{}"
    by: Literal["model", "check", "setup", "program", "own", "hook"] = "model"
    subject_argument: str | None = None
    result: k.ToolReturned | None = None

    @property
    def by_user(self) -> bool:
        """The user's own command: `--check`, or a worktree's set-up."""
        return self.by in ("check", "setup")

    @property
    def name(self) -> str:
        return self.by if self.by_user else self.tool

    @property
    def verb(self) -> str:
        return "hook" if self.by == "hook" else verb_of(self.name)

    @property
    def subject(self) -> str:
        with suppress(ValueError, RecursionError):  # arguments may be of any shape
            if self.tool.startswith(MCP_PREFIX) and not self.subject_argument:
                return _named_arguments(self.input)
            return subject_of(self.tool, self.input, self.subject_argument)
        return ""

    @property
    def arguments(self) -> str:
        """Its JSON, spaced, and with its letters unescaped."""
        data = self.input
        if b"\\u" in data:
            with suppress(ValueError, RecursionError):
                data = msgspec.json.encode(msgspec.json.decode(data))
        return msgspec.json.format(data, indent=0).decode(errors="replace")

    @property
    def state(self) -> State:
        if not self.result:
            return "open"
        return "failed" if self.result.error else "done"

    @property
    def output(self) -> str:
        """All that the model was told."""
        return self.result.text if self.result else ""

    @property
    def exit(self) -> int | None:
        return self.result.exit if self.result else None

    @property
    def status(self) -> str:
        return exit_words(self.exit, self.facts.piped_exit)

    @property
    def command_failed(self) -> bool:
        return bool(self.exit or self.facts.piped_exit)

    @property
    def is_news(self) -> bool:
        """A hook runs around every call, and mostly has nothing to say."""
        return self.by != "hook" or self.state == "failed" or bool(self.exit or self.paths)

    @property
    def facts(self) -> Facts:
        return facts_of(self.result) if self.result else _NO_FACTS

    @property
    def diff(self) -> str:
        return self.facts.diff

    @property
    def paths(self) -> list[str]:
        """The files that it changed."""
        changes = self.result.changes if self.result else ()
        return [change.path for change in changes if is_counted(change)]

    @property
    def deleted(self) -> set[str]:
        """Those of `paths` that it removed."""
        changes = self.result.changes if self.result else ()
        return {change.path for change in changes if change.before and not change.after}

    @property
    def losses(self) -> list[str]:
        """A sentence for what it destroyed that undo cannot bring back. Always show these."""
        return losses(self.result.changes) if self.result else []

    @property
    def outcome(self) -> str:
        """One line, such as `54 lines`, `+1 -1` or `298 passed`. Empty while it is open."""
        facts = self.facts
        if self.exit is not None:
            last = brief(facts.last_line)
            if last and not self.command_failed:
                return last
            return f"{last} ({self.status})" if last else self.status
        if facts.running:
            return "running in the background"
        if facts.last_line:
            return "did not finish"
        if facts.added is not None:
            return f"+{facts.added} -{facts.removed}"
        if facts.lines is not None:
            return count(facts.lines, "line")
        if facts.matches is not None:
            return "1 match" if facts.matches == 1 else f"{facts.matches} matches"
        return brief(self.output.lstrip().partition("\n")[0])

    def tail(self, rows: int) -> tuple[list[str], bool]:
        """The last rows of its output that say something, and whether others come before them."""
        said = [row.rstrip() for row in self.output.split("\n") if row.strip(" \r-=")]
        return said[-rows:], len(said) > rows


def _named_arguments(input: bytes) -> str:
    """One who joins a session late does not know which argument says what a call is about."""
    given = msgspec.json.decode(input, type=dict[str, object])
    texts = {
        name: brief(value if isinstance(value, str) else msgspec.json.encode(value).decode())
        for name, value in given.items()
    }
    if len(texts) == 1:
        return "".join(texts.values())
    return " ".join(f"{name}={brief(text, MAX_ARGUMENT_CHARS)}" for name, text in texts.items())


def facts_of(result: k.ToolReturned) -> Facts:
    if result.facts:
        return result.facts
    return Facts(unrecorded=True) if result.text.startswith(_RELEASED_UNRECORDED) else _NO_FACTS


class Calls:
    """Pairs each call with its result. Feed it one session's events in order, from any point."""

    def __init__(self, declared: Mapping[str, str] | None = None) -> None:
        """`declared` is `Prompt.subjects` for an agent whose opening will not be fed."""
        self._declared = declared
        self._open: dict[tuple[str, str], CallView] = {}
        self._subjects: dict[str, Mapping[str, str]] = {}  # by agent

    def feed(self, event: k.Event) -> list[CallView]:
        """The calls that the event begins or ends."""
        match event:
            case k.ModelTurn() if not event.summary:
                uses = (block for block in blocks(event.content) if block.type == "tool_use")
                return [self.asked(event.agent, use) for use in uses]
            case k.ToolReturned():
                return [self.returned(event)]
            case k.CallRelayed():
                view = CallView(event.call, event.name, bytes(event.input), event.by)
                return [self._begin(event.agent, view)]
            case k.AgentOpened() | k.DelegationSpawned() | k.AgentMoved():
                self._subjects[event.agent] = event.profile.prompt.subjects
            case k.MemoryCleared():
                self._subjects[event.agent] = event.prompt.subjects
        return []

    def asked(self, agent: str, use: Block) -> CallView:
        """In place of `feed`, for one that reads a turn's blocks itself."""
        return self._begin(agent, CallView(str(use.id), *true_call(str(use.name), use.input)))

    def returned(self, result: k.ToolReturned) -> CallView:
        begun = self._open.pop((result.agent, result.call), None) or CallView(result.call)
        return replace(begun, result=result)

    def _begin(self, agent: str, view: CallView) -> CallView:
        if subjects := self._subjects.get(agent, self._declared):
            view = replace(view, subject_argument=subjects.get(view.tool))
        self._open[agent, view.id] = view
        return view
