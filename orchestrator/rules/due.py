"""`due`: the effects that an agent's state calls for. After a crash they are simply due again."""

from msgspec import Struct

from projections.state.calls import ready
from projections.state.session import Agent, Request, Tries
from projections.state.tries import next_to_check, with_verdict

MAX_CALLS_AT_ONCE = 32  # each event reconciles them all; a running subagent is not one of them


class Begin(Struct, frozen=True):
    """Look at the project file, and start the request."""

    request: int


class Ask(Struct, frozen=True):
    """Ask the model, or the outside program, for a turn."""

    request: int
    attempt: int


class Inspect(Struct, frozen=True):
    """Find out what a call would do. It changes nothing, so it need not wait for a commit."""

    call: str


class Run(Struct, frozen=True):
    call: str


class Save(Struct, frozen=True):
    """Commit an isolated agent's work to its branch."""


class Expire(Struct, frozen=True):
    request: int
    at: float


class CheckAttempt(Struct, frozen=True):
    """Run the check on the project with an attempt's work merged in, or, for 0, with none."""

    request: int
    attempt: int
    stale: int = 0


class OpenAttempts(Struct, frozen=True):
    request: int


class IntegrateAttempt(Struct, frozen=True):
    request: int
    attempt: int


OfTries = CheckAttempt | OpenAttempts | IntegrateAttempt
Effect = Begin | Ask | Inspect | Run | Save | Expire | OfTries


def due(agent: Agent) -> list[Effect]:
    request = agent.request
    if not request or request.phase == "queued":
        return [Save()] if agent.unsaved else [Begin(request.id)] if request else []
    effects: list[Effect] = _of_tries(request, request.tries) if request.tries else []
    for call in ready(agent):
        if call.stage == "new" and call.by != "own":
            if call.by != "model" or len(effects) < MAX_CALLS_AT_ONCE:
                effects.append(Inspect(call.id))
        elif call.stage == "running" and call.by != "own" and not call.subagent:
            effects.append(Run(call.id))
    if request.stop:
        return effects
    if request.phase == "thinking":
        effects.append(Ask(request.id, request.attempts))
    elif request.phase == "ended" and agent.unsaved and not request.round:
        effects.append(Save())
    if request.terms.timeout and not request.parent:
        effects.append(Expire(request.id, request.started_at + request.terms.timeout))
    return effects


def _of_tries(request: Request, tries: Tries) -> list[Effect]:
    if chosen := with_verdict(tries, "chosen"):  # it may have begun, so it reports for itself
        return [IntegrateAttempt(request.id, chosen.task.id)]
    if request.stop:
        return []
    if not tries.first_check:
        return [CheckAttempt(request.id, 0)]
    if not tries.attempts:
        return [OpenAttempts(request.id)]
    attempt = next_to_check(tries)
    return [CheckAttempt(request.id, attempt.task.id, attempt.stale)] if attempt else []
