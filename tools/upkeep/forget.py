"""`orq forget`: no byte of a session stays in the state folder."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from events.home.files import remove_tree
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from events.log.schema import LogError
from tools.history import link, prune, reach, worktree
from tools.history.keeper.wire import InUse
from tools.history.store import Store
from tools.tool import ToolError
from tools.upkeep import leftovers, logged

SLACK_SECONDS = 1.0  # a snapshot may begin just after a session's last event
_SPAN = """
SELECT min(json_extract(data, '$.at')), max(json_extract(data, '$.at'))
FROM events WHERE session = ? AND json_valid(data)
"""
_WORKED = """
WITH valid AS (SELECT session, data FROM events WHERE json_valid(data)),
spans AS (
    SELECT session, min(json_extract(data, '$.at')) AS first,
        max(json_extract(data, '$.at')) AS last
    FROM valid GROUP BY session
)
SELECT DISTINCT coalesce(json_extract(data, '$.profile.folder'), json_extract(data, '$.new'))
    AS folder, first, last
FROM valid JOIN spans USING (session) WHERE folder IS NOT NULL AND first IS NOT NULL
"""


def forget(
    home: Home, sessions: list[str], worktrees: Mapping[str, worktree.Undone]
) -> dict[str, str]:
    """Returns the worktrees that stay, and why. No daemon may be running."""
    store = Store(home.folder)
    with link.paused(home.folder, sessions) as in_use:
        reasons = {
            f: leftovers.work_in(f, worktrees[f]) for f in filter(worktree.exists, worktrees)
        }
        staying = {folder: why for folder, why in reasons.items() if why}
        with closing(Reader(home.log)) as reader:
            spans = {session: _span(reader, session) for session in sessions}
        store.unswept.touch()
        named = portable.forget(home.log, sessions)
        leftovers.erase(home, {id: (at - SLACK_SECONDS, end) for id, (at, end) in spans.items()})
        for folder in worktrees:
            if folder not in staying:
                worktree.remove(folder, for_good=True)
            remove_tree(store.about(folder, "scan").parent)
        if worktrees:
            worktree.tidy_repositories(home.folder, expire="now")
        for left in store.path.glob("tmp/*"):
            if not left.name.startswith("undo-"):
                remove_tree(left)
        with closing(Reader(home.log)) as reader:
            _drop_snapshots(store, reader)
            if not _sweep(store, reader, named, in_use):
                raise ToolError(
                    "The session is out of the log, but some of its file versions are left: the "
                    "disk has no room to rewrite the file history. Once there is room, `orq gc` "
                    "or the next request removes them."
                )
    return staying


def finish(home: Home, reader: Reader) -> None:
    """Removes the versions that a full disk or a crash made `forget` leave. A daemon may run."""
    store = Store(home.folder)
    if store.unswept.exists():
        with link.paused(home.folder) as in_use:
            _drop_snapshots(store, reader)
            _sweep(store, reader, set(), in_use)


def _span(reader: Reader, session: str) -> tuple[float, float]:
    """When it worked. One with a damaged page, which forgetting mends, may have at any time."""
    first = last = None
    with suppress(LogError):
        [(first, last)] = reader.query(_SPAN, (session,))
    return first or 0, last or time.time()


def _drop_snapshots(store: Store, reader: Reader) -> None:
    """Keeps those that the sessions in the log took."""
    spans: dict[Path, list[tuple[float, float]]] = {}
    for folder, first, last in reader.query(_WORKED):
        spans.setdefault(store.about(folder, "scan"), []).append((first, last + SLACK_SECONDS))
    prune.drop_snapshots(
        store,
        of_session=set(reader.sessions()).__contains__,
        at_time=lambda place, at: any(first <= at <= last for first, last in spans.get(place, [])),
    )


def _sweep(store: Store, reader: Reader, named: set[str], in_use: InUse) -> bool:
    """Keeps each version that the log or a snapshot names. False if there was no room."""
    # By their bytes, damaged events name versions too. A branch's commit needs no keeping.
    versions = store.sizes(named | worktree.delivered_versions(store.home))
    roots = dict.fromkeys(versions, "")
    changes = list(logged.changes(reader))
    roots |= reach.in_changes(changes) | reach.unstaged(store, changes)
    for place in reach.places(store):
        roots |= reach.in_snapshots(place)
    swept = prune.sweep(store, reach.reached(store, roots), in_use, give_back=True)
    if swept:
        store.unswept.unlink()
    return swept
