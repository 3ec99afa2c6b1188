"""What an agent's commands only carried along: the user's files, and other branches' commits."""

import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from events.codec import blob_id
from events.values import Change
from orchestrator.evidence import reflog
from orchestrator.evidence.land.selection import Work, is_secret
from orchestrator.evidence.land.staging import Staging
from orchestrator.history.scope import Scope
from projections.views.changes import Entry
from tools.files.status import status
from tools.git import layout
from tools.git.run import GitError
from tools.history.names import as_path
from tools.history.store import differences


def users_files(staging: Staging, scope: Scope, work: Work) -> dict[str, str]:
    """The path of each version that was there before the agent's work, and that no commit has."""
    first: dict[str, str] = {}
    for entry in scope.past.entries:
        if entry.change.kind == "file" and scope.past.folder_of(entry) == scope.folder:
            first.setdefault(as_path(entry.change.path), entry.change.before)
    found = {id: path for path, id in first.items() if id and path not in staging.committed}
    found |= {id: path for id, path in _copied(staging, work) if path not in first}
    committed = {blob_id(b""), *(version.id for version in staging.committed.values())}
    return {id: path for id, path in found.items() if id not in committed}


def _copied(staging: Staging, work: Work) -> Iterator[tuple[str, str]]:
    """The project's uncommitted files that are just like a version which the agent wrote later."""
    written = {x.change.after: x.at for entries in work.values() for x in reversed(entries)}
    sizes = set(staging.store.sizes(written).values())
    git = staging.at(staging.project, layout.of(staging.project).index)
    listing = ("ls-files", "-z", "--others", "--exclude-standard")
    paths = git.fields(*listing) + git.fields(*listing, "--ignored", "--directory")
    if head := staging.users.line("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)):
        paths += git.fields("ls-files", "-z", "--modified")
        paths += git.fields("diff-index", "-z", "--cached", "--name-only", head)
    else:
        paths += git.fields("ls-files", "-z")
    for path in paths:
        found = status(file := Path(staging.project, path))
        if found and stat.S_ISREG(found.st_mode) and found.st_size in sizes:
            with suppress(OSError):
                if found.st_mtime < written.get(id := blob_id(file.read_bytes()), 0):
                    yield id, path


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
