"""Where git keeps things: a repository's folders and files, and the user's own settings.

`env` is always the environment of whoever sent the request, never the daemon's. All of it blocks.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tools.git.run import Git, GitError

MAX_POINTER_BYTES = 4096
# They say where the user's settings are, and hold no secret.
USER_VARIABLES = (
    *("HOME", "XDG_CONFIG_HOME"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)
# In a git folder, what decides which programs git runs.
CONTROL_FILES = ("hooks", "config", "config.worktree", "commondir")
SNAPSHOTS = ".snapshots"  # added to a worktree's folder, names orq's repository for it
WORKTREE_BRANCHES = ("refs/heads/orq/", "refs/heads/orq-")

_MAY_NAME_A_FILE = re.compile(r"excludesfile|attributesfile|\[include", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Real paths, which need not exist."""

    own: Path  # this checkout's git folder
    common: Path  # the one that it shares with the repository's other worktrees

    @property
    def exists(self) -> bool:
        return _is_git_folder(self.own)

    @property
    def index(self) -> Path:
        return self.own / "index"

    @property
    def config(self) -> Path:
        return self.common / "config"

    @property
    def exclude(self) -> Path:
        return self.common / "info/exclude"

    @property
    def attributes(self) -> Path:
        return self.common / "info/attributes"


class RuleFiles(NamedTuple):
    """The user's rules for every repository. The files need not exist."""

    ignore: Path
    attributes: Path


def of(folder: str | Path) -> Layout:
    own = _follow(f"{folder}/.git", prefix="gitdir:")
    pointer = own / "commondir"
    # Only a worktree's record may lead elsewhere: a command could plant the file anywhere else.
    if own.parent.name == "worktrees" and os.path.isfile(pointer):
        return Layout(own, _follow(str(pointer)))
    return Layout(own, own)


def data_folder(folder: str) -> str | None:
    """Where the repository of `folder` keeps its objects, which may be outside it."""
    found = of(folder)
    if found.exists and os.path.isdir(found.common / "objects"):
        return str(found.common)
    return None


def main_checkout(folder: str) -> str | None:
    """The checkout that holds the repository. It is `folder`, unless that is a worktree."""
    borrowed = lenders(folder)
    data = os.path.dirname(borrowed[0]) if borrowed else data_folder(folder)
    if data and os.path.basename(data) == ".git":
        return os.path.dirname(data)
    return None


def object_folders(repository: Path) -> list[Path]:
    """Its own, and those that it borrows from."""
    own = repository / "objects"
    lines = text_of(own / "info/alternates").splitlines()
    return [own, *(own / line for line in lines if line[:1] not in ("", "#"))]


def lenders(folder: str) -> list[str]:
    """The user's object folders that one of orq's worktrees reads. No command can change them."""
    if os.path.basename(os.path.dirname(folder)) != "worktrees":
        return []
    return text_of(f"{folder}{SNAPSHOTS}/objects/info/alternates").splitlines()


def hooks_folder(folder: str) -> str | None:
    """The folder of the project that the repository's `core.hooksPath` names."""
    named = values_in(text_of(of(folder).config), "hooksPath")
    if not named:
        return None
    # Husky names `.husky/_`, whose scripts start those of `.husky`.
    hooks = os.path.realpath(os.path.join(folder, named[-1])).removesuffix("/_")
    return hooks if hooks.startswith(folder + "/") else None


def submodule_folders(git_folder: str) -> list[str]:
    found, pending = [], [f"{git_folder}/modules"]
    for folder in pending:
        if os.path.islink(folder) or not os.path.isdir(folder):
            continue
        if _is_git_folder(folder):
            found.append(folder)
            pending.append(f"{folder}/modules")
        else:
            pending += [f"{folder}/{name}" for name in os.listdir(folder)]
    return found


def belongs_to_git(folder: str, path: str) -> bool:
    """Whether a real path, given from `folder`, is one of a repository's own files."""
    if has_dot_git(path):
        return True
    real = f"{folder}/{path}/"
    for part in path.split("/"):
        # A repository's own files can be linked into the project, or kept under another name.
        linked = (os.path.realpath(f"{folder}/.git{end}") for end in ("", "/hooks", "/config"))
        if any(real.startswith(f"{target}/") for target in linked):
            return True
        if part.lower() in ("hooks", "config") and all(
            os.path.exists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs")
        ):
            return True
        folder = f"{folder}/{part}"
    return False


