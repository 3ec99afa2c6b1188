"""After `orq forget`: the store keeps only what the sessions that remain can still use.

That is each version that their events name, and the snapshots taken while they worked.
No daemon may be running.
"""

import shutil
from pathlib import Path

from events.home.files import replace_file
from events.log.reader import Reader
from tools.history.store import Store
from tools.history.timeline import timeline_at

SLACK_SECONDS = 1.0  # a snapshot may begin just after a session's last event
_WORKED = """
WITH valid AS (SELECT session, data FROM events WHERE json_valid(data)),
spans AS (
    SELECT session, min(json_extract(data, '$.at')) AS first,
        iif(session IN (SELECT session FROM agents WHERE busy), 9e99,
            max(json_extract(data, '$.at'))) AS last
    FROM valid GROUP BY session
)
SELECT DISTINCT json_extract(data, '$.profile.folder') AS folder, first, last
FROM valid JOIN spans USING (session) WHERE folder IS NOT NULL AND first IS NOT NULL
"""


def prune(home: Path, named: set[str], reader: Reader) -> None:
    store = Store(home)
    spans: dict[Path, list[tuple[float, float]]] = {}
    for folder, first, last in reader.query(_WORKED):
        spans.setdefault(store.about(folder, "scan"), []).append((first, last + SLACK_SECONDS))
    wanted = set(named)
    for place in store.path.glob("folders/*/scan"):
        worked = spans.get(place, [])
        kept = [t for t in timeline_at(place) if any(a <= t.at <= b for a, b in worked)]
        wanted.update(id for taken in kept for id in (taken.tree, taken.extras))
        replace_file(place / "timeline", "\n".join(map(str, kept)).encode())
        for name in ("index", "state"):  # they name versions that are about to go
            (place / name).unlink(missing_ok=True)
    roots = "".join(f"{id}\n" for id in wanted - store.missing(wanted)).encode()
    reached = store.git("rev-list", "--objects", "--missing=allow-any", "--stdin", stdin=roots)
    pack = store.git.line("pack-objects", "-q", store.objects / "pack/pack", stdin=reached)
    for old in store.objects.glob("*/*"):
        if not old.name.startswith(f"pack-{pack}."):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
    for left in (store.path / "tmp").iterdir():
        shutil.rmtree(left, ignore_errors=True)
