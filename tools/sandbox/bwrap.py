"""How a `Policy` is enforced on Linux: as the options of bubblewrap.

The host is mounted read-only, and each exception is a mount over it. Deeper mounts come later.
The options name nothing of one job, and are equal just when the same sandbox would do again.
"""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.files.search.ripgrep import find_ripgrep
from tools.jobs.env import sandboxed
from tools.jobs.job import tmp_of
from tools.jobs.openings import open_sockets
from tools.sandbox import git, known
from tools.sandbox.home import clear_way, digest
from tools.sandbox.policy import Policy
from tools.sandbox.secret_files import SecretFile
from tools.tool import Context, OutOfBounds

# Never PATH: it may lead into the project, where a command can leave a program of any name.
SYSTEM_FOLDERS = (
    *("/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/bin"),
    *("/run/current-system/sw/bin", "/home/linuxbrew/.linuxbrew/bin"),
)
STAND_IN = b"# Hidden by orq's sandbox."
MAX_STAND_IN_BYTES = 262_144
MAX_FOLDER_STAND_IN_BYTES = 4_000_000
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
    watched: dict[str, str]  # see tools.jobs.launcher.guard
    env: dict[str, str]
    overlays: dict[str, tuple[str, bool]]  # see tools.jobs.launcher.overlays
    stand_ins: dict[str, str]  # a secret file: the one that is mounted over it


def program(name: str) -> str:
    return shutil.which(name, path=os.pathsep.join(SYSTEM_FOLDERS)) or ""


def problem() -> str:
    """Why there is no OS sandbox and how to get one, or nothing. Blocks until there is one."""
    if why := _probe()[1]:
        _probe.cache_clear()  # the user may fix it, or the machine was only busy
    return why


def has_worked() -> bool:
    """Never blocks. If false, `problem` has the answer."""
    return bool(_probe.cache_info().currsize) and not _probe()[1]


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


def build(
    context: Context, policy: Policy, *, launched: bool = True, true_files: bool = False
) -> Sandbox:
    """Blocking. Unless it is `launched`, nothing will mount the overlays.

    A command that has the `true_files` runs no program that another command could have written.
    """
    seen, home = policy.sight, policy.home
    home.furnish(seen)
    mounts = _Mounts()
    for path in (*seen.temporary, *seen.emptied):
        mounts.add(path, "--tmpfs")
    mounts.read_only += seen.emptied
    if context.agent and "/tmp" in seen.temporary:
        mounts.add_private("/tmp", tmp_of(context.home, context.agent))
    offline = not (policy.network or context.hosts)
    caches = _mount_home(mounts, policy, launched, offline)
    if policy.network and seen.hides(resolver := os.path.realpath("/etc/resolv.conf")):
        mounts.bind(filter(os.path.exists, [resolver]), writable=False)
    for path, real in seen.shown.items():
        mounts.add(path, "--ro-bind", real)
    mounts.bind(seen.writable, writable=policy.writes)
    if policy.git_data:
        mounts.bind([policy.git_data], writable=policy.writes_git)
    watched = _protect(mounts, policy) if policy.writes else {}
    opened = open_sockets(context) if launched else []
    for path in (*policy.hidden, *policy.sockets):
        if (real := os.path.realpath(path)) not in opened:
            mounts.hide(real)
    mounts.bind(opened, writable=False)
    replaced = {file.path: name for file in policy.secret if (name := mounts.replace(file))}
    if policy.git_data:
        for path in mounts.hidden:
            if path.startswith(f"{context.folder}/") and mounts.at.get(path) == ("--tmpfs",):
                mounts.keep_names(path, git.tracked_in(path, context.folder))
    settings, files = git.settings(context.folder, mounts.hidden, policy.diffed, context.env)
    mounts.files |= {name: (data, 0o600) for name, data in files.items()}
    if policy.git_data:
        _outrank_attributes(mounts, f"{policy.git_data}/info")
    env = sandboxed(context, settings)
    if offline:  # npm would retry for 70 seconds before it used its cache
        env.setdefault("npm_config_fetch_retries", "0")
    _add_ripgrep(mounts, env)
    _add_editable_folders(mounts, context, env)
    if true_files:
        _trust_only_the_system(mounts, policy, env)
    own = mounts.write_files(home.agents)

    options = list(_probe()[0])
    if not policy.network:
        options.append("--unshare-net")
    options += [*mounts.options(own), "--chdir", context.folder]
    return Sandbox(options, watched, env, caches, {p: f"{own}/{n}" for p, n in replaced.items()})


