"""The TCP ports that are listened on. Only Linux tells."""

from contextlib import suppress
from pathlib import Path

_LISTENING = "0A"


def listening(pid: int | None = None) -> dict[str, int]:
    """Blocking. Each socket's port, by its inode, in the network of that process or of this one."""
    ports = {}
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path(f"/proc/{pid or 'self'}/net/{table}").read_text().splitlines()[1:]:
                _, address, _, state, *_, inode = row.split()[:10]
                if state == _LISTENING:
                    ports[inode] = int(address.rpartition(":")[2], 16)
    return ports
