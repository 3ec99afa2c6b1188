"""Git in the sandbox: commits work, and nothing is left that the user's own git would run."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tools.files.secrets import SECRET_FILES, secrets_in
from tools.git.run import Git, GitError

GIT_SECONDS = 5
MAX_POINTER_BYTES = 4096

_HOOKS_PATH = re.compile(r'^\s*hookspath\s*=\s*"?([^"#;\n\0]+)', re.IGNORECASE | re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-fA-F]{4,64}(?=\^|$)")
# Git takes a file without `diff` for a binary one, and shows none of its versions' lines.
_UNSHOWN = [f"{name[1:]} !diff" if name[0] == "!" else f"{name} -diff" for name in SECRET_FILES]


@dataclass
class Guards:
    pinned: list[str] = field(default_factory=list)  # folders that must stay where they are
    frozen: list[str] = field(default_factory=list)
    watched: dict[str, str] = field(default_factory=dict)  # see tools.jobs.wrapper.set_aside


def data_folder(folder: str) -> str:
    """Where the repository of `folder` keeps its objects, which may be outside it."""
    own = _follow(f"{folder}/.git", "gitdir:")
    linked = Path(own).parent.name == "worktrees" and os.path.isfile(f"{own}/commondir")
    common = _follow(f"{own}/commondir", "") if linked else own
    return common if _is_git_folder(own) and os.path.isdir(f"{common}/objects") else ""


def hooks_folder(folder: str) -> str:
    """The folder of the project that the repository's `core.hooksPath` names, if there is one."""
    if not (named := _HOOKS_PATH.findall(_config(folder))):
        return ""
    # Husky names `.husky/_`, whose scripts start those of `.husky`.
    hooks = os.path.realpath(os.path.join(folder, named[-1].strip())).removesuffix("/_")
    return hooks if hooks.startswith(folder + "/") else ""


def credentials(folder: str, env: dict[str, str]) -> tuple[str, ...]:
    """The tokens in git's settings, which `git remote -v` would show."""
    return secrets_in(_config(folder) + _text(f"{env.get('HOME')}/.gitconfig"))


def names_a_blob(words: list[str], folder: str) -> bool:
    """A file's version that is named by its id has no name by which to hide it."""
    ids = "".join(f"{found[0]}\n" for word in words if (found := _OBJECT_ID.match(word)))
    if not (ids and (data := data_folder(folder))):
        return False
    try:
        return b" blob " in Git(data, GIT_DIR=data)("cat-file", "--batch-check", stdin=ids.encode())
    except GitError:
        return True


def _config(folder: str) -> str:
    return _text(f"{data}/config") if (data := data_folder(folder)) else ""


def _text(path: str) -> str:
    readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return os.fsdecode(Path(path).read_bytes()) if readable else ""


def guards(folder: str, repositories: list[str]) -> Guards:
    """What says which programs git runs, in the project's repository and those inside it."""
    result, roots = Guards(), [data_folder(folder)]
    for entry in {f"{folder}/.git", *repositories}:
        if os.path.isdir(entry) and not os.path.islink(entry):
            roots.append(entry)
        else:
            _guard(entry, result)
    if hooks := hooks_folder(folder):
        _guard(hooks, result)
    if not os.path.lexists(f"{folder}/.git"):
        roots.append(f"{folder}/.git")
    own = _follow(f"{folder}/.git", "gitdir:")
    roots += [own] * bool(roots[0])
    for git in {git for root in roots if root for git in (root, *_submodules(root))}:
        result.pinned += [git] * os.path.isdir(git)
        for name in ("hooks", "config", "config.worktree", "commondir"):
            _guard(f"{git}/{name}", result)
        # Other worktrees look gone from inside the sandbox, and git would prune their records.
        if os.path.dirname(own) == (records := f"{git}/worktrees"):
            result.frozen += {f"{records}/{name}" for name in os.listdir(records)} - {own}
        else:
            result.frozen.append(records)
    return result


