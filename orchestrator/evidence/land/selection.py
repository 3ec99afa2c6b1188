"""Which of an agent's changed files a branch may hold."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.evidence.land.staging import SUBMODULE, Staging, folders_of
from projections.views.changes import Entry
from tools.files.secrets import holds_secret, is_secret_file, secret_values
from tools.git import layout
from tools.git.run import GitError, joined

MAX_SEARCHED_BYTES = 8 << 20  # a larger file is not searched for keys
SEARCHED_AT_ONCE = 100

Work = dict[str, list[Entry]]  # by path, in order


def left_out(staging: Staging, folder: str, work: Work, env: Mapping[str, str]) -> dict[str, str]:
    """Why, by path."""
    if not os.path.isdir(folder):  # a worktree that was removed
        folder = staging.project
    new = [path for path in work if path not in staging.committed]
    causes = {
        "In a submodule or another repository": _nested(staging, folder, work),
        "Secret": _secret(work),
        "Ignored by git": _ignored(staging, folder, work, new),
        "Holding a key from your environment": _with_keys(staging, work, secret_values(env)),
        "Outside the sparse checkout": _not_checked_out(staging, folder, work),
    }
    left: dict[str, str] = {}
    for cause, paths in causes.items():
        left = dict.fromkeys(paths, f"{cause}, so left out") | left
    return left


def _nested(staging: Staging, folder: str, paths: Collection[str]) -> list[str]:
    above = {parent for path in paths for parent in folders_of(path)}
    own = {path for path, version in staging.committed.items() if version.mode == SUBMODULE}
    # Git goes on tracking a folder of the project in which someone ran `git init`.
    inits = {parent for parent in above if layout.of(f"{folder}/{parent}").exists} - own
    own |= {p for p in inits if not any(path.startswith(f"{p}/") for path in staging.committed)}
    return [p for p in paths if layout.has_dot_git(p) or not own.isdisjoint(folders_of(p))]


def _secret(work: Work) -> list[str]:
    """Removing one is a change like any other."""
    return [
        path
        for path, entries in work.items()
        if entries[-1].change.after and is_secret(path, entries)
    ]


def is_secret(path: str, entries: list[Entry]) -> bool:
    return is_secret_file(path) or any(entry.change.secret for entry in entries)


def _ignored(staging: Staging, folder: str, work: Work, paths: list[str]) -> list[str]:
    """Git is asked in a folder with only the rules, since it refuses a path beyond a link."""
    rules = staging.new_folder()
    for parent in {"."}.union(*map(folders_of, paths)):
        name = os.path.normpath(f"{parent}/.gitignore")
        source = Path(folder, name)
        if source.is_file() and not source.is_symlink():
            (rules / parent).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, rules / name)
        elif name in work and not staging.store.missing([id := work[name][-1].change.after]) and id:
            staging.store.check_out([(id, name)], rules)
    git = staging.at(rules, staging.scratch / "index")
    names = joined(f"./{path}" for path in paths)  # a leading colon would be magic
    found = git.fields("check-ignore", "--no-index", "-z", "--stdin", stdin=names, ok=(0, 1))
    return [name[2:] for name in found]


def _with_keys(staging: Staging, work: Work, keys: tuple[str, ...]) -> list[str]:
    """A key that the file had before is not the agent's doing."""
    if not keys:
        return []
    firsts = {path: entries[0].change.before for path, entries in work.items()}
    ends = {(path, x.request.id): x.change.after for path in work for x in work[path]}
    ids = list({*firsts.values(), *ends.values()})
    held: dict[str, set[str]] = {}
    for start in range(0, len(ids), SEARCHED_AT_ONCE):
        texts = staging.store.read(ids[start : start + SEARCHED_AT_ONCE], MAX_SEARCHED_BYTES)
        held |= {id: {k for k in keys if holds_secret(text, (k,))} for id, text in texts.items()}
    none: set[str] = set()
    return [
        path for (path, _), id in ends.items() if held.get(id, none) - held.get(firsts[path], none)
    ]


def _not_checked_out(staging: Staging, folder: str, work: Work) -> list[str]:
    """`git sparse-checkout` removes files from the disk, and not from the project."""
    gone = {path for path, entries in work.items() if not entries[-1].change.after}
    with suppress(GitError):  # the index is the agent's to damage
        git = staging.at(folder, layout.of(folder).index)
        listed = git.fields("ls-files", "-z", "-t") if gone else []
        return [line[2:] for line in listed if line[0] == "S" and line[2:] in gone]
    return []
