"""Takes out of a folder what a command left there, so that it can serve again. It all blocks."""

import os
from pathlib import Path

from events.home.files import remove_tree

Stamps = dict[str, tuple[int, ...]]


def stamps(folder: str) -> Stamps:
    """Of all that is in it. No link is followed."""
    found: Stamps = {}
    folders = [folder]
    for parent in folders:
        with os.scandir(parent) as entries:
            for entry in entries:
                about = entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    found[entry.path] = about.st_ino, about.st_mode
                else:
                    found[entry.path] = about.st_ino, about.st_size, about.st_ctime_ns
    return found


def clear(folder: str, before: Stamps) -> bool:
    """False if the folder cannot be as it was, because something in it was changed or removed."""
    try:
        now = stamps(folder)
        if not before.items() <= now.items():
            return False
        added = now.keys() - before.keys()
        for path in (Path(path) for path in added if os.path.dirname(path) not in added):
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            else:
                remove_tree(path)
    except OSError:
        return False
    return not any(map(os.path.lexists, added))
