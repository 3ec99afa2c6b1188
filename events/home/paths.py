"""Where orq keeps its state, and which project a folder belongs to."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

MAX_SOCKET_PATH_BYTES = 100
ANOTHER_RUNS = 3  # a daemon's exit status when it finds the lock taken


class Home:
    """The folder `ORQ_HOME`. Only its owner can enter it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = folder or os.environ.get("ORQ_HOME") or _default_folder()
        self.folder = Path(folder).expanduser().resolve()
        self.log = self.folder / "events.db"
        self.indexes = self.folder / "indexes"  # made from the log, whenever they are missing
        self.socket = self.folder / "orq.sock"
        self.lock = self.folder / "daemon.pid"  # flocked for as long as a daemon lives
        self.stopped = self.folder / "stopped"  # there while the user wants no daemon
        self.restored = self.folder / "restored"  # there until a daemon has logged the restore
        self.daemon_log = self.folder / "daemon.log"
        self.settings = self.folder / "orq.toml"
        self.logins = self.folder / "logins"  # MCP servers' tokens

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)

    def of_project(self, project: str) -> Path:
        """What orq keeps about a project, outside its repository."""
        from hashlib import sha256

        digest = sha256(os.fsencode(project)).hexdigest()[:12]
        return self.folder / f"projects/{os.path.basename(project)}-{digest}"

    def socket_address(self) -> AbstractContextManager[str]:
        return short_address(self.socket)


def _default_folder() -> str:
    if sys.platform == "linux" and "XDG_STATE_HOME" not in os.environ:
        return "~/.local/state/orq"  # importing platformdirs is a tenth of a command's start
    from platformdirs import user_state_dir

    return user_state_dir("orq")


@contextmanager
def short_address(socket: Path) -> Iterator[str]:
    """A name for a socket that fits the kernel's limit, however deep its folder is."""
    if len(os.fsencode(socket)) <= MAX_SOCKET_PATH_BYTES:
        yield str(socket)
        return
    folder = os.open(socket.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{socket.name}"
    finally:
        os.close(folder)


def project_of(folder: str | Path) -> str:
    """The git root above `folder`, else that folder. A repository of dotfiles is no project."""
    start = root = os.path.realpath(folder)
    while not os.path.exists(f"{root}/.git"):
        if root == "/":
            return start
        root = os.path.dirname(root)
    home = os.path.realpath(os.path.expanduser("~"))
    return start if os.path.commonpath((home, root)) == root else root
