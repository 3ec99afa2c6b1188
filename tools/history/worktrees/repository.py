"""A worktree's two repositories: the agent's, in `.git`, and orq's, which holds the snapshots.

Both borrow the user's objects. The agent's has the user's refs, settings and hooks, and is never
trusted. Orq's has only the settings that say how git converts files, and names no program, so
files are checked out and staged through it.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from events.home.files import replace_file
from tools.git import layout
from tools.git.run import Git, GitError, one_per_line
from tools.history.worktrees.record import Record, git_in
from tools.tool import ToolError

CONVERTING = (
    *("core.autocrlf", "core.eol", "core.symlinks", "core.filemode", "core.ignorecase"),
    *("core.precomposeunicode", "core.sparsecheckout", "core.sparsecheckoutcone"),
)
# These describe the user's own git folder, and would be wrong in another.
_NOT_COPIED = (
    *("core.bare", "core.worktree", "core.repositoryformatversion", "core.splitindex"),
    *("core.fsmonitor", "extensions.", "index.", "include", "submodule.", "lfs.storage"),
)
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_FORMAT = [("core.repositoryformatversion", "0"), ("core.bare", "false")]


def create(folder: str, record: Record, source: str | None, env: Mapping[str, str]) -> None:
    """`source` is the checkout whose settings it gets."""
    own, snapshots = Path(folder, ".git"), Path(record.repository)
    for place in (own, snapshots):
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
            (place / name).mkdir(parents=True)
        (place / "HEAD").write_text(f"ref: {record.ref}\n")
    found = _settings(source, env) if source else []
    effective = {key: value for _, key, value in found}
    converting = [(key, effective[key]) for key in CONVERTING if key in effective]
    # The user's own settings may depend on where the repository is.
    identity = [(key, value) for key, value in effective.items() if key.startswith("user.")]
    local = [
        (key, value.replace(f"{source}/", f"{folder}/") if key == "core.hookspath" else value)
        for scope, key, value in found
        if scope in ("local", "worktree") and not key.startswith(_NOT_COPIED)
    ]
    _write_settings(own, [*_FORMAT, *dict.fromkeys([*local, *identity])])
    if source:
        attributes = layout.rule_files(source, env, trust_repository=True).attributes
        converting.append(("core.attributesfile", str(attributes)))
        _copy_rules(layout.of(source), own, snapshots)
    _write_settings(snapshots, [*_FORMAT, ("core.logallrefupdates", "false"), *converting])
    named = (key.split(".") for key in effective if key.startswith("filter."))
    record.filters = sorted({".".join(parts[1:-1]) for parts in named})
    if record.origin:
        borrow(folder, record)
        lines = [f"{id} {name}\n" for name, id in users_refs(record).items()]
        (own / "packed-refs").write_bytes(os.fsencode("".join(lines)))


def borrow(folder: str, record: Record) -> None:
    lenders = layout.object_folders(Path(record.origin))
    text = os.fsencode("".join(f"{os.path.realpath(path)}\n" for path in lenders))
    for place in (Path(record.repository), Path(folder, ".git")):
        if (place / "objects/info").is_dir():
            replace_file(place / "objects/info/alternates", text)


def users_refs(record: Record) -> dict[str, str]:
    """Each one's id, but for the branches of worktrees."""
    refs = _refs(git_in(record.origin))
    return {n: id for n, id in refs.items() if not n.startswith(layout.WORKTREE_BRANCHES)}


def follow_refs(folder: str, record: Record) -> None:
    """So that `git rebase main` there means the user's `main` as it is now."""
    with suppress(GitError):
        git = agents(folder, record)
        have, current = _refs(git), git.line("symbolic-ref", "-q", "HEAD", ok=(0, 1))
        theirs = users_refs(record)
        moved = [(n, id) for n, id in theirs.items() if id != have.get(n) and n != current]
        lines = [f"update {name} {id}\n" for name, id in moved]
        # A branch that the user deleted, and whose commits are gone, would break `git log --all`.
        others = {name: id for name, id in have.items() if name not in theirs and name != current}
        if others:
            found = git.line("cat-file", "--batch-check", stdin=one_per_line(others.values()))
            lines += (f"delete {name}\n" for name, id in others.items() if f"{id} missing" in found)
        if lines:
            git("update-ref", "--no-deref", "--stdin", stdin=os.fsencode("".join(lines)))


