"""How a `Policy` is enforced on Linux: as the options of bubblewrap.

The host is mounted read-only, and each exception is a mount over it. Deeper mounts come later.
"""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.jobs.job import tmp_of
from tools.sandbox import git
from tools.sandbox.policy import Policy
from tools.tool import Context, OutOfBounds

# Never PATH: it may lead into the project, where a command can leave a program of any name.
SYSTEM_FOLDERS = (
    *("/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/bin"),
    *("/run/current-system/sw/bin", "/home/linuxbrew/.linuxbrew/bin"),
)
STAND_IN = b"# Hidden by orq's sandbox."
MAX_STAND_IN_BYTES = 262_144
MAX_MOUNTS = 1500
PROBE_SECONDS = 10

_ISOLATION = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
    *("--new-session", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_AS_USER = ("--unshare-user-try",)
# In a user namespace root could not write a checkout that another user owns, as is usual in CI.
_AS_ROOT = ("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER")


@dataclass(frozen=True)
class Sandbox:
    options: list[str]  # bubblewrap's
    watched: dict[str, str]  # see tools.jobs.wrapper.set_aside
    git_settings: dict[str, str]


def program(name: str) -> str:
    return shutil.which(name, path=os.pathsep.join(SYSTEM_FOLDERS)) or ""


def problem() -> str:
    """Why there is no OS sandbox and how to get one, or nothing. Blocks until there is one."""
    if why := _probe()[1]:
        _probe.cache_clear()  # the user may mend it, or the machine was only busy
    return why


@cache
def _probe() -> tuple[tuple[str, ...], str]:
    """The options that isolate a command on this machine, or why none do."""
    if sys.platform != "linux":
        return (), "orq's sandbox needs Linux. Run orq in a Linux virtual machine or container."
    if not (bwrap := program("bwrap")):
        return (), "bubblewrap is not installed. Install it, e.g. `sudo apt install bubblewrap`."
    for identity in (_AS_USER,) if os.getuid() else (_AS_ROOT, _AS_USER):
        options = (*_ISOLATION, *identity)
        trial = [bwrap, *options, "--unshare-net", "/bin/sh", "-c", ":"]
        try:
            subprocess.run(trial, capture_output=True, env={}, timeout=PROBE_SECONDS, check=True)
            return options, ""
        except (OSError, subprocess.SubprocessError) as error:
            said = os.fsdecode(getattr(error, "stderr", None) or str(error)).strip()
    return (), (
        f"bubblewrap cannot start ({said}). Allow it user namespaces: on Ubuntu with an "
        "AppArmor profile for bwrap, in a container with a seccomp profile that permits them."
    )


def build(context: Context, policy: Policy, scratch: Path) -> Sandbox:
    """Blocking. `scratch` is a folder of the job's own, for the stand-ins of hidden files."""
    mounts = _Mounts(scratch)
    for path in policy.private:
        mounts.add(path, "--tmpfs")
    mounts.add("/run/orq", "--ro-bind", str(scratch))
    for path in policy.still_needed:
        mounts.add(path, "--ro-bind", path)
    mounts.bind(policy.folders, writable=policy.writes)
    if policy.git_data:
        mounts.bind([policy.git_data], writable=policy.writes_git)
    watched = _protect(mounts, policy) if policy.writes else {}
    for path in (*policy.hidden, *policy.secret):
        mounts.hide(os.path.realpath(path))
    settings = git.settings(context.folder, mounts.hidden, context.env, scratch)
    if policy.git_data:
        _outrank_attributes(mounts, f"{policy.git_data}/info", scratch / "info")

    options = list(_probe()[0])
    if not policy.network:
        options.append("--unshare-net")
    options += mounts.options(context.agent and tmp_of(context.home, context.agent))
    return Sandbox([*options, "--chdir", context.folder], watched, settings)


class _Mounts:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.at: dict[str, tuple[str, ...]] = {}  # the last one asked for at a path wins
        self.hidden: list[str] = []

    def add(self, path: str, *how: str) -> None:
        self.at[path] = how
        if len(self.at) > MAX_MOUNTS:
            raise OutOfBounds(
                f"Over {MAX_MOUNTS} files are secret or denied, too many to hide from a command. "
                "The user can move them out of the project, or deny their folders whole."
            )

    def bind(self, paths: Iterable[str], writable: bool) -> None:
        for path in map(os.path.realpath, paths):
            self.add(path, "--bind" if writable else "--ro-bind", path)

    def over(self, path: str) -> str:
        """The kind of mount that `path` is seen through."""
        while path != "/" and path not in self.at:
            path = os.path.dirname(path)
        return self.at.get(path, ("--ro-bind",))[0]

    def pin(self, folder: str) -> None:
        """A mount point cannot be renamed, so what is guarded below it stays at its path."""
        if folder not in self.at and self.over(folder) == "--bind":
            self.pin(os.path.dirname(folder))
            self.bind([folder], writable=True)

    def hide(self, path: str) -> None:
        if self.over(path) == "--tmpfs" or path in self.hidden:
            return
        try:
            status = os.stat(path)
        except OSError:
            return
        if stat.S_ISDIR(status.st_mode):
            self.add(path, "--tmpfs")
        else:
            # Git takes a file of another size or mode for a changed one.
            size = status.st_size if status.st_size <= MAX_STAND_IN_BYTES else len(STAND_IN)
            stand_in = self.scratch / str(len(self.hidden))
            stand_in.write_bytes(STAND_IN.ljust(size)[:size])
            stand_in.chmod(0o600 | status.st_mode & 0o100)
            self.add(path, "--ro-bind", str(stand_in))
        self.hidden.append(path)

    def options(self, tmp: str) -> list[str]:
        """`tmp` is the folder to show as /tmp, if that is to outlast the command."""
        paths = sorted(self.at, key=lambda path: path.count("/"))
        if tmp and self.at.get("/tmp") == ("--tmpfs",):
            self.at["/tmp"] = ("--bind", tmp)
            for path in (path for path in paths if path.startswith("/tmp/")):
                _remove_links(tmp, path.removeprefix("/tmp/"))
        emptied = (path for path in self.hidden if self.at[path] == ("--tmpfs",))
        return [
            *(word for path in paths for word in (*self.at[path], path)),
            *(word for path in emptied for word in ("--remount-ro", path)),
        ]


def _remove_links(folder: str, path: str) -> None:
    """bwrap makes its mount points, and would follow a link that a command left in their way."""
    for name in path.split("/"):
        if os.path.islink(folder := f"{folder}/{name}"):
            os.unlink(folder)


def _protect(mounts: _Mounts, policy: Policy) -> dict[str, str]:
    """Freezes paths within what is writable. Returns those to watch, which no mount can guard."""
    guards = policy.guards
    frozen = [p for p in sorted(guards.frozen) if mounts.over(p) == "--bind" and os.path.exists(p)]
    mounts.bind(frozen, writable=False)
    guarded = filter(os.path.exists, frozen + policy.hidden)
    parents = (os.path.dirname(os.path.realpath(path)) for path in guarded)
    for folder in (*guards.pinned, *parents):
        mounts.pin(folder)
    return {p: link for p, link in guards.watched.items() if mounts.over(p) == "--bind"}


def _outrank_attributes(mounts: _Mounts, info: str, ours: Path) -> None:
    """Only `info/attributes` beats a `.gitattributes` that has git decrypt or show a secret."""
    if os.path.islink(info) or not os.path.isdir(info) or (how := mounts.over(info)) == "--tmpfs":
        return
    for file in Path(info).iterdir():
        if file.name != "attributes" and file.is_file() and not file.is_symlink():
            (ours / file.name).touch()
            mounts.at.setdefault(str(file), (how, str(file)))
    mounts.add(info, "--ro-bind", str(ours))
