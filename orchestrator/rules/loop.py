"""A request's way from turn to turn, and to its one result. The same for every kind of agent.

Each rule is a generator: an event that it yields is folded before it goes on.
"""

from collections.abc import Iterator

from msgspec import Raw
from msgspec.structs import replace

from events import kinds as e
from events.codec import encode
from events.values import Status
from orchestrator.rules import compaction, hooks, limits, receipts, reminders, tries, words
from projections.state.session import Agent, Call, Request, Session, Tries
from projections.state.tries import with_verdict

Events = Iterator[e.Event]
MAX_WAKE_CHARS = 100_000
OWN_COMMAND_SECONDS = 3600


def setup_input(command: str) -> bytes:
    return encode({"comando": command, "segundos": OWN_COMMAND_SECONDS, "red": True})


def begin(session: Session, agent: Agent) -> Events:
    if agent.queue[0].tries:
        return
    setup = agent.queue[0].terms.setup
    if setup and agent.profile.branch and not agent.prepared:
        input = setup_input(setup)
        yield e.CallRelayed(
            f"setup-{agent.queue[0].id}", "ejecutar", Raw(input), "setup", agent=agent.name
        )
    else:
        request = agent.queue[0]
        planning = request.terms.plan and not request.compacts
        yield from next_turn(session, agent, words.PLANNING if planning else "")


def next_turn(session: Session, agent: Agent, say: str = "") -> Events:
    """All that comes before money is spent. M then stands still until the model has answered."""
    request = agent.queue[0]
    if why := limits.shared_limit(request.origin):
        yield from stop(session, request.origin, "limit", why)
        return
    if why := limits.own_limit(agent):
        yield from stop(session, request, "limit", why)
        return
    if agent.subagent_of and request.turns == limits.max_turns(agent) - 1:
        say = words.LAST_TURN
    if say or agent.notes:
        yield e.AgentTold(say, agent=agent.name)
    if request.compacts:
        started = compaction.start(session, agent)
        yield replace(started, ask=f"{started.ask} The user says: {request.text}")
    elif agent.native and compaction.is_full(session, agent):
        yield compaction.start(session, agent)


def after_summary(session: Session, request: Request) -> Events:
    """A request that only compacts is done once its summary stands."""
    if request.compacts and not (request.compaction or request.stop):
        yield from _finish(session, request, "done", words.COMPACTED)


def after_call(session: Session, agent: Agent, call: Call, result: e.ToolReturned) -> Events:
    request = agent.queue[0]
    if request.terms.hooks and not request.stop:
        yield from hooks.after(agent, call, result)
        yield from hooks.before(agent)
    if request.stop:
        yield from settle(session, request)
    elif result.hook and result.hook.decision == "stop":
        why = f"A hook stopped the request. {result.hook.reason}".strip()
        yield from stop(session, request, "failed", why)
    elif result.usage and (why := limits.shared_limit(request.origin)):  # a line's peer spent it
        yield from stop(session, request.origin, "limit", why)
    elif call.by in ("model", "hook"):
        if request.phase == "ended":  # with a question for its parent
            yield from settle(session, request)
        elif not agent.open_calls:
            repeating = request.repeats == limits.REPEATS_TO_WARN
            edit_failed = call.name == "editar" and result.error
            reminder = reminders.after_results(agent, edit_failed=edit_failed)
            yield from next_turn(session, agent, words.REPEATING if repeating else reminder)
    elif call.by == "setup":
        failure = words.setup_failed(request.terms.setup, result.text)
        yield from next_turn(session, agent, failure if result.error else "")
    elif call.by == "check":
        if request.checked:
            yield from settle(session, request)
        elif not call.seq:
            yield from stop(session, request, "failed", f"The check did not run. {result.text}")
        elif request.failed_checks >= limits.MAX_FAILED_CHECKS and not agent.steered:
            why = words.gave_up(request.answer, request.check, result.text)
            yield from stop(session, request, "failed", why)
        else:
            yield from next_turn(session, agent, words.check_failed(agent, result.text))


def answer_call(
    session: Session, agent: Agent, call: Call, text: str, error: bool = True
) -> Events:
    yield (result := e.ToolReturned(call.id, text, error, agent=agent.name))
    yield from after_call(session, agent, call, result)


