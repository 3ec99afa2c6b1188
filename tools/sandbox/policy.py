"""What a command may reach: it writes only to its folder, a private home and a private /tmp.

It reads what `sight` shows, and no secret.
"""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from events.rule import denies_class
from tools.files.birth import born_ns
from tools.files.credentials import CREDENTIALS, named_by
from tools.files.paths import expand_home, within
from tools.files.secrets import is_secret_file
from tools.git import layout
from tools.sandbox import git, known, secret_files, sight
from tools.sandbox.home import PrivateHome
from tools.sandbox.scan import SYSTEM, Found, scan, secrets_under
from tools.sandbox.secret_files import SecretFile
from tools.sandbox.sight import Sight
from tools.tool import Context

MAX_FROZEN = 500  # past this, the whole project is frozen
MAX_SCANNED_APART = 8  # more folders side by side, as skills are, share one scan


@dataclass
class Reach:
    """What a line's words tell the sandbox."""

    outside: list[str] = field(default_factory=list)  # real paths that it names
    git: bool = True  # it may have reason to write in `.git`
    removed: list[str] = field(default_factory=list)  # real paths that it deletes or moves
    one_command: bool = False
    only_diffs: bool = False  # of git's history it shows only HEAD and the index
    hooks: bool = False  # the user lets it change the project's hooks


@dataclass(frozen=True)
class Policy:
    """Paths are absolute."""

    network: bool
    writes: bool
    writes_git: bool
    sight: Sight
    home: PrivateHome
    git_data: str | None  # the repository's own files, which may be outside the project
    hidden: list[str]  # unreadable, and their folders cannot be moved
    sockets: list[str]
    secret: list[SecretFile]  # each is replaced by its stand-in
    diffed: list[str]  # secret by name, yet git may show their changes
    found: Found  # in the project
    guards: git.Guards  # what stays as it is within the writable folders


def denies_changes(context: Context) -> bool:
    return denies_class(context.deny, "change", context.path_tools)


def policy_for(
    context: Context, *, writes: bool, network: bool, reach: Reach | None = None
) -> Policy:
    """Blocking."""
    reach = reach or Reach()
    found, seen, home = scan(context.folder, context), sight.of(context), PrivateHome(context)
    writes = writes and len(found.frozen) <= MAX_FROZEN
    outside, _ = secrets_under([p for p in reach.outside if not seen.hides(p)], context.folder)
    beside = _beside(context)
    named = [*found.secret, *beside.secret, *outside, *_toolchain_settings(seen)]
    named += _in_opened_folders(context, seen)
    files = secret_files.uncommitted(secret_files.among(named, context.folder))
    return Policy(
        network=network,
        writes=writes,
        writes_git=writes and reach.git and not _shares_users_git(context),
        sight=seen,
        home=home,
        git_data=layout.data_folder(context.folder),
        hidden=[*_credentials(seen), context.home, *found.hidden, *beside.hidden],
        sockets=[path for path in _host_sockets() if not seen.hides(os.path.realpath(path))],
        secret=[f for f in files if not seen.hides(f.path) and not home.owns(f.ids)],
        diffed=secret_files.safe_to_diff(found.secret, context.folder) if reach.only_diffs else [],
        found=found,
        guards=_guards(context, found, reach, home) if writes else git.Guards(),
    )


def _shares_users_git(context: Context) -> bool:
    """As a worktree of version 0.1.0 does, where a command could move any branch."""
    return context.isolated and not os.path.isdir(f"{context.folder}/.git")


def _guards(context: Context, found: Found, reach: Reach, home: PrivateHome) -> git.Guards:
    """Git's settings, whatever a deny rule covers, and the checkout that a worktree came from."""
    # A submodule's `.git` is a file that the project's own git follows, so it yields less easily.
    leaving = {r for r in found.repositories if any(within(r, path) for path in reach.removed)}
    leaving = {r for r in leaving if reach.one_command or os.path.isdir(r)}
    staying = [repository for repository in found.repositories if repository not in leaving]
    users = [repository for repository in staying if not home.owns(identity(repository))]
    guards = git.guards(context.folder, users, hooks_may_change=reach.hooks)
    for path in context.protected:
        git.guard(f"{context.folder}/{path}", guards)
    frozen = [*found.frozen, *guards.frozen]
    if context.deny or context.ask:
        frozen.append(f"{context.folder}/orq.toml")
    main = layout.main_checkout(context.folder)
    if context.isolated and main and main != context.folder:
        frozen.append(main)
    guards.frozen = [os.path.realpath(path) for path in frozen]
    return guards


def identity(path: str) -> tuple[object, ...]:
    """With its time of birth, since a new folder often gets the inode of one just removed."""
    try:
        return path, os.lstat(path).st_ino, born_ns(path)
    except OSError:
        return (path,)


def _in_opened_folders(context: Context, seen: Sight) -> list[str]:
    """The secret files of the user's other folders in sight: a script may reach any of them."""
    paths = [*context.writable, *context.readable]
    paths += (
        p for name in known.SOURCE_VARIABLES for p in seen.env.get(name, "").split(os.pathsep)
    )
    folders = {
        os.path.realpath(os.path.join(context.folder, expand_home(p, seen.env))) for p in paths if p
    }
    folders = {f for f in folders if not (within(f, context.folder) or seen.hides(f))}
    siblings = Counter(map(os.path.dirname, folders))
    crowded = {parent for parent, count in siblings.items() if count > MAX_SCANNED_APART}
    folders = crowded | {f for f in folders if os.path.dirname(f) not in crowded}
    ruleless = replace(context, deny=())  # a rule's pattern is about the project
    return [
        path
        for folder in sorted(folders)
        if folder not in ("/", *SYSTEM)
        for path in scan(folder, ruleless).secret
        if not within(path, context.folder)
    ]


def _toolchain_settings(seen: Sight) -> list[str]:
    programs = filter(os.path.isabs, seen.env.get("PATH", "").split(os.pathsep))
    roots = {*seen.shown, *map(os.path.dirname, programs), "/", "/usr/local"}
    paths = [os.path.join(root, name) for root in roots for name in known.WITHIN_A_TOOLCHAIN]
    paths += [seen.env.get(name, "") for name in known.SETTINGS_VARIABLES]
    inside = (path for path in paths if not within(path, seen.writable[-1]))
    return sorted(path for path in inside if os.access(path, os.R_OK) and os.path.isfile(path))


def _credentials(seen: Sight) -> list[str]:
    """Those that a setting, or a project that holds the home folder, would bring into sight."""
    paths = [seen.place(name) for name in CREDENTIALS]
    paths += filter(os.path.isabs, named_by(seen.env))
    if not seen.home and (home := seen.env.get("HOME")):
        with suppress(OSError), os.scandir(home) as entries:
            paths += [e.path for e in entries if is_secret_file(e.name) and e.is_file()]
    return [path for path in paths if not seen.hides(path) and os.path.exists(path)]


def _beside(context: Context) -> Found:
    """A worktree's commands may see the main checkout, which has secret files of its own."""
    main = layout.main_checkout(context.folder)
    return scan(main, context) if main and main != context.folder else Found()


def _host_sockets() -> list[str]:
    """A read-only mount does not stop a connection, so every listening socket's file is hidden."""
    try:
        rows = Path("/proc/net/unix").read_bytes().splitlines()
    except OSError:
        return []
    paths = {os.fsdecode(row[row.index(b" /") + 1 :]) for row in rows if b" /" in row}
    return sorted(path for path in paths if os.path.exists(path) and Path(path).is_socket())
