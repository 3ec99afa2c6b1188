"""Making the store smaller. Whatever deletes versions runs while the keeper is paused."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from events.home.files import replace_file
from events.home.listing import matching, modified_at
from tools.files.status import status
from tools.git.run import drafts_in
from tools.history import link, reach
from tools.history.keeper import journal
from tools.history.keeper.objects import BORROWED, SECRET, packed_ids
from tools.history.keeper.wire import InUse
from tools.history.reach import Names
from tools.history.store import Store
from tools.history.timeline import timeline_at

DRAFT_SECONDS = 60  # a half-written object that has not grown for this long is litter
SCRATCH_SECONDS = 3600
LARGE_BYTES, MAX_REPEATED_BYTES = 1 << 20, 64 << 20
DELTA_WINDOW = 3  # versions of one file are neighbours, so a wider search gains little


def own_objects(store: Store) -> dict[Path, list[str]]:
    """The ids in each file of the store, but for those that it borrowed."""
    loose = (*store.objects.glob("??/*"), *(store.path / SECRET).glob("??/*"))
    found = {path: [path.parent.name + path.name] for path in loose if len(path.name) == 38}
    packs = store.objects.glob("pack/*.idx")
    return found | {path: [id.hex() for id in packed_ids(path)] for path in packs}


def sweep(store: Store, keep: Names, in_use: InUse, *, give_back: bool) -> bool:
    """Leaves only `keep` and `in_use`, with each file's versions stored as differences.

    With `give_back` it lets go of the objects that it borrowed, and copies those that it needs.
    False if the disk had no room to rewrite the packs, so that only single objects went.
    """
    keep = reach.reached(store, in_use.versions) | keep
    files = own_objects(store)
    for path, ids in list(files.items()):
        if ids and not any(id in keep for id in ids):
            _remove(path)
            del files[path]
    ordinary = {path: ids for path, ids in files.items() if path.is_relative_to(store.objects)}
    mixed = {path for path, ids in ordinary.items() if not all(id in keep for id in ids)}
    loose = {path for path in ordinary if path.suffix != ".idx"}
    borrowed = keep.keys() - {id for ids in files.values() for id in ids} if give_back else set()
    for stale in (mixed | loose, mixed):  # packing the loose ones only saves room, and can wait
        moving = borrowed | {id for path in stale for id in ordinary[path] if id in keep}
        if sum(store.disk_sizes(moving).values()) <= shutil.disk_usage(store.path).free // 2:
            break
    else:
        return False
    if moving:
        pack = _pack(store, {id: keep[id] for id in moving})
        for path in stale - {pack}:
            _remove(path)
    if give_back:
        for path in (store.path / BORROWED).glob("*/*"):
            if f"{path.parent.name}/{path.name}" not in in_use.borrowed:
                path.unlink()
    return True


def pack_repeats(store: Store) -> None:
    """Stores the large versions of a file as differences, once they take much room. None is lost.

    Commands wait only while the single copies are removed.
    """
    files = {path.parent.name + path.name: path for path in store.objects.glob("??/*")}
    sizes = {id: found.st_size for id, path in files.items() if (found := status(path))}
    large = {id: size for id, size in sizes.items() if size >= LARGE_BYTES and len(id) == 40}
    if sum(large.values()) < MAX_REPEATED_BYTES:
        return
    names = {id: n for p in reach.places(store) for id, n in reach.in_snapshots(p).items() if n}
    counts = Counter(names.get(id) for id in large)
    repeats = {id: names[id] for id in large if id in names and counts[names[id]] > 1}
    size = sum(large[id] for id in repeats)
    if MAX_REPEATED_BYTES <= size <= store.room():
        _pack(store, repeats)
        with link.paused(store.home):
            for id in repeats:
                files[id].unlink(missing_ok=True)


def litter(store: Store) -> Iterator[Path]:
    """What a crash or a full disk left half written."""
    drafts = (*drafts_in(store.objects), *matching(store.objects, "tmp_*", "pack/.tmp-*"))
    scratch = (path for path in matching(store.path, "tmp/*") if not path.name.startswith("undo-"))
    for path, at in modified_at((*drafts, *scratch)).items():
        if abs(time.time() - at) > (SCRATCH_SECONDS if path.is_dir() else DRAFT_SECONDS):
            yield path


def orphaned_bytes(store: Store) -> int:
    """In borrowed objects that the user's repositories have dropped or packed anew."""
    found = (path.stat() for path in (store.path / BORROWED).glob("*/*"))
    return sum(status.st_size for status in found if status.st_nlink == 1)


def drop_snapshots(
    store: Store, of_session: Callable[[str], bool], at_time: Callable[[Path, float], bool]
) -> None:
    """Keeps the snapshots that these accept. The first release's name only a place and a time."""
    for place in reach.places(store):
        journal.prune(place, lambda mark: of_session(mark.session))
        kept = [taken for taken in timeline_at(place) if at_time(place, taken.at)]
        if kept:
            replace_file(place / "timeline", "\n".join(map(str, kept)).encode())
        for path in place.iterdir():  # the others name versions that are about to go
            if path.name not in ("journal", "lock") and not (kept and path.name == "timeline"):
                path.unlink()


def _pack(store: Store, objects: Names) -> Path:
    lines = "".join(f"{id} {name}".replace("\n", " ") + "\n" for id, name in objects.items())
    options = (f"--window={DELTA_WINDOW}", "--delta-base-offset", "--threads=1")
    base = store.objects / "pack/pack"
    name = store.git.line("pack-objects", "-q", *options, base, stdin=os.fsencode(lines))
    return store.objects / f"pack/pack-{name}.idx"


def _remove(path: Path) -> None:
    path.unlink()
    if path.suffix == ".idx":
        for part in path.parent.glob(f"{path.stem}.*"):
            part.unlink()
