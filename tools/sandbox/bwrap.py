"""The OS sandbox: a command writes only to its folder and a private /tmp, and sees no secret.

The host is mounted read-only, and each exception is a mount over it. Deeper mounts come later.
"""

import os
import pwd
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.files.paths import expand_home, within
from tools.files.secrets import is_secret_file
from tools.jobs import job as jobs
from tools.sandbox import git as sandbox_git
from tools.sandbox.scan import Found, scan, secrets_under
from tools.shell.needs import Reach
from tools.tool import Context, OutOfBounds

# Never PATH: it may lead into the project, where a command can leave a program of any name.
SYSTEM_FOLDERS = (
    *("/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/bin"),
    *("/run/current-system/sw/bin", "/home/linuxbrew/.linuxbrew/bin"),
)
PRIVATE_FOLDERS = ("/tmp", "/var/tmp", "/run")
# In the home folder.
CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".password-store"),
    *(".config/gcloud", ".config/gh", ".config/glab-cli", ".config/op", ".config/rclone"),
    *(".config/git/credentials", ".config/containers/auth.json", ".config/anthropic"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".terraform.d/credentials.tfrc.json", ".vault-token", ".cache/huggingface/token"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode", ".local/state/orq"),
    *(".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".bash_history", ".zsh_history", ".local/share/fish", ".Xauthority"),
)
CREDENTIAL_VARIABLES = (
    *("GOOGLE_APPLICATION_CREDENTIALS", "GNUPGHOME"),
    *("ORQ_HOME", "ORQ_WORKERS_TLS_KEY"),
)
STAND_IN = b"# Hidden by orq's sandbox."
MAX_STAND_IN_BYTES = 262_144
MAX_MOUNTS = 1500
MAX_FROZEN = 500  # past this, the whole project is frozen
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


def denies_changes(context: Context) -> bool:
    return "change" in map(str.strip, context.deny)


def build(
    context: Context, writes: bool, network: bool, scratch: Path, reach: Reach | None = None
) -> Sandbox:
    """Blocking. `scratch` is a folder of the job's own, for the stand-ins of hidden files."""
    folder, mounts, reach = context.folder, _Mounts(scratch), reach or Reach()
    found, data = scan(folder, context), sandbox_git.data_folder(folder)
    for private in (*PRIVATE_FOLDERS, context.env.get("XDG_RUNTIME_DIR", "")):
        if os.path.isdir(private):
            mounts.add(os.path.realpath(private), "--tmpfs")
    mounts.add("/run/orq", "--ro-bind", str(scratch))
    for path in _still_needed(context.env, network):
        if not within(path, context.home):
            mounts.add(path, "--ro-bind", path)

    writes = writes and len(found.frozen) <= MAX_FROZEN
    extra = (os.path.join(folder, expand_home(path, context.env)) for path in context.writable)
    mounts.bind([path for path in extra if os.path.exists(path)], writes)
    mounts.bind([folder], writes)
    mounts.bind(filter(None, [data]), writes and reach.git and not context.isolated)
    hidden = [*_credentials(context.env), context.home, *found.hidden]
    secret = found.secret + _secrets_beside(data, context) + secrets_under(reach.outside, folder)[0]
    watched: dict[str, str] = {}
    if writes:
        watched = _protect(mounts, context, found, data, hidden)
    for path in (*hidden, *secret, *_host_sockets()):
        mounts.hide(os.path.realpath(path))
    git = program("git") if data else ""
    settings = sandbox_git.settings(folder, mounts.hidden, context.env, git, scratch)
    if git:
        _outrank_attributes(mounts, f"{data}/info", scratch / "info")

    options = [
        *_probe()[0],
        *["--unshare-net"] * (not network),
        *mounts.options(context.agent and jobs.tmp_of(context.home, context.agent)),
        "--chdir",
        folder,
    ]
    return Sandbox(options, watched, settings)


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


def _protect(
    mounts: _Mounts, context: Context, found: Found, data: str, hidden: list[str]
) -> dict[str, str]:
    """Freezes, within what is writable, git's settings and whatever a deny rule covers."""
    git = sandbox_git.guards(context.folder, found.repositories)
    rules = [f"{context.folder}/orq.toml"] * bool(context.deny)
    frozen = [os.path.realpath(path) for path in (*found.frozen, *git.frozen, *rules)]
    if context.isolated and os.path.basename(data) == ".git":
        frozen.append(os.path.dirname(data))
    frozen = [p for p in sorted(frozen) if mounts.over(p) == "--bind" and os.path.exists(p)]
    mounts.bind(frozen, writable=False)
    parents = (os.path.dirname(os.path.realpath(p)) for p in frozen + hidden if os.path.exists(p))
    for folder in (*git.pinned, *parents):
        mounts.pin(folder)
    return {p: link for p, link in git.watched.items() if mounts.over(p) == "--bind"}


def _outrank_attributes(mounts: _Mounts, info: str, ours: Path) -> None:
    """Only `info/attributes` beats a `.gitattributes` that has git decrypt or show a secret."""
    if os.path.islink(info) or not os.path.isdir(info) or (how := mounts.over(info)) == "--tmpfs":
        return
    for file in Path(info).iterdir():
        if file.name != "attributes" and file.is_file() and not file.is_symlink():
            (ours / file.name).touch()
            mounts.at.setdefault(str(file), (how, str(file)))
    mounts.add(info, "--ro-bind", str(ours))


def _still_needed(env: dict[str, str], network: bool) -> list[str]:
    """The sender's programs and settings that a private folder would take away."""
    programs = env.get("PATH", "").split(os.pathsep)
    venvs = (os.path.dirname(p) for p in programs if os.path.exists(f"{p}/../pyvenv.cfg"))
    settings = (env.get(name, "") for name in ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"))
    system = ["/run/current-system", *[os.path.realpath("/etc/resolv.conf")] * network]
    paths = sorted({os.path.normpath(path) for path in (*programs, *venvs, *settings, *system)})
    inside = tuple(f"{private}/" for private in PRIVATE_FOLDERS)
    paths = [path for path in paths if path.startswith(inside) and os.path.exists(path)]
    # A link in a folder that commands can write could be made to lead anywhere.
    return [p for p in paths if p.startswith("/run/") or os.path.realpath(p) == p]


def _credentials(env: dict[str, str]) -> list[str]:
    homes = {env.get("HOME", ""), os.path.expanduser("~")}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    paths = [f"{home}/{name}" for home in homes if home for name in CREDENTIALS]
    for home in homes:
        with suppress(OSError), os.scandir(home) as entries:
            paths += [e.path for e in entries if is_secret_file(e.name) and e.is_file()]
    if config := env.get("XDG_CONFIG_HOME"):
        paths += [config + name[7:] for name in CREDENTIALS if name.startswith(".config/")]
    paths += [env.get(name, "") for name in CREDENTIAL_VARIABLES]
    return [path for path in paths if os.path.exists(path)]


def _secrets_beside(data: str, context: Context) -> list[str]:
    """A worktree's commands can see the main checkout, which has secret files of its own."""
    main = os.path.dirname(data)
    if os.path.basename(data) != ".git" or main == context.folder:
        return []
    found = scan(main, context)
    return found.secret + found.hidden


def _host_sockets() -> list[str]:
    """A read-only mount does not stop a connection, so every listening socket's file is hidden."""
    try:
        rows = Path("/proc/net/unix").read_bytes().splitlines()
    except OSError:
        return []
    paths = {os.fsdecode(row[row.index(b" /") + 1 :]) for row in rows if b" /" in row}
    return [path for path in paths if os.path.exists(path) and Path(path).is_socket()]
