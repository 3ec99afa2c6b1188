"""Lays a writable layer over each of the user's caches, in the launcher's own mount namespace.

Commands then read what the user has downloaded, and what they add never reaches the user's files.
Where the kernel refuses, the mount point stays a plain folder: an empty cache that lasts.
Like the launcher, it uses only the standard library.
"""

import ctypes
import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLONE_NEWNS = 0x20000
MS_REMOUNT, MS_REC, MS_SLAVE = 0x20, 0x4000, 0x80000

_libc = ctypes.CDLL(None)
_layers: dict[str, str] = {}  # a project's folder of layers: the one that this process holds
_mounted: dict[str, bool] = {}  # mount point: whether the kernel agreed


def mount(order: "dict[str, Any]") -> None:
    """`order` has the `agent`, the folder of `layers`, and `caches`: mount point, user's folder."""
    for point, lower in order.get("caches", {}).items():
        if point not in _mounted:
            try:
                _mounted[point] = _lay(point, lower, order["layers"], order["agent"])
            except OSError:
                _mounted[point] = False
        elif _mounted[point]:  # drops what the kernel remembers, so the user's new files show
            _libc.mount(None, os.fsencode(point), None, MS_REMOUNT, None)


def _lay(point: str, lower: str, layers: str, agent: str) -> bool:
    if not any(_mounted.values()) and not _leave_the_hosts_mounts():
        return False
    if layers not in _layers:
        _layers[layers] = _lease(layers, agent)
    own = f"{_layers[layers]}/{os.path.basename(point)}"
    for part in ("upper", "work"):
        os.makedirs(f"{own}/{part}", exist_ok=True)
    # By descriptor, since the options cannot hold a comma or a colon.
    folders = [os.open(path, os.O_RDONLY) for path in (lower, f"{own}/upper", f"{own}/work")]
    names = zip(("lowerdir", "upperdir", "workdir"), folders, strict=True)
    options = ",".join(f"{name}=/proc/self/fd/{folder}" for name, folder in names) + ",userxattr"
    failed = _libc.mount(b"overlay", os.fsencode(point), b"overlay", 0, options.encode())
    for folder in folders:
        os.close(folder)
    return not failed


def _leave_the_hosts_mounts() -> bool:
    return not (
        _libc.unshare(CLONE_NEWNS) or _libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None)
    )


def _lease(layers: str, agent: str) -> str:
    """Two overlays cannot share a layer. Takes the agent's last one, or else the first free."""
    os.makedirs(layers, exist_ok=True)
    count = len(os.listdir(layers))
    number = next((n for n in range(count) if _user_of(f"{layers}/{n}") == agent), 0)
    while True:
        os.makedirs(folder := f"{layers}/{number}", exist_ok=True)
        lock = os.open(f"{folder}/user", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # until this process ends
        except BlockingIOError:
            os.close(lock)
            number += 1
            continue
        os.ftruncate(lock, os.write(lock, agent.encode()))
        return folder


def _user_of(layer: str) -> str | None:
    try:
        with open(f"{layer}/user", "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return None
