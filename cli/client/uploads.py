"""Reading the files that a user attaches. The daemon decides what each one is."""

import os
import stat

from cli.errors import USAGE, Failure
from projections.wire.api import MAX_UPLOAD_BYTES, Upload


def upload(path: str) -> Upload:
    try:
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
            raise Failure(f"Cannot attach {path}: it is not a file.", USAGE)
        with open(path, "rb") as file:
            data = file.read(MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise Failure(f"Cannot attach {path}: {error.strerror}.", USAGE) from None
    return Upload(os.fsencode(os.path.basename(path)).decode(errors="replace"), data)


def within_limit(uploads: list[Upload]) -> list[Upload]:
    if sum(len(one.data) for one in uploads) > MAX_UPLOAD_BYTES:
        names = ", ".join(one.name for one in uploads)
        raise Failure(f"Cannot attach {names}: over {MAX_UPLOAD_BYTES:,} bytes in all.", USAGE)
    return uploads
