"""Lays an agent's changes over a commit, by three-way merges of files as git would store them.

What differs between the commit and a file as the agent found it is someone else's, and stays out.
"""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from events.values import Change
from orchestrator.evidence.land.selection import Work, is_secret
from orchestrator.evidence.land.staging import Staging, Stored, folders_of
from orchestrator.history.scope import Scope
from projections.views.changes import net
from projections.wire.evidence import Blocked
from tools.history.merge import Version, texts_to_merge
from tools.history.names import LINK, as_path, as_text, git_mode
from tools.history.store import differences
from tools.history.text_merges import Sides
from tools.history.worktrees import lines, record

MAX_SHOWN_LINES = 40
RESTS = "the change rests on lines that are not committed."


class _Step(NamedTuple):
    request: int
    before: Version
    after: Version


@dataclass
class Replayed:
    by_request: dict[int, dict[str, Version]] = field(default_factory=dict)
    blocked: list[Blocked] = field(default_factory=list)

    def block(self, path: str, why: str, shown: str = "") -> None:
        self.blocked.append(Blocked(as_text(path), why, shown))


def replay(staging: Staging, scope: Scope, work: Work, users_files: dict[str, str]) -> Replayed:
    """`users_files` are the paths of versions that were there first, and that no commit has."""
    done = Replayed()
    changes = {path: _by_request(scope, work, path) for path in work}
    rebased = _rebased(staging, scope)
    stashes = {x.seq for x in scope.past.entries if _is_stash(x.change)}
    secret = {path for path in work if is_secret(path, work[path])}
    for path in secret & staging.committed.keys():  # by now, only those that it removed
        done.by_request.setdefault(scope.request.id, {})[path] = Version()
    changes = {path: found for path, found in changes.items() if found and path not in secret}
    _block_unusable(staging, work, changes, users_files, done)
    befores = _convert(staging, changes, "before")
    # The agent's own attributes decide how its other files are stored.
    rules = {path for path in changes if PurePosixPath(path).name == ".gitattributes"}
    for paths in (rules, changes.keys() - rules):
        filtered = staging.filters_of(paths, staging.project) | staging.filters_of(paths)
        afters = _convert(staging, {path: changes[path] for path in paths}, "after")
        steps_of = {
            path: [_step(staging, path, *pair, befores, afters) for pair in changes[path]]
            for path in paths
        }
        staging.texts.prepare(_first_merges(staging, steps_of))
        for path, steps in sorted(steps_of.items()):
            if filtered.get(path, "lfs") != "lfs":
                _only_remove(path, filtered[path], *changes[path][-1], done)
                continue
            if path in rebased and _runs_from(steps, rebased[path]):
                # The agent has merged this file with the commit itself, conflicts and all.
                steps = [steps[-1]._replace(before=staging.committed.get(path, Version()))]
            is_stashed = any(entry.seq in stashes for entry in work[path])
            last = _replay_file(staging, path, steps, done, may_skip=not is_stashed)
            if path in rules:
                staging.git.stage([(last.mode, last.id, path)])
    _block_displacing(staging, done)
    return done


def _first_merges(staging: Staging, steps_of: dict[str, list[_Step]]) -> Iterator[Sides]:
    """Those of each file's first chain, which rest on no other merge."""
    for path, steps in steps_of.items():
        committed = staging.committed.get(path, Version())
        for step in _chains(steps)[0]:
            if sides := texts_to_merge(committed, steps[0].before, step.after):
                yield sides


def _rebased(staging: Staging, scope: Scope) -> dict[str, Version]:
    """As a worktree began with them, the files whose later commits its agent has taken in."""
    if not (staging.base and record.exists(scope.folder)):
        return {}
    own, git = record.read(scope.folder), staging.users
    tip = record.resolve(git, own.ref)
    if not (own.base and tip) or own.base == staging.base:
        return {}
    for older, newer in ((own.base, staging.base), (staging.base, tip)):
        if git.line("merge-base", older, newer, ok=(0, 1)) != older:
            return {}
    changes = differences(git, own.base, staging.base)
    return {as_path(change.path): Version(change.before, change.mode_before) for change in changes}


def _runs_from(steps: list[_Step], first: Version) -> bool:
    return steps[0].before == first and len(_chains(steps)) == 1


def _only_remove(path: str, filter: str, request: int, last: Change, done: Replayed) -> None:
    if last.after:
        done.block(path, f"git passes it through {filter}, and orq runs no filter.")
    else:
        done.by_request.setdefault(request, {})[path] = Version()


def _is_stash(change: Change) -> bool:
    return change.kind == "git" and "refs/stash" in change.path


def _by_request(scope: Scope, work: Work, path: str) -> list[tuple[int, Change]]:
    groups = groupby(work[path], lambda entry: (scope.owner(entry.request) or entry.request).id)
    return [(request, change) for request, entries in groups for change in net(entries)]


def _block_unusable(
    staging: Staging,
    work: Work,
    changes: dict[str, list[tuple[int, Change]]],
    users_files: dict[str, str],
    done: Replayed,
) -> None:
    """Takes them out of `changes`."""
    ids = (id for found in changes.values() for _, c in found for id in (c.before, c.after))
    absent = staging.store.missing(ids)
    for path, found in list(changes.items()):
        sources = {_source(staging, users_files, entry.change) or path for entry in work[path]}
        if (sources := sources - {path}) and any(change.after for _, change in found):
            done.block(path, f"it was made from {as_text(min(sources))}, which is not committed.")
        elif any({change.before, change.after} & absent for _, change in found):
            done.block(path, "no copy was kept of a version that it needs.")
        else:
            continue
        del changes[path]


