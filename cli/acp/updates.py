"""One session's events as an editor's updates. Pure: loading and following use the same code."""

from collections.abc import Callable, Iterator
from typing import Any

from acp import schema as s
from msgspec import Struct

from cli.acp import calls
from events import kinds as k
from projections.state.messages import blocks, text_in, thinking_in
from projections.views.call import Calls, CallView
from projections.wire.api import Delta, QuestionView

Update = Any  # one of the protocol's kinds


class _Open(Struct):
    view: CallView
    id: str  # the editor's: a model's own ids may repeat
    whole_diff: str = ""


class Updates:
    """The words are those of `root` alone. Calls are shown for its whole team."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.own_keys: set[str] = set()  # of messages that the editor sent, and so has drawn
        self.own_answers: set[str] = set()  # the questions that such a message answered
        self.missed_words = False  # of the turn in flight: the rest waits for the whole turn
        self._calls = Calls()
        self._open: dict[tuple[str, str], _Open] = {}
        self._asked: dict[str, _Open] = {}  # by the id of its question
        self._folders: dict[str, str] = {}
        self._said = self._thought = ""  # as streamed, of the turn in flight
        self._after_words = False

    def streamed(self, delta: Delta) -> Iterator[Update]:
        if delta.call:
            if call := self._open.get((delta.agent, delta.call)):
                yield s.ToolCallProgress(tool_call_id=call.id, content=[calls.fenced(delta.text)])
        elif delta.agent == self.root and not self.missed_words:
            if delta.thinking:
                self._thought += delta.text
                yield _chunk(s.AgentThoughtChunk, delta.text)
            else:
                yield self._words(delta.text)

    def logged(self, event: k.Event, session: str) -> Iterator[Update]:
        if isinstance(event, k.AgentOpened | k.DelegationSpawned | k.AgentMoved):
            self._folders[event.agent] = event.profile.folder
        if event.agent == self.root:
            yield from self._conversation(event)
        for view in self._calls.feed(event):
            yield self._ended(event, view) if view.result else self._begun(event, view)
        match event:
            case k.ToolCalled() if call := self._open.get((event.agent, event.call)):
                yield s.ToolCallProgress(tool_call_id=call.id, status="in_progress")
            case k.QuestionAsked() if call := self._open.get((event.agent, event.call)):
                self._asked[f"{session}-{event.question}"] = call
            case k.QuestionAnswered() if event.text:
                if f"{session}-{event.question}" not in self.own_answers:
                    self.user_spoke()
                    yield _chunk(s.UserMessageChunk, event.text)
            case k.UserWarned():
                yield self.note(event.text)

    def note(self, text: str) -> Update:
        """orq's own words, in a paragraph of their own."""
        gap = "\n\n" if self._after_words else ""
        self._after_words = True
        return _chunk(s.AgentMessageChunk, gap + text)

    def user_spoke(self) -> None:
        self._after_words = False

    def asking(self, question: QuestionView) -> s.ToolCallUpdate | None:
        """None until the event that asks it has been read."""
        call = self._asked.get(question.id)
        if not call:
            return None
        if question.is_diff:
            call.whole_diff = question.preview
        fields = self._fields(question.agent, call.view)
        fields |= calls.asking(question, self._folders[question.agent])
        return s.ToolCallUpdate(tool_call_id=call.id, **fields)

    def _conversation(self, event: k.Event) -> Iterator[Update]:
        match event:
            case k.RequestReceived() | k.NoteAdded(steer=True) if event.key not in self.own_keys:
                self.user_spoke()
                names = [f"[{attachment.name}]" for attachment in event.attachments]
                yield _chunk(s.UserMessageChunk, "\n".join([event.text, *names]))
            case k.ModelTurn():
                if not event.summary:
                    yield from self._rest_of(event)
                self._end_turn()
            case k.ModelFailed():
                if event.kind == "passing":
                    yield self.note(f"orq will try the model again: {event.message}")
                self._end_turn()
            case k.MemoryCompacted():
                yield self.note("orq summarised the conversation, to make room.")
            case k.ResultReturned():
                if event.status in ("failed", "limit"):
                    yield self.note(event.text)
                self._end_turn()

    def _rest_of(self, turn: k.ModelTurn) -> Iterator[Update]:
        content = blocks(turn.content)
        thought = thinking_in(content)
        if thought.strip() and not self._thought:
            yield _chunk(s.AgentThoughtChunk, thought)
        text = text_in(content)
        if not text.startswith(self._said):
            self._said = ""
        if rest := text[len(self._said) :]:
            yield self._words(rest)

    def _words(self, text: str) -> Update:
        update = _chunk(s.AgentMessageChunk, text) if self._said else self.note(text)
        self._said += text
        return update

    def _end_turn(self) -> None:
        self._said = self._thought = ""
        self.missed_words = False

    def _fields(self, agent: str, view: CallView) -> dict[str, Any]:
        return calls.begun(view, self._folders[agent], "" if agent == self.root else agent)

    def _begun(self, event: k.Event, view: CallView) -> Update:
        call = self._open[event.agent, view.id] = _Open(view, f"{event.seq}-{view.id}")
        self._after_words = False
        return s.ToolCallStart(tool_call_id=call.id, **self._fields(event.agent, view))

    def _ended(self, event: k.Event, view: CallView) -> Update:
        call = self._open.pop((event.agent, view.id), None) or _Open(view, view.id)
        fields = calls.ended(view, self._folders[event.agent], call.whole_diff)
        return s.ToolCallProgress(tool_call_id=call.id, **fields)


def _chunk(kind: Callable[..., Update], text: str) -> Update:
    return kind(content=s.TextContentBlock(text=text))
