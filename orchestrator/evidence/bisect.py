"""`orq bisect`: runs a check on the files as they were around an agent's steps."""

import math
from collections.abc import Awaitable, Callable, Mapping
from itertools import groupby
from typing import NamedTuple

from events import kinds as e
from orchestrator.errors import BadInput
from orchestrator.evidence.steps import cause_of
from orchestrator.history.files import files_at
from orchestrator.history.scope import Scope
from projections.views.changes import Entry, file_views
from projections.wire.evidence import Bisected, Run, Step, Trial
from tools.git.run import off_loop
from tools.history.names import as_path
from tools.history.store import differences

MAX_FURTHER_GUESSES = 16

Check = Callable[[str], Awaitable[Run]]  # given a tree of the store


class _Point(NamedTuple):
    entry: Entry  # one of its step's
    is_after: bool


class _Trials:
    """Each point's files are put together once, and each set of files is checked once."""

    def __init__(
        self, scope: Scope, env: Mapping[str, str], check: Check, begun: list[Trial]
    ) -> None:
        self.scope, self.env, self.check, self.begun = scope, env, check, begun
        self.points = _points(scope)
        self.trees: dict[int, str] = {}
        self.runs: dict[str, Run] = {}
        self.inexact: set[str] = set()

    async def run(self, number: int) -> Run:
        if number not in self.trees:
            self.trees[number] = await off_loop(self._tree, self.points[number])
        tree = self.trees[number]
        if tree not in self.runs:
            is_after = self.points[number].is_after
            trial = Trial(step=number // 2 + 1, steps=len(self.points) // 2, is_after=is_after)
            self.begun.append(trial)
            self.runs[tree] = await self.check(tree)
            trial.passed = self.runs[tree].passed
        return self.runs[tree]

    def _tree(self, point: _Point) -> str:
        past, entry = self.scope.past, point.entry
        seq = entry.seq if point.is_after else min(entry.began, entry.seq - 1)
        moment = files_at(past, self.scope.folder, _event_by(past.events, seq), self.env)
        self.inexact.update(moment.inexact)
        return past.store.tree((*version, as_path(p)) for p, version in moment.files.items())


async def bisect(
    scope: Scope, env: Mapping[str, str], check: Check, begun: list[Trial]
) -> Bisected:
    """Adds each run of the check to `begun`, as it starts."""
    trials = _Trials(scope, env, check, begun)
    if not trials.points:
        raise BadInput(f"{scope.agent.name} has changed no file, so no step can have broken it.")
    good, failing = None, []
    for number in _guesses(len(trials.points)):
        if (await trials.run(number)).passed:
            good = number
            break
        failing.append(number)
    bad = min((n for n in failing if good is None or n > good), default=len(trials.points) - 1)
    while good is not None and bad - good > 1:
        middle = (good + bad) // 2
        if (await trials.run(middle)).passed:
            good = middle
        else:
            bad = middle
    found = Bisected(
        session=scope.past.session.id,
        agent=scope.agent.name,
        verdict="failing" if good is None else "passing",
        steps=len(trials.points) // 2,
        runs=len(trials.runs),
        check=await trials.run(bad),
        inexact=sorted(trials.inexact),
    )
    if good is not None and good < bad:
        await off_loop(_blame, found, trials, bad)
    return found


def _guesses(points: int) -> list[int]:
    """Where the check may pass: back from the end in growing strides, then all along the way.

    It need not pass at the start, since the agent may have written the test.
    """
    last = points - 1
    strides = [max(last + 2 - 2**power, 0) for power in range(1, points.bit_length() + 2)]
    gap = 2 * math.ceil(points / 2 / MAX_FURTHER_GUESSES)
    return [*dict.fromkeys([*strides, *range(last, 0, -gap)])]


def _points(scope: Scope) -> list[_Point]:
    """Before each step too: the user or another agent may have changed files in between."""
    own = [
        entry
        for entry in scope.past.entries
        if entry.change.kind == "file" and scope.past.folder_of(entry) == scope.folder
        if scope.owner(entry.request)
    ]
    steps = (next(entries) for _, entries in groupby(own, lambda entry: entry.seq))
    return [_Point(entry, is_after) for entry in steps for is_after in (False, True)]


def _blame(found: Bisected, trials: _Trials, bad: int) -> None:
    past, point = trials.scope.past, trials.points[bad]
    entry, cause = point.entry, cause_of(past, point.entry)
    changes = differences(past.store.git, trials.trees[bad - 1], trials.trees[bad])
    found.verdict = "step" if point.is_after else "between"
    found.step = Step(
        agent=entry.agent,
        request=entry.request.id,
        seq=entry.seq,
        tool=cause.call.tool,
        subject=cause.call.subject if cause.call.tool else "",
        reason=cause.reason,
        files=file_views(changes),
    )
    previous = trials.points[bad - 1 if not point.is_after else max(bad - 2, 0)].entry
    if not point.is_after:
        found.fork_at = previous.seq
    else:  # before the turn that asked for it, unless that turn had changed something already
        before_turn = _event_by(past.events, cause.asked_at - 1).seq
        found.fork_at = before_turn if previous is entry else max(before_turn, previous.seq)


def _event_by(events: list[e.Event], seq: int) -> e.Event:
    return next(event for event in reversed(events) if event.seq <= seq)
