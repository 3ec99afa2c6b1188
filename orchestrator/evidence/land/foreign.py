"""What an agent's commands only carried along: other branches' commits."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from msgspec.structs import replace

from events.values import Change
from orchestrator.evidence import reflog
from orchestrator.evidence.land.selection import is_secret
from orchestrator.evidence.land.staging import Staging
from orchestrator.history.scope import Scope
from projections.views.changes import Entry
from tools.git.run import GitError
from tools.history.store import differences


def without_switches(staging: Staging, scope: Scope, entries: list[Entry]) -> Iterator[Entry]:
    """After `git switch`, a file's change is measured from the commit that was checked out."""
    for _, group in groupby(entries, lambda entry: entry.seq):
        step = list(group)
        head = next((x for x in step if x.change.path == ".git/HEAD"), None)
        brought = _brought(staging, scope, head) if head else {}
        for entry in step:
            theirs = brought.get(entry.change.path)
            if not theirs:
                yield entry
            elif theirs.after != entry.change.after and not is_secret(theirs.path, [entry]):
                if theirs.after:
                    staging.store.keep([staging.git("cat-file", "blob", theirs.after)])
                change = replace(entry.change, before=theirs.after, mode_before=theirs.mode_after)
                yield replace(entry, change=change)


def _brought(staging: Staging, scope: Scope, head: Entry) -> dict[str, Change]:
    switches = [m for m in reflog.during(scope.past, head) if m.what.startswith("checkout:")]
    if not switches:
        return {}
    first, last = switches[0], switches[-1]
    with suppress(GitError):  # a commit that is gone, or that only a worktree has
        return {change.path: change for change in differences(staging.git, first.old, last.new)}
    return {}
