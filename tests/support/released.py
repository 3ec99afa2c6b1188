"""Unpacks a release's state folder as if that release had made it in the test's own folder.

Only addresses change: paths, the names that are hashes of them, and the model server's. This
knows the release's formats by heart, so that no change to today's code can reach the fixture.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from events.codec import link

MADE_IN = "/tmp/orq-released-state"  # nothing reads or writes there but make_state.py
FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpack(version, root, env):
    """Fills `root` with `state` and the projects. Open requests get `env` as their environment."""
    with tarfile.open(FIXTURES / f"state-{version}.tar.xz") as archive:
        archive.extraction_filter = lambda member, _: member  # it is ours, links and all
        archive.extractall(root)
    state = root / "state"
    _move_log(state / "events.db", root)
    naming_paths = ("state/worktrees/*.json", "state/worktrees/*/.git", "state/requests/*")
    for pattern in (*naming_paths, "**/worktrees/*/gitdir"):
        for file in root.glob(pattern):
            file.write_text(_moved(file.read_text(), root))
    for file in (state / "requests").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()) | {"env": env}))
    for project in root.iterdir():
        for folder in (state / "projects").glob(f"{project.name}-*"):
            folder.rename(folder.with_name(_project_key(project)))
    for folder in (*root.iterdir(), *(state / "worktrees").iterdir()):
        known = state / "history/folders" / _digest(Path(MADE_IN, folder.relative_to(root)))[:16]
        if known.exists():
            known.rename(known.with_name(_digest(folder)[:16]))


def _digest(path):
    return sha256(bytes(path)).hexdigest()


def _project_key(project):
    return f"{project.name}-{_digest(project)[:12]}"


def _moved(text, root):
    for name in ("shop", "notes"):
        text = text.replace(_project_key(Path(MADE_IN, name)), _project_key(root / name))
    return text.replace(MADE_IN, str(root))


def _move_log(log, root):
    """Values that are a path move. Sentences stay as they are, since the model was sent them."""
    old, new = f'"{MADE_IN}', f'"{root}'
    with closing(sqlite3.connect(log)) as db, db:
        [(trigger,)] = db.execute("SELECT sql FROM sqlite_master WHERE name = 'events_no_update'")
        db.execute("DROP TRIGGER events_no_update")
        stored, moved = {}, {}
        rows = db.execute("SELECT seq, session, chain, data FROM events ORDER BY seq").fetchall()
        for seq, session, chain, data in rows:
            stored[session] = link(stored.get(session, b""), data.encode())
            assert stored[session] == chain, "today's chain is not the one that the release stored"
            data = data.replace(old, new)
            moved[session] = link(moved.get(session, b""), data.encode())
            update = "UPDATE events SET data = ?, chain = ? WHERE seq = ?"
            db.execute(update, (data, moved[session], seq))
        db.execute(trigger)
        db.execute("UPDATE agents SET view = CAST(replace(view, ?, ?) AS BLOB)", (old, new))
        for table in ("agents", "keys"):
            db.execute(f"UPDATE {table} SET project = replace(project, ?, ?)", (MADE_IN, str(root)))
