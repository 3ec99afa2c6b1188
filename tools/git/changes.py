"""A checkout's branch and uncommitted files, without running a program that its config names."""

from collections.abc import Mapping

from tools.git import layout
from tools.git.run import Git, GitError

SHORT_ID_CHARS = 8


def branch(folder: str) -> str | None:
    """None outside a repository."""
    found = layout.of(folder)
    if not found.exists:
        return None
    head = layout.text_of(found.own / "HEAD").strip()
    if head == "ref: refs/heads/.invalid":  # the refs are in a reftable
        return Git(folder).line("branch", "--show-current") or "none"
    if head.startswith("ref: "):
        return head.removeprefix("ref: ").removeprefix("refs/heads/")
    return f"none, detached at {head[:SHORT_ID_CHARS]}"


def uncommitted(folder: str, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """Blocking. Each file's letters in `git status --short`, and its path."""
    found = layout.of(folder)
    git = Git(folder, GIT_DIR=found.own, GIT_WORK_TREE=folder)
    ignore = layout.rule_files(folder, env, trust_repository=False).ignore
    fields = git.fields(
        *_if_filtered(git, found),
        *("-c", f"core.excludesFile={ignore}", "status", "--porcelain", "-z", "--no-renames"),
        *("--untracked-files=normal", "--ignore-submodules=all"),
    )
    return [(field[:2].strip(), field[3:]) for field in fields]


def _if_filtered(git: Git, found: layout.Layout) -> list[str]:
    settings = layout.repository_settings(found).lower()
    if "filter" not in settings and "include" not in settings:
        return []
    return without_filters(git)


def without_filters(git: Git) -> list[str]:
    """The options that turn off each filter in its settings."""
    keys = git.fields("config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1))
    options = []
    for name in {key.rpartition(".")[0] for key in keys}:
        if "=" in name:
            raise GitError(f"The filter {name} cannot be turned off.")
        for setting in ("clean=", "process=", "required=false"):
            options += ["-c", f"{name}.{setting}"]
    return options
