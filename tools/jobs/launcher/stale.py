"""Takes out of a layer what rested on what the user has since removed from the cache.

Half an entry is worse than none: npm fails on an index that names content which is gone.
"""

import marshal
import os

from tools.files.birth import born_ns
from tools.jobs.launcher.children import fork

WHOLE = "."
PRUNED = "_lastverified"  # npm writes this file when it has removed single files, deep down

# By name, the inode and when it was made: a folder that is made again often gets the same inode.
Folders = dict[str, tuple[int, int | None]]


def drop(point: str, lower: str) -> bool:
    """Whether the layer lost anything. It must then be mounted anew."""
    record, upper = f"{point}.beneath", f"{point}.upper"
    before, now = _recorded(record), _folders(lower)
    gone = [name for name in before if before[name] != now.get(name)]
    paths = [upper] if WHOLE in gone or PRUNED in gone else [f"{upper}/{name}" for name in gone]
    if stale := list(filter(os.path.lexists, paths)):
        os.mkdir(trash := f"{point}.trash-{os.urandom(6).hex()}")
        for number, path in enumerate(stale):
            os.rename(path, f"{trash}/{number}")
        fork(lambda: _remove(trash), [])  # no command waits for it
    if now != before:
        with open(record, "wb") as file:
            marshal.dump(now, file)
    return bool(stale)


def pruned_ns(lower: str) -> int:
    """0 if it never was."""
    try:
        return os.stat(f"{lower}/{PRUNED}").st_mtime_ns
    except OSError:
        return 0


def _recorded(record: str) -> Folders:
    try:
        with open(record, "rb") as file:
            return dict(marshal.load(file))
    except (OSError, EOFError, ValueError, TypeError):
        return {}


def _folders(lower: str) -> Folders:
    found = {WHOLE: (os.stat(lower).st_ino, born_ns(os.path.realpath(lower)))}
    found[PRUNED] = 0, pruned_ns(lower)
    for entry in os.scandir(lower):
        if entry.is_dir(follow_symlinks=False):
            found[entry.name] = entry.inode(), born_ns(entry.path)
    return found


def _remove(folder: str) -> None:
    import shutil  # slow to import

    shutil.rmtree(folder, ignore_errors=True)