def _source(staging: Staging, users_files: dict[str, str], change: Change) -> str | None:
    """The uncommitted file that a change copied. Two committed ones may just be edited alike."""
    source = users_files.get(change.after)
    is_edit = change.before and not change.observed
    return None if is_edit and source in staging.committed else source


def _convert(
    staging: Staging, changes: dict[str, list[tuple[int, Change]]], side: str
) -> dict[Stored, str]:
    """Links are left out, since git stores them as they are."""
    versions = (
        (path, getattr(change, side), getattr(change, f"mode_{side}"))
        for path, found in changes.items()
        for _, change in found
    )
    return staging.convert((p, id) for p, id, mode in versions if id and git_mode(mode) != LINK)


def _step(
    staging: Staging,
    path: str,
    request: int,
    change: Change,
    befores: dict[Stored, str],
    afters: dict[Stored, str],
) -> _Step:
    def version(id: str, mode: int, converted: dict[Stored, str]) -> Version:
        if not id:
            return Version()
        # A file that was committed against today's attributes is not changed for that.
        if id != staging.committed.get(path, Version()).id and git_mode(mode) != LINK:
            id = converted[path, id]
        return Version(id, staging.mode_of(path, mode))

    # What the agent itself wrote earlier must be read as it was then.
    written = afters if (path, change.before) in afters else befores
    before = version(change.before, change.mode_before, written)
    return _Step(request, before, version(change.after, change.mode_after, afters))


def _replay_file(
    staging: Staging, path: str, steps: list[_Step], done: Replayed, *, may_skip: bool
) -> Version:
    """Steps that follow on from each other are measured from where the first began.

    So a step that a later one takes back stops nothing, and `git stash pop` brings in no line.
    """
    current = staging.committed.get(path, Version())
    if may_skip:
        steps = _not_committed(staging, steps, current)
    for chain in _chains(steps):
        start, ours = chain[0].before, current
        for step in chain:
            merged = _merge(staging, start, ours, step.after)
            if merged is not None:
                current = done.by_request.setdefault(step.request, {})[path] = merged
            elif step is chain[-1]:
                done.block(path, *_obstacle(staging, start, ours, step.after))
                return current
    return current


def _not_committed(staging: Staging, steps: list[_Step], committed: Version) -> list[_Step]:
    """Without the first steps, if their work has been committed since."""
    later: list[_Step] = []
    for chain in reversed(_chains(steps)):
        start = chain[0].before
        if start == committed:
            return chain + later
        for number, step in reversed([*enumerate(chain, 1)]):
            is_in = (
                step.after != start and _merge(staging, start, committed, step.after) == committed
            )
            if is_in and (step.after == committed or chain[0] is steps[0]):
                return chain[number:] + later
        later = chain + later
    return steps


def _chains(steps: list[_Step]) -> list[list[_Step]]:
    chains: list[list[_Step]] = []
    for step in steps:
        if not chains or chains[-1][-1].after != step.before:
            chains.append([])
        chains[-1].append(step)
    return chains


def _merge(staging: Staging, base: Version, ours: Version, theirs: Version) -> Version | None:
    """None on a conflict."""
    if theirs in (base, ours):
        return ours
    base_is, ours_is, theirs_is = ((v.id, v.mode == LINK) for v in (base, ours, theirs))
    if not (base.id and ours.id and theirs.id) or LINK in (base.mode, ours.mode, theirs.mode):
        return theirs if ours_is == base_is else None
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    if ours_is == base_is:
        return Version(theirs.id, mode)
    if theirs_is in (base_is, ours_is):
        return Version(ours.id, mode)
    merged = staging.texts.of(Sides(ours.id, base.id, theirs.id))
    return Version(merged, mode) if merged else None


def _obstacle(staging: Staging, base: Version, ours: Version, theirs: Version) -> tuple[str, str]:
    """Why, and the lines that the agent found in place of the committed ones."""
    if not ours.id:
        return "the change rests on a file that is not committed.", ""
    if not base.id:
        return "the agent made it, and the commit has another file there.", ""
    texts = lines.read(staging.git, ours.id, base.id, theirs.id)
    hunks = lines.hunks(staging.store, texts)
    if not hunks:
        return "the change rests on a version that is not committed.", ""
    shown = []
    for hunk in hunks:
        committed, found, _ = (text.decode(errors="replace").splitlines() for text in hunk.texts)
        rows = difflib.unified_diff(committed, found, n=1, lineterm="")
        shown += [f"@@ near line {hunk.line} @@", *(r for r in [*rows][2:] if r[:2] != "@@")]
    if len(shown) > MAX_SHOWN_LINES:
        shown[MAX_SHOWN_LINES:] = [f"[{len(shown) - MAX_SHOWN_LINES} more lines]"]
    return RESTS, "\n".join(shown)


def _block_displacing(staging: Staging, done: Replayed) -> None:
    """A file and a folder cannot have one name, and git would drop the committed one."""
    final = dict(staging.committed)
    for request in sorted(done.by_request):
        final |= done.by_request[request]
    files = {path for path, version in final.items() if version.id}
    new = files - staging.committed.keys()
    folders = {folder for path in files for folder in folders_of(path)} if new else set()
    for path in sorted(new):
        if path in folders or not files.isdisjoint(folders_of(path)):
            done.block(path, "it takes the place of something whose removal is not committed.")
