"""`decide`: the one way in. A command is refused, or becomes events.

Most commands are simply the event that their sender wants logged. The rules check it, then add all
that follows from it. So the log holds every input, and `orq replay --verify` can decide again.
"""

from collections.abc import Callable
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from events import kinds as e
from events.values import Plan, Usage
from orchestrator.errors import Refused, busy, damaged
from orchestrator.rules import due, hooks, loop, replies, team, words
from orchestrator.rules.loop import Events
from orchestrator.rules.permitting import access
from projections.state.fold import evolve
from projections.state.session import Agent, Session


class Inspected(Struct, frozen=True):
    """A call passed its schema and the sandbox. Its plan is logged with the decision."""

    agent: str
    call: str
    plan: Plan


Command = e.Event | Inspected


def step(
    session: Session,
    command: Command,
    now: float,
    seq: int,
    *,
    ruleset: str = "",
    cut: Callable[[Agent], Usage | None] = lambda _: None,
) -> Events:
    """Decides, stamps and folds. `seq` is the last one used. A refusal precedes any event.

    `cut` gives the cost so far of the reply that an agent is getting.
    """
    for event in stamped(session, command, now, seq, ruleset=ruleset):
        if isinstance(event, e.RequestStopped):
            agent = session.agents[event.agent]
            if session.requests[event.request] is agent.request:
                event = replace(event, usage=cut(agent))
        evolve(session, event)
        yield event


def stamped(session: Session, command: Command, now: float, seq: int, *, ruleset: str) -> Events:
    """The events as they are logged. The caller folds each one before it asks for the next."""
    if not isinstance(command, Inspected):
        command = replace(command, at=now)
    for count, event in enumerate(decide(session, command), 1):
        if count == 1:
            yield replace(event, seq=seq + count, at=now, outside=True, ruleset=ruleset)
        else:
            yield replace(event, seq=seq + count, at=now, outside=False, ruleset="")


def decide(session: Session, command: Command) -> Events:
    if session.damaged:
        raise damaged(session.id)
    if isinstance(command, e.AgentOpened):
        return iter([command])
    if isinstance(command, e.DelegationSpawned):
        return team.spawn(session, command)
    agent = session.agents[command.agent]
    match command:
        case e.ModelTurn() if _in_turn(agent):
            return chain(
                replies.replied(session, agent, command),
                loop.after_summary(session, agent.queue[0]),
                hooks.before(agent),
            )
        case Inspected() if (call := agent.calls.get(command.call)) and call.stage == "new":
            return access.inspected(session, agent, call, command.plan)
        case e.ToolReturned() if (call := agent.calls.get(command.call)) and not call.result:
            return _then(command, loop.after_call(session, agent, call, command))
        case e.ModelFailed() if _in_turn(agent):
            return replies.failed(session, agent, command)
        case e.RequestReceived():
            return team.receive(session, agent, command)
        case e.RequestStarted() if _may_start(agent, command.request):
            return _then(command, loop.begin(session, agent))
        case e.RequestStopped():
            return loop.stop(
                session, session.requests[command.request], command.status, command.why
            )
        case e.ModeChanged():
            return team.change_mode(session, command)
        case e.QuestionAnswered():
            return access.answered(session, agent, command)
        case e.NoteAdded():
            return team.note(session, agent, command)
        case e.AgentDismissed():
            return team.dismiss(session, agent, command)
        case e.FolderMoved():
            return iter([command])
        case e.AgentRecalled():
            return iter([command] if agent.dismissed else [])
        case e.MemoryCleared() | e.AgentMoved() if agent.queue:
            raise busy(agent.name)
        case e.AttemptChecked() if _awaits(agent, due.CheckAttempt, command):
            return _then(command, loop.attempt_checked(session, agent.queue[0], command))
        case e.AttemptIntegrated() if _awaits(agent, due.IntegrateAttempt, command):
            return _then(command, loop.attempt_integrated(session, agent.queue[0], command))
        case e.WorkSaved() if agent.request:
            return _then(command, loop.settle(session, agent.request))
        case e.CallRelayed() if _in_turn(agent) and command.call not in agent.calls:
            return _relay(session, agent, command)
        case e.WorkerAwaited() if agent.open_calls:
            return iter([command])
        case e.ProgramReported() if _in_turn(agent):
            return iter([command])
        case (
            e.MemoryCleared() | e.AgentMoved() | e.WorkSaved() | e.LineChanged() | e.FilesChanged()
        ):
            return iter([command])
    raise Refused(f"{agent.name} is no longer waiting for that.")


def _then(event: e.Event, consequences: Events) -> Events:
    yield event
    yield from consequences


def _in_turn(agent: Agent) -> bool:
    request = agent.request
    return request is not None and request.phase == "thinking" and not request.stop


def _awaits(
    agent: Agent,
    kind: type[due.CheckAttempt | due.IntegrateAttempt],
    event: e.AttemptChecked | e.AttemptIntegrated,
) -> bool:
    effects = (effect for effect in due.due(agent) if isinstance(effect, kind))
    return any((one.request, one.attempt) == (event.request, event.attempt) for one in effects)


def _may_start(agent: Agent, number: int) -> bool:
    request = agent.request
    return request is not None and request.id == number and request.phase == "queued"


def _relay(session: Session, agent: Agent, event: e.CallRelayed) -> Events:
    if agent.native or event.by not in ("program", "own"):
        raise Refused("Only an outside program's calls are relayed.")
    yield event
    if event.by == "program" and event.name not in agent.profile.prompt.tools:
        call = agent.calls[event.call]
        yield from loop.answer_call(session, agent, call, words.unknown_tool(call.name, agent))
