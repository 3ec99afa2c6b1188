"""A folder's files as they were at an event: the nearest snapshot, corrected by the log."""

from pathlib import Path

from events.kinds import Event, RequestReceived
from events.values import Change
from orchestrator.errors import Refused
from orchestrator.history.past import Past
from projections.changes import Entry
from tools import history
from tools.merge import Conflict
from tools.scan import stand_in
from tools.secrets import is_secret_file
from tools.store import as_path, as_text, listing, status


def tree_at(past: Past, folder: str, event: Event) -> str:
    """A tree of the store. The folder must have just been recorded, in case it never was."""
    taken, tree = _nearest_snapshot(past, folder, event)
    files = {as_text(path): (mode, id) for mode, id, path in listing(past.store.git, tree)}
    touched: dict[str, list[Entry]] = {}
    for entry in past.entries:
        if past.folder_of(entry) == folder and not is_secret_file(entry.change.path):
            touched.setdefault(entry.change.path, []).append(entry)
    for path, logged in touched.items():
        done = [entry for entry in logged if entry.seq <= event.seq]
        later = [entry.change for entry in logged[len(done) :]]
        too_new = taken > event.at or files.get(path, (0, ""))[1] in {c.after for c in later}
        if done and (too_new or done[-1].at >= taken):
            files[path] = done[-1].change.mode_after, done[-1].change.after
        elif later and too_new:
            files[path] = later[0].mode_before, later[0].before
    past.gather(Change(path, after=files[path][1]) for path in touched if path in files)
    _recover(past, folder, files)
    return past.store.tree((mode, id, as_path(path)) for path, (mode, id) in files.items())


def _nearest_snapshot(past: Past, folder: str, event: Event) -> tuple[float, str]:
    """One from before the user's latest request would miss what the user did meanwhile."""
    sent = (e for e in past.events if isinstance(e, RequestReceived) and e.terms)
    since = max((e.at for e in sent if e.seq <= event.seq), default=event.at)
    recent = [taken for taken in history.timeline(past.store, folder) if taken.at >= since]
    if not recent:
        raise Refused(f"The files of {folder} cannot be read, so nothing was forked.")
    at, tree, _ = max((taken for taken in recent if taken.at <= event.at), default=recent[0])
    return at, tree


def _recover(past: Past, folder: str, files: dict[str, tuple[int, str]]) -> None:
    """A file too large to record serves as it is now, if it has not changed since."""
    absent = past.store.missing(id for _, id in files.values())
    paths = {path: Path(folder, as_path(path)) for path, (_, id) in files.items() if id in absent}
    lost = [p for p, full in paths.items() if not (s := status(full)) or stand_in(s) != files[p][1]]
    if lost:
        raise Conflict(lost, "No copy was kept of the needed version of")
    for path, id in zip(paths, past.store.keep_files(list(paths.values())), strict=True):
        files[path] = files[path][0], id
