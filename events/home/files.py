"""The small files that orq keeps beside its log are replaced whole, or not at all."""

import os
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
