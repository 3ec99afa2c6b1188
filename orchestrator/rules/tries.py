"""`--tries`: which attempt may be integrated, and what the user is told of them all."""

import re

from events import kinds as e
from events.values import Change, Verdict
from events.words import some
from projections.state.session import Attempt, Request, Session, Tries
from projections.state.tries import next_to_check, with_verdict
from projections.views.display import brief

MAX_STALE = 3  # times that the project may change under one attempt's check
LOST = "Cancelled: another attempt was integrated."

_TEST = re.compile(
    r"(^|/)(tests?|testing|__tests__|specs?|testdata|__snapshots__|__mocks__|e2e)/"
    r"|(^|/)(test[_.-][^/]*|tests\.\w+|[^/]*[_.-](test|spec)s?\.\w+|[^/]*Tests?\.\w+)$"
)
# Test runners load these by themselves, so a new one counts too.
_LOADED = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml"
    r"|package\.json|\.npmrc|\.mocharc[^/]*|\.rspec|Cargo\.toml|\.cargo/config[^/]*|pom\.xml"
    r"|(GNUm|[Mm])akefile|[Jj]ustfile|Rakefile|build\.gradle(\.kts)?|phpunit\.xml[^/]*"
    r"|[^/]*\.mk|Taskfile\.ya?ml|deno\.jsonc?|\.coveragerc|nextest\.toml|build\.rs"
    r"|(jest|vitest|vite|playwright|karma|ava)\.conf[^/]*|[^/]*\.pth|(site|user)customize\.py)$"
)


def refusal(check: str, first: e.AttemptChecked) -> str | None:
    """Why no attempt is to be made, given the check's run before any work."""
    if first.problem:
        return f"The check could not run, so no attempt was made. {first.problem}"
    if first.exit == 0:
        return (
            f"`{check}` passes before any work, so it cannot tell which attempt is right. "
            "No attempt was made. Give a check that fails until the task is done."
        )
    return None


def verdict(check: str, attempt: Attempt, event: e.AttemptChecked) -> tuple[Verdict, str]:
    if event.problem:
        return "failed", event.problem
    if event.exit != 0:
        return "failed", f"merged with the project, it fails the check:\n{event.output}"
    if not event.changes:
        return "failed", "it changes nothing in the project"
    touched = [c.path for c in event.changes if c.path in event.tampered or _bears_on(check, c)]
    if touched:
        return "held", f"it changed existing tests or the check: {some(touched)}"
    if event.guarded:
        return "held", f"it changed files that need your permission: {some(event.guarded)}"
    if attempt.stale >= MAX_STALE:
        return "held", "the project kept changing while it was checked"
    return "chosen", ""


def _bears_on(check: str, change: Change) -> bool:
    if _LOADED.search(change.path) or (change.before and _TEST.search(change.path)):
        return True
    words = programs(check)
    if not change.before:  # a new `pytest.py` would run in place of `python -m pytest`
        return any(change.path in (f"{w}.py", f"{w}/__init__.py", w) for w in words)
    return any(f"/{change.path}".endswith(f"/{word}") for word in words)


def programs(line: str) -> list[str]:
    """Those of a line's words that may name what it runs, and not merely what it looks at."""
    return [word for part in re.split(r"[;&|()\n]+", line) for word in _programs(part)]


def _programs(command: str) -> list[str]:
    runners = r"(.*/)?(python[\d.]*|(ba|z|da)?sh|node|ruby|perl|php|pytest|tsx|run|source|\.|-m)"
    found, runs = [], True
    for word in re.findall(r"""[^\s<>'":]+""", command):
        if runs or word.endswith((".sh", ".bats")):
            found.append(word.removeprefix("./"))
        is_option = word.startswith("-") or "=" in word
        runs = bool(re.fullmatch(runners, word)) or (runs and is_option)
    return found


def all_lost(tries: Tries) -> bool:
    ended = tries.attempts and all(one.task.result for one in tries.attempts.values())
    won = with_verdict(tries, "chosen") or with_verdict(tries, "integrated")
    return bool(ended) and not won and not next_to_check(tries)


def victory(request: Request, winner: Attempt) -> str:
    answer = winner.task.result.text if winner.task.result else ""
    lead = f"{winner.task.agent} passed `{request.check}`, also once merged with the project."
    return f"{answer}\n\n{lead}\n{winner.why}"


def broken_off(session: Session, event: e.AttemptIntegrated) -> str:
    name = session.requests[event.attempt].agent
    return (
        f"{name} passed, but its integration broke off, so some of its files may be in the "
        f"project. `orq integrate {name}` finishes it. {event.problem}"
    )


def defeat(tries: Tries) -> str:
    lines = ["No attempt was integrated, and the project is as it was."]
    for attempt in tries.attempts.values():
        name, result = attempt.task.agent, attempt.task.result
        if attempt.verdict == "held":
            lines.append(
                f"- {name} passed, but {attempt.why}. Read it with `orq diff {name}`, and take it "
                f"with `orq integrate {name}`."
            )
        else:
            lines.append(f"- {name}: {brief(attempt.why or (result.text if result else ''), 300)}")
    return "\n".join(lines)
