"""Spans with the OpenTelemetry GenAI names. A user's request, with all it brought, is one trace.

Ids follow from the log, so a span that began before a restart still has its children.
"""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from events import kinds as e
from events.values import Model, Profile, Terms, Usage
from projections.state.messages import blocks
from projections.state.on_demand import true_call

MAX_NAME_CHARS = 64
MAX_CONTENT_CHARS = 8_000
PROVIDERS = {"claude": "anthropic", "codex": "openai", "gemini": "gcp.gemini"}
FINISH_REASONS = {"done": "stop", "limit": "length", "failed": "error"}


class Span(Struct):
    name: str
    trace: int
    id: int
    parent: int  # 0: none
    start: float
    attributes: dict[str, Any]
    end: float = 0.0
    client: bool = False
    error: str = ""  # a kind of failure, never its text


class _Request(Struct):
    span: Span
    terms: Terms
    model: Model | None  # none for an outside program, whose model calls orq does not see
    on_fallback: bool = False
    usage: Usage = Usage()  # what that program reported


class Spans:
    """Feed it one session's events in order. Only with `content` does a span hold any text."""

    def __init__(self, session: str, content: bool = False) -> None:
        self.session, self.content = session, content
        self.agents: dict[str, e.AgentOpened | e.DelegationSpawned] = {}
        self.requests: dict[int, _Request] = {}  # those with no result yet
        self.serving: dict[str, _Request] = {}
        self.calls: dict[tuple[str, str], Span] = {}
        self.copying = True  # a fork begins with the original's events, none of them an input

    def feed(self, event: e.Event) -> Span | None:
        """The span that this event ends, if any."""
        self.copying &= not event.outside
        span = self._fold(event)
        return None if self.copying else span

    def _fold(self, event: e.Event) -> Span | None:
        match event:
            case e.AgentOpened() | e.DelegationSpawned():
                self.agents[event.agent] = event
            case e.RequestReceived():
                self._received(event)
            case e.RequestStarted():
                self.serving[event.agent] = self.requests[event.request]
            case e.ModelTurn() | e.ModelFailed():
                return self._chat(event)
            case e.ModelSwitched():
                request = self.serving[event.agent]
                request.on_fallback = not request.on_fallback
            case e.ProgramReported() | e.RequestStopped() if event.usage:
                self.serving[event.agent].usage += event.usage
            case e.CallRelayed():
                self._asked(event, event.call, event.name, bytes(event.input))
            case e.PermissionDecided(allowed=False):
                self.calls[event.agent, event.call].error = "denied"
            case e.ToolCalled():
                self.calls[event.agent, event.call].start = event.at
            case e.ToolReturned():
                span = self.calls.pop((event.agent, event.call))
                span.end, span.error = event.at, span.error or ("tool_error" if event.error else "")
                self._hold(span, "gen_ai.tool.call.result", event.text)
                return span
            case e.ResultReturned():
                return self._result(event)
        return None

    def _span(
        self,
        event: e.Event,
        operation: str,
        what: str,
        parent: Span | None,
        model: Model | None,
        key: str = "",
    ) -> Span:
        digest = sha256(f"{self.session} {event.seq} {key}".encode()).digest()
        trace = parent.trace if parent else int.from_bytes(digest[8:24])
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _provider(self.agents[event.agent].profile, model),
            "gen_ai.conversation.id": self.session,
            "gen_ai.agent.name": event.agent,
            "gen_ai.agent.id": f"{self.session}/{event.agent}",
        }
        name, id = f"{operation} {what}", int.from_bytes(digest[:8])
        return Span(name, trace, id, parent.id if parent else 0, event.at, attributes, event.at)

    def _received(self, event: e.RequestReceived) -> None:
        born = self.agents[event.agent]
        above = None if event.terms else self.serving[event.sender]
        terms = event.terms or self.serving[event.sender].terms
        parent = above.span if above else None
        model: Model | None = born.profile.model or terms.model
        if above and isinstance(born, e.DelegationSpawned) and born.subagent:
            parent = self.calls.get((born.parent, born.call), parent)
            model = terms.subagent_model or above.model
        if born.profile.program or born.profile.attached:
            model = None
        span = self._span(event, "invoke_agent", event.agent, parent, model)
        span.client = bool(born.profile.program)
        if model:
            span.attributes["gen_ai.request.model"] = model.name
        self._say(span, "gen_ai.input.messages", event.text, role="user")
        self.requests[event.request] = _Request(span, terms, model)

    def _chat(self, event: e.ModelTurn | e.ModelFailed) -> Span | None:
        request = self.serving[event.agent]
        model = request.terms.fallback if request.on_fallback else request.model
        if not model:
            request.usage += event.usage or Usage()
            return None
        span = self._span(event, "chat", model.name, request.span, model)
        span.client, span.attributes["gen_ai.request.model"] = True, model.name
        span.attributes |= _usage(event.usage) if event.usage else {}
        if isinstance(event, e.ModelFailed):
            span.error = event.kind
            return span
        span.start = max(event.at - event.seconds, request.span.start)
        span.attributes["gen_ai.response.finish_reasons"] = [event.stop]
        if event.stop == "tool_use" and not event.summary:
            for block in blocks(event.content):
                if block.type == "tool_use":
                    self._asked(event, block.id, *true_call(block.name, block.input))
        return span

    def _asked(self, event: e.Event, call: str, tool: str, input: bytes) -> None:
        name, request = tool[:MAX_NAME_CHARS], self.serving.get(event.agent)
        parent, model = (request.span, request.model) if request else (None, None)
        span = self._span(event, "execute_tool", name, parent, model, call)
        span.attributes |= {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call}
        self._hold(span, "gen_ai.tool.call.arguments", input.decode())
        self.calls[event.agent, call] = span

    def _result(self, event: e.ResultReturned) -> Span:
        request = self.requests.pop(event.request)
        if self.serving.get(event.agent) is request:
            del self.serving[event.agent]
        span = request.span
        span.end, span.error = event.at, "" if event.status == "done" else event.status
        # Not `gen_ai.usage.*`: backends add those up, and the chat spans already have them.
        span.attributes["orq.tokens"] = event.usage.tokens
        if event.usage.unpriced_tokens:
            span.attributes["orq.unpriced_tokens"] = event.usage.unpriced_tokens
        else:
            span.attributes["orq.dollars"] = event.usage.dollars
        if request.usage.tokens:
            span.attributes |= _usage(request.usage)
        reason = FINISH_REASONS.get(event.status, event.status)
        self._say(
            span, "gen_ai.output.messages", event.text, role="assistant", finish_reason=reason
        )
        return span

    def _hold(self, span: Span, attribute: str, text: str) -> None:
        if self.content:
            span.attributes[attribute] = text[:MAX_CONTENT_CHARS]

    def _say(self, span: Span, attribute: str, text: str, **fields: str) -> None:
        if self.content:
            parts = [{"type": "text", "content": text[:MAX_CONTENT_CHARS]}]
            span.attributes[attribute] = msgspec.json.encode([{**fields, "parts": parts}]).decode()


def _provider(profile: Profile, model: Model | None) -> str:
    """For orq's own agents, the maker of the protocol, whichever server answers."""
    if profile.program or profile.attached:
        return PROVIDERS.get(profile.type, profile.type)
    return "openai" if model and model.api != "anthropic" else "anthropic"


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }
