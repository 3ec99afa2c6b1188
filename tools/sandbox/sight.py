"""Which of the machine's files a command sees: the system, the project, toolchains and caches.

Everything else that belongs to people is hidden, by allow list: the home folder, and every folder
at the top of the disk that is not the system's.
"""

import glob
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from tools.files.paths import expand_home, within
from tools.git import layout
from tools.sandbox import known
from tools.tool import Context

TEMPORARY = ("/tmp", "/var/tmp", "/run")  # a command has its own
SYSTEM = {
    *("bin", "boot", "dev", "etc", "gnu", "lib", "lib32", "lib64", "libx32", "nix", "opt"),
    *("proc", "run", "sbin", "snap", "sys", "tmp", "usr", "var"),
}
PEOPLES = ("/var/home", "/var/www", "/var/mail", "/var/backups", "/var/mnt", "/var/srv")
MIXED = ("/opt", "/usr/src", "/usr/local/src")  # programs, and at times a checkout of the user's
MAX_LINKS = 8  # followed from one program

_GIT_PATHS = ("hooksPath", "excludesFile", "attributesFile", "template", "templateDir")


@dataclass(frozen=True)
class Sight:
    """Paths are absolute."""

    env: Mapping[str, str]
    home: str | None  # the user's, as a real path, if a private one takes its place
    temporary: list[str]  # empty and writable
    emptied: list[str]  # empty and read-only
    writable: list[str]  # the project last
    shown: dict[str, str]  # where: the real file or folder that can be read there

    def place(self, name: str) -> str:
        """Where this user has what is usually at `~/name`."""
        return _place(name, self.env, self.home)

    @cached_property
    def moved(self) -> dict[str, str]:
        """The tools' folders that a variable moves. Where: the usual name."""
        places = {self.place(name): name for name in known.MOVED_BY}
        usual = {f"{self.home}/{name}" for name in known.MOVED_BY}
        return {p: name for p, name in places.items() if p not in usual and self._replaces(p)}

    @cached_property
    def caches(self) -> dict[str, str]:
        """Those that the user has. Where: the usual name."""
        places = {self.place(name): name for name in known.CACHES}
        return {p: name for p, name in places.items() if os.path.isdir(p) and self._replaces(p)}

    def hides(self, path: str) -> bool:
        """Whether a command sees something other than the user's file at this path."""
        return self._kinds.get(self._mount_of(path), False)

    def _replaces(self, path: str) -> bool:
        granted = any(within(os.path.realpath(path), folder) for folder in self.writable)
        holds_home = within(self.home or "/", path)
        return self.home is not None and not granted and not holds_home and path.count("/") > 1

    def _mount_of(self, path: str) -> str:
        while path != "/" and path not in self._kinds:
            path = path.rpartition("/")[0] or "/"
        return path

    @cached_property
    def _kinds(self) -> dict[str, bool]:
        hidden = (*self.temporary, *self.emptied, *filter(None, [self.home]), *self.moved)
        visible = (*self.shown, *self.caches, *self.writable)
        return dict.fromkeys(hidden, True) | dict.fromkeys(visible, False)


def of(context: Context) -> Sight:
    """Blocking."""
    folder, env = context.folder, context.env
    writable = [*_granted(context.writable, context), folder]
    readable = _granted(context.readable, context)
    home = _home(env, writable + readable)
    temporary = (*TEMPORARY, env.get("XDG_RUNTIME_DIR", ""))
    temporary_folders = [os.path.realpath(path) for path in temporary if os.path.isdir(path)]
    emptied = [p for p in _emptied(folder, home) if not any(within(p, f) for f in readable)]
    emptied = [p for p in emptied if not any(within(p, f) for f in writable)]
    hidden = (*temporary_folders, *emptied, *filter(None, [home]))
    needed = [*_toolchains(env, home, writable), *_named_by_git(env), "/run/current-system"]
    needed += filter(None, [_python_of(folder)])
    shown = {}
    for path in needed:
        if not os.path.exists(path) or any(within(path, given) for given in writable):
            continue  # a link that a command can write could be made to lead anywhere
        real = os.path.realpath(path)
        if any(within(place, real) for place in hidden) or within(real, context.home):
            continue
        for place in {real, _seen_at(path, env, home, hidden)}:
            if any(within(place, folder) for folder in hidden):
                shown[place] = real
    # Of the project, orq's worktrees see only git's objects: its code cannot pass for their own.
    beside = layout.lenders(folder) or [layout.main_checkout(folder) or folder]
    shown |= {path: path for path in (*readable, *beside) if os.path.exists(path)}
    shown.pop("/", None)
    outermost = (p for p in sorted(shown) if not any(within(p, f) for f in writable))
    shown = {p: shown[p] for p in outermost if not any(p.startswith(f"{q}/") for q in shown)}
    return Sight(env, home, temporary_folders, emptied, writable, shown)


def _granted(paths: tuple[str, ...], context: Context) -> list[str]:
    full = (os.path.join(context.folder, expand_home(path, context.env)) for path in paths)
    return [os.path.realpath(path) for path in full if os.path.exists(path)]


def _home(env: Mapping[str, str], granted: list[str]) -> str | None:
    given = env.get("HOME") or _accounts_home()
    if not os.path.isabs(given) or not os.path.isdir(given):
        return None
    home = os.path.realpath(given)
    if home[1:] in ("", *SYSTEM) or any(within(home, folder) for folder in granted):
        return None
    return home


def _accounts_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return "/"


def _place(name: str, env: Mapping[str, str], home: str | None) -> str:
    for base, variable in _movers(name):
        if env.get(variable, "").startswith("/"):
            path = os.path.normpath(env[variable].split(os.pathsep)[0]) + name[len(base) :]
            return _in_real_home(path, env, home)
    return f"{home or env.get('HOME', '')}/{name}"


@cache
def _movers(name: str) -> list[tuple[str, str]]:
    """The variables that move it, each with the folder that it names. The winner is first."""
    bases = sorted((base for base in known.MOVED_BY if within(name, base)), reverse=True)
    return [(base, variable) for base in bases for variable in known.MOVED_BY[base]]


def _in_real_home(path: str, env: Mapping[str, str], home: str | None) -> str:
    given = env.get("HOME", "").rstrip("/")
    return home + path[len(given) :] if home and given and within(path, given) else path


def _seen_at(path: str, env: Mapping[str, str], home: str | None, hidden: tuple[str, ...]) -> str:
    """Where a path leads for a command, which can follow only the links that it sees."""
    place = ""
    for name in _in_real_home(os.path.normpath(path), env, home).split("/")[1:]:
        place = f"{place}/{name}"
        if not any(within(place, folder) for folder in hidden) and os.path.islink(place):
            place = os.path.realpath(place)
    return place


def _emptied(project: str, home: str | None) -> list[str]:
    folders = [f"/{name}" for name in os.listdir("/") if name not in SYSTEM]
    folders = [f for f in (*folders, *PEOPLES) if not os.path.islink(f) and _holds_anything(f)]
    for mixed in MIXED:
        folders += map(os.path.dirname, glob.glob(f"{mixed}/*/.git"))
    account = os.path.realpath(_accounts_home())
    if account[1:] not in ("", *SYSTEM) and os.path.isdir(account):
        folders.append(account)
    folders = [f for f in folders if not any(f.startswith(f"{other}/") for other in folders)]
    # Read-only also where all around is writable, so that `git worktree add ../b` fails, and does
    # not make a folder that the user will never find.
    parent = os.path.dirname(project)
    in_home = home is not None and within(parent, home)
    covered = any(within(parent, folder) for folder in (*folders, *TEMPORARY))
    among_settings = parent.removeprefix(f"{home}/").startswith(".")
    of_the_system = parent.count("/") < 2 or parent.startswith("/usr/")
    if not among_settings and (in_home or not (covered or of_the_system)):
        folders.append(parent)
    return sorted(set(folders) - {home, "/opt/homebrew"})


def _holds_anything(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except PermissionError:
        return os.access(folder, os.X_OK)
    except OSError:
        return False


def _toolchains(env: Mapping[str, str], home: str | None, writable: list[str]) -> Iterator[str]:
    yield from (_place(name, env, home) for name in known.TOOLCHAINS)
    for variable in (*known.VARIABLES, *known.SETTINGS_VARIABLES):
        yield from filter(os.path.isabs, env.get(variable, "").split(os.pathsep))
    for folder in dict.fromkeys(filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))):
        if any(within(os.path.normpath(folder), given) for given in writable):
            continue
        with suppress(OSError):
            yield from _reached_from(os.path.normpath(folder), os.stat(folder).st_mtime_ns, home)


@lru_cache(256)
def _reached_from(folder: str, version: int, home: str | None) -> tuple[str, ...]:
    """A folder of programs with what they are part of, and the same for where its links lead."""
    found = [_installation(folder, home) or folder]
    found += (_installation(os.path.dirname(p), home) or p for p in _linked_from(folder, version))
    found += [base for root in found if (base := _base_python(root))]
    return tuple(dict.fromkeys(found))


@lru_cache(256)
def _linked_from(folder: str, _version: int) -> tuple[str, ...]:
    """The programs outside the system's folders that its links lead to."""
    found = []
    with os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
    for link in links:
        for _ in range(MAX_LINKS):
            link = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
            is_system = link.startswith(("/usr/", "/etc/", "/bin/", "/lib/", "/sbin/"))
            if not is_system and os.path.isfile(link):
                found.append(link)
            if not os.path.islink(link):
                break
    return tuple(found)


def _installation(folder: str, home: str | None) -> str | None:
    """The toolchain that a folder of programs belongs to. A checkout of the user's is none."""
    for name in known.TOOLCHAINS:
        before, found, _ = f"{folder}/".partition(f"/{name}/")
        if found and name.startswith("."):
            return f"{before}/{name}"
    if "/node_modules/" in f"{folder}/":
        return f"{folder}/".partition("/node_modules/")[0] + "/node_modules"
    root, name = os.path.split(folder)
    shared = root == home or os.path.basename(root) == ".local" or root.count("/") < 2
    if name not in ("bin", "sbin", "shims", "condabin") or shared:
        return None
    has = (os.path.exists(f"{root}/{part}") for part in known.PARTS_OF_AN_INSTALLATION)
    return root if any(has) and not os.path.lexists(f"{root}/.git") else None


def _python_of(project: str) -> str | None:
    return _base_python(f"{project}/.venv") or _base_python(f"{project}/venv")


def _base_python(venv: str) -> str | None:
    """A command can write this file, so only a Python's own folder is believed."""
    named = re.search(r"(?m)^home *= *(/[^\0\n]*)/bin\s*$", layout.text_of(f"{venv}/pyvenv.cfg"))
    if not named or within(named[1], os.path.dirname(venv)):
        return None
    return named[1] if glob.glob("lib/p[y]*/os.py", root_dir=named[1]) else None


def _named_by_git(env: Mapping[str, str]) -> Iterator[str]:
    """Without its hooks or ignore rules, git would do something else and say nothing."""
    for config in layout.user_configs(env):
        paths = (expand_home(p, env) for p in layout.values_in(layout.text_of(config), *_GIT_PATHS))
        yield from filter(os.path.isabs, paths)
