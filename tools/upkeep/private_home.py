"""What a forgotten session may have written in a private home that a command is still using."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from events.home.files import remove_tree
from events.home.listing import matching
from tools.files.birth import born_ns
from tools.files.status import status
from tools.sandbox.home import digest


def clear(private: Path, first_ns: int, last_ns: int) -> None:
    """Removes what was there by the session's end, and has changed since its start.

    Nothing says who wrote a file. So what others wrote meanwhile goes too, as a cache may.
    """
    mounts = _mount_points(private.name)
    for top in (*private.glob("home"), *private.glob("caches/*")):
        # By descriptor, so that no link that the command makes meanwhile leads out of it.
        for parent, folders, files, descriptor in os.fwalk(top, topdown=False):
            for path in (Path(parent, name) for name in (*files, *folders)):
                found, name = status(path), str(path.relative_to(top))
                if not found or found.st_ctime_ns < first_ns or (born_ns(str(path)) or 0) > last_ns:
                    continue
                if top.suffix == ".work" or any(point.endswith(f"/{name}") for point in mounts):
                    continue  # the running command would lose what is mounted there
                copied = status(private / "copied" / digest(name))
                if copied and found.st_ctime_ns <= copied.st_ctime_ns:
                    continue  # the user's own settings
                with suppress(OSError):
                    remove = os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink
                    remove(path.name, dir_fd=descriptor)
    remove_tree(private / "copied")  # so that the next command gets those settings again


def _mount_points(home: str) -> set[str]:
    """Of the processes that see this private home."""
    points: set[str] = set()
    for listing in matching(Path("/proc"), "[0-9]*/mountinfo"):
        with suppress(OSError):
            if home.encode() in (lines := listing.read_bytes()):
                escaped = (line.split()[4] for line in lines.splitlines())
                points |= {os.fsdecode(re.sub(rb"\\(\d{3})", _byte, point)) for point in escaped}
    return points


def _byte(octal: re.Match[bytes]) -> bytes:
    return bytes([int(octal[1], 8)])
