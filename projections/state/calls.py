"""Calls and their questions. A turn's observations enter M together, in the order asked."""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from events.kinds import CallRelayed, FilesChanged, QuestionAsked, ToolCalled, ToolReturned
from events.values import Change, Facts
from projections.state import hooks, lines
from projections.state.requests import charge
from projections.state.session import Agent, Call, Ran, Request, Session

# The first release's prompts record no subjects, so these are part of the log's format.
UNRECORDED_SUBJECTS = {
    **dict.fromkeys(("leer", "editar", "escribir"), "ruta"),
    **dict.fromkeys(("decir", "mirar", "despedir", "integrar", "conversar"), "agente"),
    "buscar": "patron",
    "ejecutar": "comando",
    "delegar": "encargo",
}


def arguments(call: Call) -> dict[str, Any]:
    return msgspec.json.decode(call.input, type=dict[str, Any])


def is_command(call: Call) -> bool:
    """Its subject is a shell line: the model's, the user's check, or an outside program's."""
    return call.name == "ejecutar"


def subject(call: Call) -> str:
    return subject_of(call.name, call.input, call.subject_argument)


def subject_of(name: str, input: bytes, argument: str | None = None) -> str:
    """What a call is about. `argument` is the tool's entry in `Prompt.subjects`, if it has one.

    Without that argument, it is the text whose name sorts first: the order of keys means nothing.
    """
    given = msgspec.json.decode(input, type=dict[str, Any])
    declared = given.get(argument or UNRECORDED_SUBJECTS.get(name, ""))
    if isinstance(declared, str):
        return declared
    return next((given[key] for key in sorted(given) if isinstance(given[key], str)), "")


def question_text(question: str, options: Iterable[str]) -> str:
    numbered = [f"{number}. {option}" for number, option in enumerate(options, 1)]
    return "\n".join([question, *numbered])


def ready(agent: Agent) -> list[Call]:
    """The open calls that may go on: neighbouring reads at once, anything else alone."""
    if agent.open_hooks:
        return hooks.ready(agent)
    batch: list[Call] = []
    for call in agent.calls.values():
        if call.stage == "done":
            continue
        if call.by == "model" and call.kind != "read":
            return batch or [call]
        batch.append(call)
    return batch


def relayed(agent: Agent, event: CallRelayed) -> None:
    kind = agent.profile.prompt.tools.get(event.name, "read") if event.by == "program" else "run"
    call = Call(event.call, event.name, bytes(event.input), kind, event.by)
    call.subject_argument = agent.profile.prompt.subjects.get(event.name)
    agent.calls[event.call] = call
    agent.open_calls += 1
    if event.by in ("check", "setup"):
        agent.queue[0].phase = "calling"
    elif event.by == "hook":
        hooks.started(agent, call, event.about)


def asked(session: Session, agent: Agent, event: QuestionAsked) -> None:
    call = agent.calls[event.call]
    call.stage, call.plan, call.question = "asking", event.plan, event.question
    session.questions[event.question] = event
    session.asked = event.question


def called(session: Session, agent: Agent, event: ToolCalled) -> None:
    call = agent.calls[event.call]
    call.stage, call.seq = "running", event.seq
    if call.plan.line:
        lines.spend(session, call.plan.line)
    if agent.profile.branch and call.kind != "read":  # its colleagues may share its folder
        agent.unsaved = True


def returned(session: Session, agent: Agent, event: ToolReturned) -> None:
    call, request = agent.calls[event.call], agent.queue[0]
    if call.stage == "running":
        _note_effects(session, agent, call, event)
    session.questions.pop(call.question, None)
    call.stage, call.result = "done", event
    agent.open_calls -= 1
    if request.terms.hooks or event.instructions:
        hooks.returned(agent, call, event)
    if call.by != "model":
        del agent.calls[call.id]
        if call.by == "check":
            request.phase, request.checked = "ended", event.exit == 0 and not event.error
            if not request.checked:
                request.failed_checks += 1
            _count_repeats(request, _checksum(call, str(event.exit)))  # output may hold timings
        elif call.by == "setup":
            request.phase, agent.prepared = "thinking", not request.stop
    if call.by in ("model", "hook") and not agent.open_calls:
        results, checksum = [], 0
        for done in agent.calls.values():
            if done.result:
                results.append(done.result)
                checksum = _checksum(done, done.result.text, checksum)
        if results:
            agent.memory.add_results(results)
            _count_repeats(request, checksum)
        agent.calls, request.phase = {}, "thinking"
        if request.questions:
            request.phase, request.answer = "ended", "\n\n".join(request.questions)


