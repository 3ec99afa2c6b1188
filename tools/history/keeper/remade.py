"""Which folders a tool can make again. They are neither kept nor followed."""

import os
from pathlib import PurePosixPath

NAMES = {
    *("node_modules", "bower_components", ".pnpm-store", "Pods", "site-packages", "__pypackages__"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".cache", ".gradle", ".turbo", ".parcel-cache", ".dart_tool", ".zig-cache", ".stack-work"),
    *("build", "_build", ".build", "dist", "dist-newstyle", "target", "obj", "htmlcov"),
    *(".next", ".nuxt", ".svelte-kit", ".angular", "DerivedData"),
}
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta")


def is_remade(root: str, path: str, names: set[str], exclude: str) -> bool:
    """A folder of a known kind, if git ignores it. `names` are what it holds."""
    if os.path.basename(path) not in NAMES and names.isdisjoint(MARKERS):
        return False
    if ".git" in path.split("/") or ".git" in names:
        return False
    return "*" in _rules(f"{root}/{path}") or _is_ignored(root, PurePosixPath(path), exclude)


def _is_ignored(root: str, path: PurePosixPath, exclude: str) -> bool:
    from pathspec import GitIgnoreSpec

    sources = [(parent, _rules(f"{root}/{parent}")) for parent in path.parents]
    for parent, lines in (*sources, (PurePosixPath(), exclude.splitlines())):
        try:
            spec = GitIgnoreSpec.from_lines(lines)
        except ValueError:
            return False
        # With a name inside it, `build/*` counts too.
        verdict = spec.check_file(f"{path.relative_to(parent)}/-").include
        if verdict is not None:
            return verdict
    return False


def _rules(folder: str) -> list[str]:
    path = f"{folder}/.gitignore"
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return []
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read().splitlines()
