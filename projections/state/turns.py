"""Model turns: only a whole reply enters M, and only compaction or dropped thinking rewrite it."""

from msgspec.structs import replace

from events.kinds import (
    ImagesDropped,
    MemoryCleared,
    MemoryCompacted,
    ModelFailed,
    ModelSwitched,
    ModelTurn,
    ProgramReported,
)
from projections.state.images import without_images
from projections.state.messages import (
    Memory,
    blocks,
    text_in,
    user_message,
    without_signed,
    without_thinking,
)
from projections.state.on_demand import true_call
from projections.state.requests import charge
from projections.state.session import Agent, Call, ReplyKind, Request, Session

SHORT_CACHE_SECONDS = 300
LONG_CACHE_SECONDS = 3600
MIN_OUTPUT_TOKENS = 1024

CALL_AS_TEXT = "call_as_text"  # the reason to stop that orq logs for a call that it cannot read


def reply_kind(stop: str, has_calls: bool, has_text: bool) -> ReplyKind:
    match stop:
        case "tool_use" if has_calls:
            return "calls"
        case "end_turn" | "stop_sequence" | "tool_use" if not has_calls:
            return "answer" if has_text else "empty"
        case "pause_turn" | "compaction" if not has_calls:
            return "pause"
        case "model_context_window_exceeded":
            return "overflow"
        case _ if stop == CALL_AS_TEXT:
            return "call_as_text"
        case "refusal":
            return "refused"
        case "max_tokens" | "schema_enforcement_failed" | "server_timeout":
            return "cut"
    return "cut" if has_calls else "unknown"


def replied(agent: Agent, event: ModelTurn) -> None:
    request, content = agent.queue[0], blocks(event.content)
    uses = [block for block in content if block.type == "tool_use"]
    request.answer, request.unread = text_in(content), event.unread
    request.reply = kind = reply_kind(event.stop, bool(uses), bool(request.answer.strip()))
    request.attempts += 1
    request.failure, request.failures, request.switched_at = None, 0, 0.0
    asked_at = event.at - event.seconds  # a cache entry's life counts from then
    if SHORT_CACHE_SECONDS < asked_at - agent.asked_at < LONG_CACHE_SECONDS:
        agent.paused_at_turn = agent.turns
    agent.asked_at = asked_at
    agent.in_flight = False
    charge(agent, event.usage)
    if event.summary:
        request.bad_replies = 0 if kind == "answer" else request.bad_replies + 1
        return
    request.turns += 1
    agent.turns += 1
    # A parent with nothing to say until its colleagues answer has done nothing wrong.
    ended = kind == "answer" or (kind == "empty" and bool(request.round))
    whole = kind in ("calls", "answer", "pause")
    request.bad_replies = 0 if whole or ended else request.bad_replies + 1
    if whole and content:
        agent.memory.add_reply(event.content, event.usage.tokens, event.origin)
    if ended:
        request.phase = "ended"
        request.answers += 1
    elif kind == "calls":
        request.phase, agent.open_calls = "calling", len(uses)
        request.failed_checks = 0
        prompt = agent.profile.prompt
        for use in uses:
            name, given = true_call(use.name, use.input)
            call = Call(use.id, name, given, prompt.tools.get(name, "read"))
            call.subject_argument = prompt.subjects.get(name)
            agent.calls[use.id] = call
            agent.memory.call_ids.add(use.id)


def failed(session: Session, agent: Agent, event: ModelFailed) -> None:
    request = agent.queue[0]
    request.attempts += 1
    request.failure, agent.in_flight = None, False
    request.unheld = event.unheld
    if event.usage:
        charge(agent, event.usage)
    if event.window:
        session.windows[session.model(request)] = event.window
    if event.kind in ("unsupported", "signature"):
        _remember(session, request, event)
    if event.kind == "passing":
        if not request.failures:
            request.failing_since = event.at
        request.failure = event
        request.failures += 1


def _remember(session: Session, request: Request, event: ModelFailed) -> None:
    """What a model's server refused, so that it is not sent again."""
    model = session.model(request)
    refused = session.refusals.setdefault(model, {})
    if event.kind == "signature" and request.dropped_thinking:
        refused["reasoning"] = 0  # it refuses even what it has just written
    elif event.part == "max_tokens":
        asked = refused.get("max_tokens", model.max_output)
        lower = event.limit if 0 < event.limit < asked else asked // 4
        if lower >= MIN_OUTPUT_TOKENS:
            refused["max_tokens"] = lower
    elif event.part and event.part != "image":
        refused[event.part] = 0


def switched(agent: Agent, event: ModelSwitched) -> None:
    request = agent.queue[0]
    if not request.switched_at:
        request.failure = None  # the wait was for the other server
    request.on_fallback, request.switched_at = not request.on_fallback, event.at
    request.compaction = None


def dropped_images(agent: Agent, event: ImagesDropped) -> None:
    messages = without_images(agent.memory.messages, event.places, event.text)
    agent.memory = agent.memory.rewritten(messages, without_signed)
    agent.queue[0].compaction = None


def compacted(agent: Agent, event: MemoryCompacted) -> None:
    request, memory = agent.queue[0], agent.memory
    task = "" if request.compacts else request.text
    opening = user_message([event.text, task], request.attachments)
    kept = memory.messages[len(memory.messages) - event.keep :]
    agent.memory = memory.rewritten([opening, *kept], without_signed)
    agent.guided = {}
    agent.summary, request.compaction, request.bad_replies = request.answer, None, 0


def dropped_thinking(agent: Agent) -> None:
    request = agent.queue[0]
    agent.memory = agent.memory.rewritten(agent.memory.messages, without_thinking)
    request.dropped_thinking, request.compaction = True, None


def cleared(agent: Agent, event: MemoryCleared) -> None:
    agent.profile = replace(agent.profile, prompt=event.prompt)
    agent.memory, agent.seen, agent.notes = Memory(), {}, []
    agent.instructions = event.prompt.instructions
    agent.update = agent.summary = agent.conversation = ""
    agent.prompted, agent.situation, agent.guided = 0, {}, {}


def reported(agent: Agent, event: ProgramReported) -> None:
    if event.usage:
        charge(agent, event.usage)
    if event.kind == "partial":
        agent.queue[0].commands_partial = True
    if event.kind == "prompted":
        agent.conversation, agent.prompted = event.text, len(agent.memory.messages)
        agent.in_flight, agent.unsaved = True, bool(agent.profile.branch)