def files_changed(session: Session, agent: Agent, event: FilesChanged) -> None:
    agent.unsaved = bool(agent.profile.branch)
    if event.why == "undo":
        session.undone_at |= {change.path: (event.at, event.seq) for change in event.changes}
    if event.why == "program":
        _changed(session, session.requests[event.request], event.changes, event.seq)


def _changed(
    session: Session,
    request: Request,
    changes: tuple[Change, ...],
    seq: int,
    facts: Facts | None = None,
) -> None:
    agent = session.agents[request.agent]
    folder = agent.profile.folder
    for change in changes:
        if change.kind != "file" or change.background:
            continue
        session.changed_at[folder, change.path] = seq
        if agent.made.get(change.path, [None])[-1] != change.before:
            agent.made[change.path] = [change.before]
        agent.made[change.path].append(change.after)
        if not change.observed:
            session.writers[change.after] = request.agent
        # A command in a shared folder also sees what the others' file tools write meanwhile.
        if session.writers.get(change.after, request.agent) == request.agent or not change.after:
            request.files[change.path] = None
            request.net[change.path] = net_change(request, change)
            _count_lines(request, change.path, _lines(change.path, facts, alone=len(changes) == 1))
            if facts and change.path in facts.net_counts:
                request.line_counts[change.path] = facts.net_counts[change.path]


def net_change(request: Request, change: Change) -> Change | None:
    """That change and the request's earlier ones to the file, if no other came between."""
    if change.path not in request.net:
        return change
    earlier = request.net[change.path]
    if not earlier or earlier.after != change.before:
        return None
    secret = earlier.secret or change.secret
    return replace(earlier, after=change.after, mode_after=change.mode_after, secret=secret)


def _lines(path: str, facts: Facts | None, *, alone: bool) -> tuple[int, int] | None:
    if facts and alone and facts.added is not None and facts.removed is not None:
        return facts.added, facts.removed
    return facts.line_counts.get(path) if facts else None


def _count_lines(request: Request, path: str, lines: tuple[int, int] | None) -> None:
    """Sums a file's edits. One change that was not counted leaves the sum unknown."""
    before = request.line_counts.get(path, (0, 0))
    if before and lines:
        request.line_counts[path] = (before[0] + lines[0], before[1] + lines[1])
    else:
        request.line_counts[path] = None


def _note_effects(session: Session, agent: Agent, call: Call, event: ToolReturned) -> None:
    request = agent.queue[0]
    agent.seen.update(event.seen)
    if event.changes:
        _changed(session, request, event.changes, event.seq, event.facts)
    if is_command(call):
        request.commands.append(Ran(subject(call), event.exit, event.facts or Facts(), event.seq))
    if call.by == "check":
        request.last_check = request.commands[-1]
    if call.plan.question and request.parent and not event.error:
        request.questions += (question_text(call.plan.question, call.plan.options),)
    if event.usage:
        charge(agent, event.usage)
    if call.plan.line and not event.error:
        lines.spend(session, call.plan.line)


def _checksum(call: Call, result: str, before: int = 0) -> int:
    given = msgspec.json.encode(msgspec.json.decode(call.input), order="sorted")
    return crc32((call.name + result).encode(), crc32(given, before))


def _count_repeats(request: Request, checksum: int) -> None:
    request.repeats = request.repeats + 1 if checksum == request.last_calls else 1
    request.last_calls = checksum