def has_dot_git(path: str) -> bool:
    return ".git" in path.lower().split("/")


def user_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in USER_VARIABLES if name in env}


def as_user(env: Mapping[str, str]) -> dict[str, str | None]:
    """The variables with which `Git` reads the user's settings."""
    return dict.fromkeys(USER_VARIABLES) | user_variables(env)


def user_configs(env: Mapping[str, str]) -> list[Path]:
    """The user's settings files, the one that wins first. They need not exist."""
    if "GIT_CONFIG_GLOBAL" in env:
        return [Path(env["GIT_CONFIG_GLOBAL"])]
    return [Path(env.get("HOME") or os.devnull, ".gitconfig"), _user_folder(env) / "config"]


def configs(folder: str, env: Mapping[str, str]) -> list[Path]:
    """Every settings file that git starts from in `folder`."""
    found = of(folder)
    system = Path(env.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))
    return [found.own / "config.worktree", found.config, *user_configs(env), system]


def rule_files(folder: str, env: Mapping[str, str], *, trust_repository: bool) -> RuleFiles:
    """Without `trust_repository`, the repository's settings cannot choose a file to be read."""
    named = {}
    for scope, key, path in _named_files(folder, env):
        if scope in ("system", "global") and os.path.isabs(path):
            named[key] = Path(path)
        elif trust_repository:
            named[key] = Path(folder, path)
    return RuleFiles(
        ignore=named.get("core.excludesfile", _user_folder(env) / "ignore"),
        attributes=named.get("core.attributesfile", _user_folder(env) / "attributes"),
    )


def literal_pattern(path: str) -> str:
    """The pattern of an ignore or attributes file that matches just this text."""
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", path)


def text_of(file: str | Path) -> str:
    """Like git, takes a file that cannot be read for an empty one."""
    if os.path.isfile(file) and os.access(file, os.R_OK):
        with suppress(FileNotFoundError):
            return os.fsdecode(Path(file).read_bytes())
    return ""


def values_in(settings: str, *keys: str) -> list[str]:
    """What the text of git's settings gives these keys, in any section. It starts no process."""
    line = rf'^[ \t]*(?:{"|".join(keys)})[ \t]*=((?:"[^"\n\0]*"|[^"#;\n\0])*)'
    found = re.findall(line, settings, re.IGNORECASE | re.MULTILINE)
    return list(filter(None, (value.strip().replace('"', "") for value in found)))


def repository_settings(found: Layout) -> str:
    return f"{text_of(found.config)}\n{text_of(found.own / 'config.worktree')}"


def _named_files(folder: str, env: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """The (scope, key, path) of each setting that names a rule file, the one that wins last."""
    if not any(_MAY_NAME_A_FILE.search(text_of(file)) for file in configs(folder, env)):
        return []  # so most calls start no process
    ask = ("config", "--show-scope", "--path", "-z", "--get-regexp")
    for git_folder in (of(folder).own, os.devnull):  # a broken repository hides no user's setting
        with suppress(GitError):
            git = Git(folder, GIT_DIR=git_folder, **as_user(env))
            fields = git.fields(*ask, r"^core\.(excludes|attributes)file$", ok=(0, 1))
            scopes, settings = fields[::2], (field.partition("\n") for field in fields[1::2])
            return [(s, key, path) for s, (key, _, path) in zip(scopes, settings, strict=True)]
    return []


def _user_folder(env: Mapping[str, str]) -> Path:
    usual = Path(env.get("HOME") or os.devnull, ".config")
    return Path(env.get("XDG_CONFIG_HOME") or usual, "git")


def _is_git_folder(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/HEAD")


def _follow(path: str, prefix: str = "") -> Path:
    """The real folder that `path` is, or that the file at `path` points to."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            target = os.fsdecode(file.read(MAX_POINTER_BYTES)).removeprefix(prefix).strip()
        path = os.path.join(os.path.dirname(path), target.replace("\0", ""))
    return Path(os.path.realpath(path))
