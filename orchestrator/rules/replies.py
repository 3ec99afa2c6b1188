"""What follows from a model's reply, or from its failure to give one."""

from events import kinds as e
from orchestrator.rules import compaction, limits, reminders, words
from orchestrator.rules.loop import Events, answer_call, next_turn, settle, stop
from projections.state.images import image_places
from projections.state.messages import BYTES_PER_TOKEN, without_thinking
from projections.state.session import Agent, Session

MIN_TRUNCATED_TOKENS = 1500


def replied(session: Session, agent: Agent, turn: e.ModelTurn) -> Events:
    request, truncating = agent.queue[0], agent.native and _seems_truncated(agent, turn)
    unreported = list(agent.calls.values())
    yield turn
    if truncating and not session.warned:
        text = (
            f"The server seems to truncate prompts near {turn.usage.prompt_tokens} tokens, so the "
            "model sees only part of the conversation. Raise the server's context size, or set "
            "model.window."
        )
        yield e.UserWarned(text, agent=agent.name)
    for call in unreported:
        yield from answer_call(session, agent, call, words.UNREPORTED, error=False)
    last_word = request is request.origin and request.phase == "ended" and not request.round
    if not last_word and (why := limits.shared_limit(request.origin)):
        yield from _stop_spending(session, agent, why)
    elif request.reply == "overflow" and not turn.summary and (why := limits.own_limit(agent)):
        yield from stop(session, request, "limit", why)  # a summary would only lead to one more
    elif request.reply == "overflow":
        yield from _overflowed(session, agent, "the reply ran past it")
    elif turn.summary:
        yield from _summarised(session, agent, turn)
    else:
        yield from _acted(session, agent, turn)


def failed(session: Session, agent: Agent, failure: e.ModelFailed) -> Events:
    request, messages = agent.queue[0], agent.memory.messages
    refused = dict(session.refused(session.model(request)))
    yield failure
    learned = session.refused(session.model(request)) != refused
    if failure.usage and (why := limits.shared_limit(request.origin)):
        yield from stop(session, request.origin, "limit", why)
    elif failure.part in ("size", "image") and (places := _images_to_drop(agent, failure)):
        text = words.IMAGE_TOO_MUCH if failure.part == "size" else words.IMAGE_REFUSED
        yield e.ImagesDropped(places, text, agent=agent.name)
        yield from next_turn(session, agent)
    elif failure.kind == "overflow":
        yield from _overflowed(session, agent, failure.message)
    elif failure.kind == "passing":
        yield from _waiting(session, agent, failure)
    elif learned or failure.kind == "interrupted":
        return  # the next attempt is due, and leaves out what was refused
    elif (
        failure.kind == "signature"
        and not request.dropped_thinking
        and without_thinking(messages) != messages
    ):
        yield e.ThinkingDropped(agent=agent.name)
        yield from next_turn(session, agent)
    else:
        yield from stop(session, request, "failed", failure.message)


def _images_to_drop(agent: Agent, failure: e.ModelFailed) -> tuple[tuple[int, ...], ...]:
    """Of too many, the older half. Of a bad one, those that the server names, else the newest."""
    places = image_places(agent.memory.messages)
    if failure.part == "size":
        return tuple(places[: (len(places) + 1) // 2])
    return tuple([place for place in places if place in failure.places] or places[-1:])


def _waiting(session: Session, agent: Agent, failure: e.ModelFailed) -> Events:
    """During a long outage, the model and its fallback take turns at being tried."""
    request = agent.queue[0]
    terms = request.terms
    # A wait that is announced counts too, but only once: both may announce one.
    until = failure.at if request.switched_at else max(failure.at, failure.retry_at)
    long = until - max(request.failing_since, request.switched_at) >= terms.fallback_after
    exhausted = failure.at - request.failing_since >= terms.patience
    has_fallback = agent.native and terms.fallback not in (None, session.own_model(request))
    if has_fallback and (long or exhausted) and not (exhausted and request.switched_at):
        other = session.own_model(request) if request.on_fallback else terms.fallback
        assert other is not None
        yield e.ModelSwitched(other.alias or other.name, agent=agent.name)
        yield from next_turn(session, agent)
    elif exhausted:
        why = f"Gave up on the model's server (model.patience_seconds): {failure.message}"
        yield from stop(session, request, "failed", why)


def _acted(session: Session, agent: Agent, turn: e.ModelTurn) -> Events:
    request = agent.queue[0]
    if request.phase == "ended" and (reminder := reminders.after_answer(agent)):
        yield from next_turn(session, agent, reminder)
    elif request.phase == "ended":
        yield from settle(session, request)
    elif request.reply == "calls":
        for call in list(agent.calls.values()):
            if call.name not in agent.profile.prompt.tools:
                yield from answer_call(session, agent, call, words.unknown_tool(call.name, agent))
    elif request.reply == "pause":
        yield from next_turn(session, agent)
    elif request.reply == "refused":
        category = f" ({turn.detail})" if turn.detail else ""
        why = f"The model refused{category}. Another model may accept the task."
        yield from stop(session, request, "failed", why)
    elif request.reply == "unknown":
        yield from stop(session, request, "failed", f"The model stopped with {turn.stop!r}.")
    elif agent.subagent_of and request.reply == "empty":
        yield from stop(session, request, "failed", "Its reply was empty.")
    elif request.bad_replies >= limits.MAX_BAD_REPLIES:
        fault = words.bad(request.reply)
        why = f"No answer was given: {request.bad_replies} replies in a row were {fault}."
        yield from stop(session, request, "failed", why)
    else:
        yield from next_turn(session, agent, words.BAD_REPLY[request.reply])


def _summarised(session: Session, agent: Agent, turn: e.ModelTurn) -> Events:
    request = agent.queue[0]
    last_try = request.bad_replies >= limits.MAX_BAD_REPLIES
    # Most of a summary serves better than a request that cannot go on.
    if request.reply == "answer" or (last_try and turn.stop == "max_tokens" and request.answer):
        yield compaction.finish(session, agent)
    elif last_try:
        why = "The model gave no summary of the conversation, which is too long. Use `orq clear`."
        yield from stop(session, request, "failed", why)


def _overflowed(session: Session, agent: Agent, detail: str) -> Events:
    if agent.native and (smaller := compaction.shrink(session, agent)):
        yield smaller
    else:
        why = (
            f"The task does not fit the model's window even alone ({detail}). "
            "Shorten the task or AGENTS.md, or use a larger window."
        )
        yield from stop(session, agent.queue[0], "failed", why)


def _stop_spending(session: Session, agent: Agent, why: str) -> Events:
    """Stops the whole tree at once, since others of it may be waiting to start a turn."""
    request = agent.queue[0]
    origin = request.origin
    if request.parent and request.phase == "ended" and not request.round:
        yield from settle(session, request)  # its answer is paid for
    yield from stop(session, origin, "limit", why)


def _seems_truncated(agent: Agent, turn: e.ModelTurn) -> bool:
    """The server's count has stopped growing, far below what was sent."""
    counted, memory = turn.usage.prompt_tokens, agent.memory
    sent = (agent.profile.prompt.size + memory.weight) // BYTES_PER_TOKEN
    return MIN_TRUNCATED_TOKENS <= counted <= memory.counted and sent > 2 * counted
