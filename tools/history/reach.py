"""Which of the store's objects something can still use, starting from events and snapshots."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from events.values import Change
from tools.git.run import one_per_line
from tools.history.keeper import journal
from tools.history.store import Store
from tools.history.timeline import timeline_at

Names = dict[str, str]  # each object's id, and a path that it had; empty if none is known


def places(store: Store) -> list[Path]:
    """Where each folder's snapshots are."""
    return list(store.path.glob("folders/*/scan"))


def in_changes(changes: Iterable[Change]) -> Names:
    """A stash's value is its commit and then its message."""
    values = ((value, c.path) for c in changes for value in (c.before, c.after))
    return {value[:40]: path for value, path in values if value and not value.startswith("ref:")}


def unstaged(store: Store, changes: Iterable[Change]) -> Names:
    """What these changes took out of an index. A file that was only staged has no other copy."""
    indexes = [c for c in changes if c.kind == "git" and c.path.endswith("/index") and c.before]
    stored = store.sizes(id for change in indexes for id in (change.before, change.after))
    found: Names = {}
    with store.scratch() as scratch:

        @lru_cache(2)  # one change's `after` is mostly the next one's `before`
        def entries(id: str) -> set[str]:
            if id not in stored:
                return set()
            store.check_out([(id, "index")], scratch)
            git = store.git.having(GIT_INDEX_FILE=scratch / "index")
            return set(git.fields("ls-files", "-z", "--stage", ok=(0, 128)))

        for change in indexes:
            found |= {e[7:47]: e[50:] for e in entries(change.before) - entries(change.after)}
    return found


def in_snapshots(place: Path, *, seq: int = 0, at: float = 0.0) -> Names:
    """What a folder has held from the event `seq`, or the time `at`, until now.

    The first release's snapshots name no event, so the time alone decides for them.
    """
    marks = journal.read(place)
    first = next((n for n, mark in enumerate(marks) if mark.seq >= seq), len(marks))
    found = {e.id: path for path, e in journal.fold(marks[: first + 1]).files.items() if e.id}
    for mark in marks[first:]:
        found |= {e.id: path for path, e in mark.files.items() if e and e.id}
    for taken in timeline_at(place):
        found[taken.extras] = ""
        if taken.at >= at:
            found[taken.tree] = ""
    return found


def reached(store: Store, roots: Names) -> Names:
    """The roots that are stored, with all that they lead to.

    A commit leads no further than to what the user's repositories still have.
    """
    kinds = store.kinds(roots)
    found = {id: roots[id] for id in kinds}
    walk = ("rev-list", "--objects", "--missing=allow-any", "--stdin")
    trees = [id for id, kind in kinds.items() if kind == "tree"]
    lines = store.git.line(*walk, stdin=one_per_line(trees)).split("\n") if trees else []
    if commits := [id for id, kind in kinds.items() if kind in ("commit", "tag")]:
        held = [f"^{id}" for id in store.kinds(_present_refs(store))]
        for commit in commits:  # one at a time, since a history may have lost its older commits
            asked = one_per_line([commit, *held])
            lines += store.git.line(*walk, stdin=asked, ok=(0, 128)).split("\n")
    below = {line[:40]: line[41:] for line in lines if line}
    absent = store.missing(below)
    return {id: name for id, name in (below | found).items() if id not in absent}


def _present_refs(store: Store) -> set[str]:
    states = (journal.fold(journal.read(place)) for place in places(store))
    values = (v for state in states for r in state.repositories.values() for v in r.refs.values())
    return {value[:40] for value in values if not value.startswith("ref:")}