def settle(session: Session, request: Request) -> Events:
    """Does whatever a request that is not in a turn can now do: wake, check, or end."""
    agent = session.agents[request.agent]
    if request.result or (request is agent.request and agent.open_calls):
        return
    if request.tries:
        yield from _settle_tries(session, request, request.tries)
    elif request.stop:
        if not request.outstanding:
            yield from _finish(session, request, request.stop.status, request.stop.why)
    elif request.phase != "ended" or (agent.unsaved and not request.round):
        return
    elif request.round and not request.outstanding:
        text = receipts.wake(session, request.round, _room(session, request))
        yield e.ParentWoken(tuple(task.id for task in request.round), text, agent=agent.name)
        yield from next_turn(session, agent)
    elif agent.steered:
        yield from next_turn(session, agent)
    elif request.outstanding:
        return
    elif request.check and not (request.checked or request.questions or request.terms.plan):
        input = encode({"comando": request.check, "segundos": OWN_COMMAND_SECONDS})
        call = f"check-{request.id}-{request.turns}"
        yield e.CallRelayed(call, "ejecutar", Raw(input), "check", agent=agent.name)
    else:
        yield from _finish(session, request, "done", request.answer)


def _settle_tries(session: Session, request: Request, state: Tries) -> Events:
    """Once an attempt is in the project's files the request is done, even if it was stopped."""
    winner = with_verdict(state, "integrated")
    if request.outstanding or with_verdict(state, "chosen"):
        return
    if winner:
        text = tries.victory(request, winner)
        yield e.NoteAdded(f"[orq] Others made attempts at that task. {text}", agent=request.agent)
        yield from _finish(session, request, "done", text)
    elif request.stop:
        yield from _finish(session, request, request.stop.status, request.stop.why)
    elif tries.all_lost(state):
        yield from stop(session, request, "failed", tries.defeat(state))


def attempt_checked(session: Session, request: Request, event: e.AttemptChecked) -> Events:
    assert request.tries is not None
    if event.attempt:
        verdict, why = tries.verdict(request.check, request.tries.attempts[event.attempt], event)
        if verdict == "chosen" and request.terms.plan:
            verdict, why = "held", "you changed to plan mode, which changes no file"
        yield e.AttemptJudged(request.id, event.attempt, verdict, why, agent=request.agent)
        yield from settle(session, request)
    elif refusal := tries.refusal(request.check, event):
        yield from stop(session, request, "failed", refusal)


def attempt_integrated(session: Session, request: Request, event: e.AttemptIntegrated) -> Events:
    if event.problem:  # some of its files may have landed, so no other may follow
        yield from stop(session, request, "failed", tries.broken_off(session, event))
    elif not event.stale:
        for task in request.round:
            yield from stop(session, task, "cancelled", tries.LOST)
    yield from settle(session, request)


def stop(session: Session, request: Request, status: Status, why: str) -> Events:
    if not (request.result or request.stop):
        yield e.RequestStopped(request.id, status, why, agent=request.agent)
        yield from wind_down(session, request, why)


def wind_down(session: Session, request: Request, why: str) -> Events:
    """Ends all that a stopped request brought. A running change or command reports for itself."""
    agent = session.agents[request.agent]
    ended = f"Cancelled: the request of {agent.name} that started it has ended."
    calls = list(agent.calls.values()) if request is agent.request else []
    for call in calls:
        if call.stage == "done":
            continue
        if call.subagent:
            yield from stop(session, session.agents[call.subagent].queue[0], "cancelled", ended)
        elif call.stage == "asking" or (call.stage == "new" and call.by != "own"):
            yield from answer_call(session, agent, call, words.NOT_RUN.format(why=why))
        elif call.kind == "read" or call.by == "own":
            yield from answer_call(session, agent, call, words.INTERRUPTED.format(why=why))
    for task in request.round:
        yield from stop(session, task, "cancelled", ended)
    yield from settle(session, request)


def _finish(session: Session, request: Request, status: Status, text: str) -> Events:
    agent = session.agents[request.agent]
    done = status == "done"
    if not (done or request.phase == "queued" or agent.subagent_of or request.compacts):
        # Its text stays in M, where it must not read as an order that still stands.
        unread = receipts.results(session, request.round, _room(session, request))
        yield e.NoteAdded(words.unfinished(status, text, unread), agent=agent.name)
    named = request.unread if done else ()
    asks = done and bool(request.questions)
    yield e.ResultReturned(
        request.id, status, text, request.spent, named, question=asks, agent=agent.name
    )
    if agent.subagent_of and agent.parent:
        call = agent.parent.calls[agent.subagent_of]
        observation = text if done else f"Error (function): the subagent gave no answer. {text}"
        yield from answer_call(session, agent.parent, call, observation, error=not done)
    elif request.parent:
        yield from settle(session, request.parent)


def _room(session: Session, request: Request) -> int:
    """Characters for colleagues' words: about a quarter of the window."""
    return min(MAX_WAKE_CHARS, session.window(request))