def settings(
    folder: str, hidden: list[str], env: dict[str, str], git: str, scratch: Path
) -> dict[str, str]:
    """Git settings under which hidden files look unchanged, and their past versions stay unseen."""
    chosen = {"commit.gpgSign": "false", "tag.gpgSign": "false"}  # the keys are out of reach
    chosen |= {"gc.auto": "0", "maintenance.auto": "false"}  # it would be ended half-way
    chosen["repack.updateServerInfo"] = "false"  # it writes in `info`, which is read-only
    inside = [path for path in hidden if path.startswith(folder + "/") and "\n" not in path]
    if not git:
        return chosen
    # A submodule matches patterns from its own root.
    names = [re.sub(r"[][*?\\ ]", r"\\\g<0>", _from_repository(path, folder)) for path in inside]
    quoted = (name.replace("\\", "\\\\").replace('"', '\\"') for name in names)
    marked = [f'"{name}" filter=orq -diff\n"{name}/**" -diff' for name in quoted]
    additions = {"ignore": names, "attributes": _UNSHOWN + marked}
    (scratch / "info").mkdir(exist_ok=True)
    local = f"{data_folder(folder)}/info/attributes"
    first = _text(local) if os.path.realpath(local) == local else ""
    _write_lines(scratch / "info/attributes", [first, *additions["attributes"]])
    own = _users_files(folder, env, git)
    for key, kind in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
        base = env.get("XDG_CONFIG_HOME") or f"{env.get('HOME')}/.config"
        before = _text(own.get(key) or f"{base}/git/{kind}")
        _write_lines(scratch / kind, [before, *additions[kind]])
        chosen[key] = f"/run/orq/{kind}"
    as_staged = {"clean": "git cat-file blob :%f", "smudge": "cat", "required": "true"}
    return chosen | {f"filter.orq.{key}": value for key, value in as_staged.items()}


def _write_lines(file: Path, lines: list[str]) -> None:
    file.write_bytes(os.fsencode("\n".join([*lines, ""])))


def _users_files(folder: str, env: dict[str, str], git: str) -> dict[str, str]:
    # Only the user's own settings: these files are read here, outside the sandbox.
    asked = [git, "config", "--global", "--includes", "--path", "-z", "--get-regexp"]
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    listed = subprocess.run(
        [*asked, r"^core\.(excludes|attributes)file$"],
        cwd=folder,
        env={name: env[name] for name in names if name in env},
        capture_output=True,
        timeout=GIT_SECONDS,
    )
    entries = (entry.partition("\n") for entry in os.fsdecode(listed.stdout).split("\0"))
    return {key: value for key, _, value in entries if os.path.isabs(value)}


def _from_repository(path: str, folder: str) -> str:
    root = os.path.dirname(path)
    while root != folder and not os.path.lexists(f"{root}/.git"):
        root = os.path.dirname(root)
    return path[len(root) :]


def _guard(path: str, result: Guards) -> None:
    if os.path.islink(path) or not os.path.exists(path):
        result.watched[path] = os.readlink(path) if os.path.islink(path) else ""
    if os.path.exists(path) and not (path.endswith("/.git") and os.path.isdir(path)):
        result.frozen.append(os.path.realpath(path))


def _submodules(root: str) -> list[str]:
    found, pending = [], [f"{root}/modules"]
    for folder in pending:
        if os.path.islink(folder) or not os.path.isdir(folder):
            continue
        if _is_git_folder(folder):
            found.append(folder)
            pending.append(f"{folder}/modules")
        else:
            pending += [f"{folder}/{name}" for name in os.listdir(folder)]
    return found


def _is_git_folder(folder: str) -> bool:
    return os.path.isfile(f"{folder}/HEAD")


def _follow(path: str, prefix: str) -> str:
    """The real folder that `path` is, or that the file at `path` points to."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            target = os.fsdecode(file.read(MAX_POINTER_BYTES)).removeprefix(prefix).strip()
        path = os.path.join(os.path.dirname(path), target.replace("\0", ""))
    return os.path.realpath(path)
