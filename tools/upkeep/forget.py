"""`orq forget`: no byte of a session stays in the state folder. No daemon may be running."""

from contextlib import closing
from pathlib import Path

from events.home.files import remove_tree
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from tools.history import link, prune, reach, worktree
from tools.history.store import Store
from tools.upkeep import leftovers, logged

SLACK_SECONDS = 1.0  # a snapshot may begin just after a session's last event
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


def forget(home: Home, sessions: list[str], worktrees: list[str]) -> dict[str, str]:
    """Returns the worktrees that stay, and why."""
    with link.paused(home.folder):
        reasons = {f: leftovers.work_in(f) for f in worktrees if worktree.exists(f)}
        staying = {folder: why for folder, why in reasons.items() if why}
        named = portable.forget(home.log, sessions)
        for session in sessions:
            leftovers.erase(home, session)
        store = Store(home.folder)
        for folder in worktrees:
            if folder not in staying:
                worktree.remove(folder, for_good=True)
            remove_tree(store.about(folder, "scan").parent)
        if worktrees:
            worktree.tidy_repositories(home.folder, expire="now")
        with closing(Reader(home.log)) as reader:
            _prune(store, reader, named)
    return staying


def _prune(store: Store, reader: Reader, named: set[str]) -> None:
    """Keeps each version that the other sessions name, and the snapshots that they took."""
    spans: dict[Path, list[tuple[float, float]]] = {}
    for folder, first, last in reader.query(_WORKED):
        spans.setdefault(store.about(folder, "scan"), []).append((first, last + SLACK_SECONDS))
    prune.drop_snapshots(
        store,
        of_session=set(reader.sessions()).__contains__,
        at_time=lambda place, at: any(first <= at <= last for first, last in spans.get(place, [])),
    )
    # By their bytes, damaged events name versions too. A branch's commit needs no keeping.
    versions = store.sizes(named | worktree.delivered_versions(store.home))
    roots = dict.fromkeys(versions, "")
    roots |= reach.in_changes(logged.changes(reader))
    for place in reach.places(store):
        roots |= reach.in_snapshots(place)
    for left in store.path.glob("tmp/*"):
        if not left.name.startswith("undo-"):
            remove_tree(left)
    if not prune.sweep(store, reach.reached(store, roots), give_back=True):
        raise OSError(
            "The session is out of the log, but the disk has no room to rewrite the file history. "
            "Make room, and run `orq gc`."
        )
