"""The small files that orq keeps beside its log are replaced whole, or not at all."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp


def replace_file(path: Path, data: bytes, sync: bool = False) -> None:
    """Only its owner can read it. With `sync`, a power cut leaves the old file or the new one."""
    descriptor, draft = mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise


def remove_tree(path: Path) -> None:
    """A file or a folder, if it is there. Go's modules, for one, are in read-only folders."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for parent, names, _ in os.walk(path):
        for folder in (f"{parent}/{name}" for name in names):
            if not os.path.islink(folder):
                with suppress(OSError):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


def use_folder(folder: Path, unused_seconds: int) -> None:
    """Marks it as used now. Making a new one removes those beside it that have long been unused."""
    if not folder.exists():
        for other in folder.parent.glob("*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - unused_seconds:
                    remove_tree(other)
        folder.mkdir(0o700, parents=True, exist_ok=True)
    os.utime(folder)


def bytes_under(path: Path) -> int:
    """What removing it would free, so a file that has another name counts for nothing."""
    files = (f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names)
    total = 0
    for file in files if path.is_dir() else [str(path)]:
        with suppress(OSError):
            status = os.lstat(file)
            if status.st_nlink == 1:
                total += status.st_blocks * 512
    return total