def _mount_home(
    mounts: "_Mounts", policy: Policy, launched: bool, offline: bool
) -> dict[str, tuple[str, bool]]:
    """Returns the overlays that it counts on."""
    seen, home = policy.sight, policy.home
    if not seen.home:
        return {}
    mounts.add_private(seen.home, str(home.files))
    given = os.path.normpath(seen.env.get("HOME") or seen.home)
    if given != seen.home and mounts.over(given) == "--tmpfs":
        mounts.add(given, "--symlink", seen.home)
    for place, name in sorted(seen.moved.items()):
        if mounts.is_private(os.path.dirname(place)) or os.path.isdir(place):
            mounts.add_private(place, f"{home.files}/{name}")
    caches = {}
    for place, name in seen.caches.items():
        if launched:
            point = home.cache(place)
            caches[point] = place, offline and name in known.READABLE_CACHES
            mounts.add_private(place, point)
        elif name in known.READABLE_CACHES:
            mounts.add(place, "--ro-bind", place)
    return caches


def _add_ripgrep(mounts: "_Mounts", env: dict[str, str]) -> None:
    if ripgrep := find_ripgrep():
        mounts.files["bin/rg"] = (b"", 0o700)
        mounts.add(f"{git.OWN_FILES}/bin/rg", "--ro-bind", ripgrep)
        env["PATH"] += f"{os.pathsep}{git.OWN_FILES}/bin"


def _trust_only_the_system(mounts: "_Mounts", policy: Policy, env: dict[str, str]) -> None:
    mounts.files["gitconfig"] = (policy.home.own_git_settings(policy.sight), 0o600)
    env["GIT_CONFIG_GLOBAL"] = f"{git.OWN_FILES}/gitconfig"
    env["PATH"] = os.pathsep.join(SYSTEM_FOLDERS)
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        env.pop(name, None)


