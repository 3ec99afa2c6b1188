"""Git in the sandbox: commits work, and nothing is left that the user's own git would run."""

import os
import re
from dataclasses import dataclass, field

from tools.files.secrets import SECRET_FILES, secrets_in
from tools.git import layout
from tools.git.run import Git, GitError

OWN_FILES = "/run/orq"  # where a command finds what orq gives it

_OBJECT_ID = re.compile(r"[0-9a-fA-F]{4,64}(?=\^|$)")
# Git takes a file without `diff` for a binary one, and shows none of its versions' lines.
_UNSHOWN = [f"{name[1:]} !diff" if name[0] == "!" else f"{name} -diff" for name in SECRET_FILES]


@dataclass
class Guards:
    pinned: list[str] = field(default_factory=list)  # folders that must stay where they are
    frozen: list[str] = field(default_factory=list)
    watched: dict[str, str] = field(default_factory=dict)  # see tools.jobs.launcher.guard


def credentials(folder: str, env: dict[str, str]) -> tuple[str, ...]:
    """The tokens in git's settings, which `git remote -v` would show."""
    return secrets_in("\n".join(map(layout.text_of, layout.configs(folder, env))))


def names_a_blob(words: list[str], folder: str) -> bool:
    """A file's version that is named by its id has no name by which to hide it."""
    ids = "".join(f"{found[0]}\n" for word in words if (found := _OBJECT_ID.match(word)))
    if not (ids and (data := layout.data_folder(folder))):
        return False
    try:
        return b" blob " in Git(data, GIT_DIR=data)("cat-file", "--batch-check", stdin=ids.encode())
    except GitError:
        return True


def guards(folder: str, repositories: list[str], *, hooks_may_change: bool) -> Guards:
    """What says which programs git runs, in the project's repository and those inside it."""
    result = Guards()
    own, data = str(layout.of(folder).own), layout.data_folder(folder)
    roots = [data, own] if data else []
    for entry in {f"{folder}/.git", *repositories}:
        if os.path.isdir(entry) and not os.path.islink(entry):
            roots.append(entry)
        else:
            guard(entry, result)
    hooks = layout.hooks_folder(folder)
    if hooks and not hooks_may_change:
        guard(hooks, result)
    if not os.path.lexists(f"{folder}/.git"):
        roots.append(f"{folder}/.git")
    for git in {git for root in roots for git in (root, *layout.submodule_folders(root))}:
        if os.path.isdir(git):
            result.pinned.append(git)
        for name in layout.CONTROL_FILES:
            guard(f"{git}/{name}", result)
        # Other worktrees look gone from inside the sandbox, and git would prune their records.
        if os.path.dirname(own) == (records := f"{git}/worktrees"):
            result.frozen += {f"{records}/{name}" for name in os.listdir(records)} - {own}
        else:
            result.frozen.append(records)
    return result


def settings(
    folder: str, hidden: list[str], diffed: list[str], env: dict[str, str]
) -> tuple[dict[str, str], dict[str, bytes]]:
    """Git settings under which hidden files look unchanged, and their past versions stay unseen.

    With them, the files that they name in `OWN_FILES`.
    """
    chosen = {"commit.gpgSign": "false", "tag.gpgSign": "false"}  # the keys are out of reach
    chosen |= {"gc.auto": "0", "maintenance.auto": "false"}  # it would be ended half-way
    chosen["repack.updateServerInfo"] = "false"  # it writes in `info`, which is read-only
    inside = [path for path in hidden if path.startswith(folder + "/") and "\n" not in path]
    if not layout.data_folder(folder):
        return chosen, {}
    # A submodule matches patterns from its own root.
    names = [layout.literal_pattern(_from_repository(path, folder)) for path in inside]
    marked = [*_UNSHOWN]
    for path in diffed:
        marked.append(f'"{_quoted(layout.literal_pattern(_from_repository(path, folder)))}" !diff')
    marked += (
        f'"{name}" filter=orq -diff\n"{name}/**" filter=orq -diff' for name in map(_quoted, names)
    )
    local = layout.of(folder).attributes
    first = layout.text_of(local) if os.path.realpath(local) == str(local) else ""
    files = {"info/attributes": [first, *marked]}
    # These settings outrank those of every repository, so they are given only where needed.
    if names or os.path.exists(f"{folder}/.gitmodules"):
        # The files are read here, outside the sandbox, so only the user's settings may name them.
        users = layout.rule_files(folder, env, trust_repository=False)
        files["ignore"] = [layout.text_of(users.ignore), *names]
        files["attributes"] = [layout.text_of(users.attributes), *marked]
        chosen["core.excludesfile"] = f"{OWN_FILES}/ignore"
        chosen["core.attributesfile"] = f"{OWN_FILES}/attributes"
        as_staged = {"clean": "git cat-file blob :%f", "smudge": "cat", "required": "true"}
        chosen |= {f"filter.orq.{key}": value for key, value in as_staged.items()}
    return chosen, {name: os.fsencode("\n".join([*lines, ""])) for name, lines in files.items()}


def tracked_in(hidden: str, folder: str) -> list[str]:
    """Blocking. What git tracks in one of the project's folders, from that folder."""
    inside = _from_repository(hidden, folder)
    try:
        git = Git(hidden.removesuffix(inside), GIT_LITERAL_PATHSPECS="1")
        names = git.fields("ls-files", "-z", "--", inside[1:])
    except GitError:
        return []
    return [name[len(inside) :] for name in names if name.startswith(f"{inside[1:]}/")]


def _quoted(pattern: str) -> str:
    return pattern.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _from_repository(path: str, folder: str) -> str:
    root = os.path.dirname(path)
    while root != folder and not os.path.lexists(f"{root}/.git"):
        root = os.path.dirname(root)
    return path[len(root) :]


def guard(path: str, result: Guards) -> None:
    if os.path.islink(path) or not os.path.exists(path):
        result.watched[path] = os.readlink(path) if os.path.islink(path) else ""
    if os.path.exists(path) and not (path.endswith("/.git") and os.path.isdir(path)):
        result.frozen.append(os.path.realpath(path))
