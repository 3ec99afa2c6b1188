"""What a command may reach: it writes only to its folder and a private /tmp, and sees no secret.

Whatever a policy does not name can be read, and not written.
"""

import os
import pwd
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from events.rule import denies_class
from tools.files.paths import expand_home, within
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.sandbox import git
from tools.sandbox.scan import Found, scan, secrets_under
from tools.tool import Context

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
MAX_FROZEN = 500  # past this, the whole project is frozen


@dataclass
class Reach:
    """What a line's words tell the sandbox."""

    outside: list[str] = field(default_factory=list)  # real paths that it names
    git: bool = True  # it may have reason to write in `.git`


@dataclass(frozen=True)
class Policy:
    """Paths are absolute."""

    network: bool
    writes: bool
    writes_git: bool
    folders: list[str]  # the project, and those that the user lets commands write
    git_data: str | None  # the repository's own files, which may be outside the project
    private: list[str]  # folders that start empty
    still_needed: list[str]  # what stays readable inside the private folders
    hidden: list[str]  # unreadable, and their folders cannot be moved
    secret: list[str]  # unreadable
    guards: git.Guards  # what stays as it is within the writable folders


def denies_changes(context: Context) -> bool:
    return denies_class(context.deny, "change", context.path_tools)


def policy_for(
    context: Context, *, writes: bool, network: bool, reach: Reach | None = None
) -> Policy:
    """Blocking."""
    folder, env = context.folder, context.env
    reach = reach or Reach()
    found = scan(folder, context)
    writes = writes and len(found.frozen) <= MAX_FROZEN
    extra = (os.path.join(folder, expand_home(path, env)) for path in context.writable)
    private = (*PRIVATE_FOLDERS, env.get("XDG_RUNTIME_DIR", ""))
    outside, _ = secrets_under(reach.outside, folder)
    return Policy(
        network=network,
        writes=writes,
        writes_git=writes and reach.git and not context.isolated,
        folders=[*filter(os.path.exists, extra), folder],
        git_data=layout.data_folder(folder),
        private=[os.path.realpath(path) for path in private if os.path.isdir(path)],
        still_needed=[p for p in _still_needed(env, network) if not within(p, context.home)],
        hidden=[*_credentials(env), context.home, *found.hidden],
        secret=[*found.secret, *_secrets_beside(context), *outside, *_host_sockets()],
        guards=_guards(context, found) if writes else git.Guards(),
    )


def _guards(context: Context, found: Found) -> git.Guards:
    """Git's settings, whatever a deny rule covers, and the checkout that a worktree came from."""
    guards = git.guards(context.folder, found.repositories)
    frozen = [*found.frozen, *guards.frozen]
    if context.deny:
        frozen.append(f"{context.folder}/orq.toml")
    if context.isolated and (main := layout.main_checkout(context.folder)):
        frozen.append(main)
    guards.frozen = [os.path.realpath(path) for path in frozen]
    return guards


def _still_needed(env: dict[str, str], network: bool) -> list[str]:
    """The sender's programs and settings that a private folder would take away."""
    programs = env.get("PATH", "").split(os.pathsep)
    venvs = (os.path.dirname(p) for p in programs if os.path.exists(f"{p}/../pyvenv.cfg"))
    settings = (env.get(name, "") for name in layout.USER_VARIABLES)
    system = ["/run/current-system"]
    if network:
        system.append(os.path.realpath("/etc/resolv.conf"))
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


def _secrets_beside(context: Context) -> list[str]:
    """A worktree's commands can see the main checkout, which has secret files of its own."""
    main = layout.main_checkout(context.folder)
    if not main or main == context.folder:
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
