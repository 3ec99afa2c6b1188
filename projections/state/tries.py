"""`--tries`: the attempts at one task, and how far each has got."""

from events.kinds import AttemptChecked, AttemptIntegrated, AttemptJudged
from events.values import Verdict
from projections.state.session import Attempt, Request, Tries


def evolve(request: Request, event: AttemptChecked | AttemptJudged | AttemptIntegrated) -> None:
    if not request.tries:
        raise ValueError(f"request {request.id} has no attempts")
    if isinstance(event, AttemptChecked):
        _checked(request.tries, event)
    elif isinstance(event, AttemptJudged):
        _judged(request.tries, event)
    else:
        _integrated(request, request.tries, event)


def _checked(tries: Tries, event: AttemptChecked) -> None:
    if event.attempt:
        tries.attempts[event.attempt].files_were = event.files_were
    else:
        tries.first_check = event


def _judged(tries: Tries, event: AttemptJudged) -> None:
    attempt = tries.attempts[event.attempt]
    attempt.verdict, attempt.why = event.verdict, event.why


def _integrated(request: Request, tries: Tries, event: AttemptIntegrated) -> None:
    attempt = tries.attempts[event.attempt]
    if event.stale:
        attempt.verdict = None
        attempt.stale += 1
    elif event.problem:
        attempt.verdict, attempt.why = "failed", event.problem
    else:
        attempt.verdict, attempt.why = "integrated", event.summary
        request.files |= dict.fromkeys(event.paths)


def with_verdict(tries: Tries, verdict: Verdict) -> Attempt | None:
    return next((one for one in tries.attempts.values() if one.verdict == verdict), None)


def next_to_check(tries: Tries) -> Attempt | None:
    """The first to have passed in its own worktree, while none is chosen."""
    if with_verdict(tries, "chosen") or with_verdict(tries, "integrated"):
        return None
    waiting = [
        (result.seq, one)
        for one in tries.attempts.values()
        if (result := one.task.result) and result.status == "done" and not one.verdict
    ]
    return min(waiting, key=lambda pair: pair[0])[1] if waiting else None