def agents(folder: str, record: Record) -> Git:
    """The agent's repository, once nothing in it can lead a read or a write somewhere else."""
    own = Path(folder, ".git")
    if own.is_symlink() or not (own / "HEAD").is_file() or (own / "commondir").exists():
        raise GitError(f"{own} is no longer the worktree's repository.")
    for parent, folders, files in os.walk(own):
        if parent == str(own):
            folders[:] = [name for name in folders if name != "hooks"]
        for name in (*folders, *files):
            if os.path.islink(f"{parent}/{name}"):
                raise GitError(f"{parent}/{name} is a link, so orq does not use that repository.")
    lenders = "objects/info/alternates"
    expected = layout.text_of(Path(record.repository, lenders))
    if layout.text_of(own / lenders) != expected:
        replace_file(own / lenders, os.fsencode(expected))
    return git_in(own)


def converting(folder: str, record: Record) -> Git:
    """Git on the agent's files, index and objects, under orq's settings."""
    return Git(
        folder,
        GIT_DIR=record.repository,
        GIT_WORK_TREE=folder,
        GIT_INDEX_FILE=Path(folder, ".git/index"),
        GIT_OBJECT_DIRECTORY=Path(folder, ".git/objects"),
    )


def exclude(folder: str, paths: Iterable[str]) -> None:
    lines = "".join(f"/{layout.literal_pattern(path)}\n" for path in paths if "\n" not in path)
    file = Path(folder, ".git/info/exclude")
    replace_file(file, os.fsencode(f"{layout.text_of(file)}\n{lines}"))


def check_format(git: Git, folder: str) -> None:
    if git.line("rev-parse", "--show-object-format") != "sha1":
        raise ToolError(f"{folder} is a SHA-256 repository, where orq cannot make a worktree.")


def _refs(git: Git) -> dict[str, str]:
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    lines = git.line("for-each-ref", "--format=%(refname) %(objectname)", *kinds).split("\n")
    return {line[:-41]: line[-40:] for line in lines if line}


def _settings(source: str, env: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """The scope, key and value of each, the one that wins last."""
    git = Git(source, GIT_DIR=layout.of(source).own, **layout.as_user(env))
    fields = git.fields("config", "--list", "--show-scope", "-z")
    found = []
    for scope, field in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = field.partition("\n")
        if scope != "command":
            found.append((scope, key, value if has_value else "true"))
    return found


def _write_settings(repository: Path, settings: Iterable[tuple[str, str]]) -> None:
    lines = []
    for key, value in settings:
        path, _, name = key.rpartition(".")
        section, _, inner = path.partition(".")
        lines.append(f'[{section} "{inner.translate(_ESCAPES)}"]' if inner else f"[{section}]")
        lines.append(f'\t{name} = "{value.translate(_ESCAPES)}"')
    (repository / "config").write_bytes(os.fsencode("\n".join([*lines, ""])))


def _copy_rules(source: layout.Layout, own: Path, snapshots: Path) -> None:
    files = {
        "info/exclude": source.exclude,
        "info/attributes": source.attributes,
        "info/sparse-checkout": source.own / "info/sparse-checkout",
        "shallow": source.common / "shallow",
    }
    for name, file in files.items():
        if file.is_file() and not file.is_symlink():
            for place in (own, snapshots):
                shutil.copyfile(file, place / name)
    if (source.common / "hooks").is_dir():
        samples = shutil.ignore_patterns("*.sample")
        hooks = source.common / "hooks"
        shutil.copytree(hooks, own / "hooks", symlinks=True, ignore=samples, dirs_exist_ok=True)