class _Mounts:
    def __init__(self) -> None:
        # The last one asked for at a path wins. A relative source is one of `files`.
        self.at: dict[str, tuple[str, ...]] = {git.OWN_FILES: ("--ro-bind", ".")}
        self.files: dict[str, tuple[bytes, int]] = {}  # by name, the bytes and the mode
        self.private: dict[str, str] = {}  # by path, the lasting folder of orq's that is there
        self.read_only: list[str] = []
        self.hidden: list[str] = []

    def add(self, path: str, *how: str) -> None:
        self.at[path] = how
        self.private.pop(path, None)
        if len(self.at) > MAX_MOUNTS:
            raise OutOfBounds(
                f"Over {MAX_MOUNTS} files are secret or denied, too many to hide from a command. "
                "The user can move them out of the project, or deny their folders whole."
            )

    def add_private(self, path: str, folder: str) -> None:
        self.add(path, "--bind", folder)
        self.private[path] = folder

    def bind(self, paths: Iterable[str], writable: bool) -> None:
        for path in map(os.path.realpath, paths):
            self.add(path, "--bind" if writable else "--ro-bind", path)

    def point(self, path: str) -> str:
        """Where the mount is that `path` is seen through."""
        while path != "/" and path not in self.at:
            path = os.path.dirname(path)
        return path

    def over(self, path: str) -> str:
        """The kind of that mount. A private folder counts as an empty one."""
        point = self.point(path)
        return "--tmpfs" if point in self.private else self.at.get(point, ("--ro-bind",))[0]

    def is_private(self, path: str) -> bool:
        return self.over(path) == "--tmpfs"

    def pin(self, folder: str) -> None:
        """A mount point cannot be renamed, so what is guarded below it stays at its path."""
        if folder not in self.at and self.over(folder) == "--bind":
            self.pin(os.path.dirname(folder))
            self.bind([folder], writable=True)

    def hide(self, path: str) -> None:
        if self.is_private(path) or path in self.hidden:
            return
        try:
            status = os.stat(path)
        except OSError:
            return
        if stat.S_ISDIR(status.st_mode):
            self.add(path, "--tmpfs")
            self.read_only.append(path)
            self.hidden.append(path)
        else:
            self._cover(path, *_stand_in(status, MAX_STAND_IN_BYTES))

    def keep_names(self, folder: str, tracked: list[str]) -> None:
        """Git would take the files of an empty folder for deleted, and commit that."""
        top, room = f"folder-{self.hidden.index(folder)}", MAX_FOLDER_STAND_IN_BYTES
        entries = {}
        for name in tracked:
            path = f"{folder}/{name}"
            with suppress(OSError):
                status = os.lstat(path)
                if os.path.realpath(parent := os.path.dirname(path)) != parent:
                    continue  # through a link, or a `..` in an index that a command wrote
                if stat.S_ISLNK(status.st_mode):
                    entry = os.fsencode(os.readlink(path)), stat.S_IFLNK
                elif stat.S_ISDIR(status.st_mode):  # a submodule
                    entry = b"", stat.S_IFDIR
                else:
                    entry = _stand_in(status, min(room, MAX_STAND_IN_BYTES))
                entries[f"{top}/{name}"] = entry
                room -= len(entry[0])
        if entries:
            self.files |= entries
            self.at = {p: how for p, how in self.at.items() if not p.startswith(f"{folder}/")}
            self.add(folder, "--ro-bind", top)

    def replace(self, file: SecretFile) -> str | None:
        """The stand-in's name, unless the file is hidden already."""
        if self.is_private(file.path) or file.path in self.hidden:
            return None
        return self._cover(file.path, file.stand_in, file.mode | 0o400)

    def _cover(self, path: str, data: bytes, mode: int) -> str:
        name = str(len(self.hidden))
        self.files[name] = (data, mode)
        self.add(path, "--ro-bind", name)
        self.hidden.append(path)
        return name

    def write_files(self, parent: Path) -> str:
        """Returns their folder. Replacing a file takes its mount away, so that renames it too."""
        versions = [_version(path) for path in sorted(self.at)]
        folder = parent / digest(self.files, versions)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
                (new := Path(scratch, "new")).mkdir()
                for name, (data, mode) in self.files.items():
                    _make(new / name, data, mode)
                with suppress(OSError):  # another command has just made the same
                    new.rename(folder)
        return str(folder)

    def options(self, own: str) -> list[str]:
        options = []
        for path in sorted(self.at, key=lambda path: (path.count("/"), path)):
            how, *source = self.at[path]
            options += [how, *(os.path.normpath(os.path.join(own, s)) for s in source), path]
            # bwrap makes its mount points, and would follow a link that a command left there.
            point = self.point(os.path.dirname(path))
            if point in self.private:
                sources = (Path(own, name) for name in source)
                is_file = any(found.is_file() or found.is_socket() for found in sources)
                clear_way(self.private[point], path[len(point) + 1 :], to_a_file=is_file)
        for path in self.read_only:
            if self.at.get(path) == ("--tmpfs",):
                options += ["--remount-ro", path]
        return options


def _stand_in(status: os.stat_result, max_bytes: int) -> tuple[bytes, int]:
    """Git takes a file of another size or mode for a changed one."""
    size = status.st_size if status.st_size <= max_bytes else len(STAND_IN)
    return STAND_IN.ljust(size)[:size], 0o600 | status.st_mode & 0o100


def _make(path: Path, data: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(data))
    elif stat.S_ISDIR(mode):
        path.mkdir(exist_ok=True)
    else:
        path.write_bytes(data)
        path.chmod(mode)


def _version(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_ctime_ns


def _add_editable_folders(mounts: _Mounts, context: Context, env: dict[str, str]) -> None:
    """Empty, for a worktree: Python 3.15 warns at every start if an install's folder is missing."""
    for own in env.get("PYTHONPATH", "").split(os.pathsep):
        if context.project and own.startswith(f"{context.folder}/"):
            projects = os.path.realpath(context.project + own.removeprefix(context.folder))
            if mounts.is_private(projects) and os.path.isdir(projects):
                mounts.add(projects, "--tmpfs")
                mounts.read_only.append(projects)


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


def _outrank_attributes(mounts: _Mounts, info: str) -> None:
    """Only `info/attributes` beats a `.gitattributes` that has git decrypt or show a secret."""
    if os.path.islink(info) or not os.path.isdir(info) or (how := mounts.over(info)) == "--tmpfs":
        return
    for file in sorted(Path(info).iterdir()):
        if file.name != "attributes" and file.is_file() and not file.is_symlink():
            mounts.files[f"info/{file.name}"] = (b"", 0o600)
            mounts.at.setdefault(str(file), (how, str(file)))
    mounts.add(info, "--ro-bind", "info")
