"""Which folders a tool can make again. They are not kept, and what they lose is named."""

import os
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

_DEPENDENCIES = {
    *("node_modules", "bower_components", ".pnpm-store", "Pods", "site-packages", "__pypackages__"),
}
_CACHES = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
    *(".cache", ".gradle", ".turbo", ".parcel-cache", ".dart_tool", ".zig-cache", ".angular"),
}
_BUILDS = {
    *(".tox", ".nox", ".stack-work", "dist-newstyle", "htmlcov"),
    *(".next", ".nuxt", ".svelte-kit", "DerivedData"),
}
_ALSO_BY_HAND = {"build", "_build", ".build", "dist", "target", "obj"}
NAMES = _DEPENDENCIES | _CACHES | _BUILDS | _ALSO_BY_HAND
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
MARKERS = (*_ENVIRONMENT_MARKERS, "CACHEDIR.TAG", "CMakeCache.txt")
MAX_NAMES_BY_HAND = 1000

_BUILT = re.compile(
    r".*\.(o|obj|a|so|dylib|dll|exe|pdb|class|wasm|beam|cmi|hi|rlib|whl|doctree|ninja|tsbuildinfo"
    r"|[cm]?js\.map|css\.map|d\.ts)|bdist\..*|project\.assets\.json"
)
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_HIDDEN_PACKAGES = (".pnpm", ".bin", ".store")  # other such names in `node_modules` are notes

Kind = Literal["dependencies", "cache", "build"]


class Touch(NamedTuple):
    """What happened to a path inside such a folder."""

    area: str  # that folder, or a cache within it
    kind: Kind
    was_there: bool
    is_there: bool
    is_folder: bool  # it was one


def is_remade(root: str, path: str, names: set[str], exclude: str) -> bool:
    """A folder of a known kind, if git ignores it. `names` are what it holds."""
    name, is_marked = os.path.basename(path), not names.isdisjoint(MARKERS)
    if name not in NAMES and not is_marked:
        return False
    if ".git" in path.split("/") or ".git" in names:
        return False
    if "*" not in _rules(f"{root}/{path}") and not _is_ignored(root, PurePosixPath(path), exclude):
        return False
    return is_marked or name not in _ALSO_BY_HAND or _looks_built(f"{root}/{path}")


def area_of(top: str, names: set[str], path: str) -> tuple[str, Kind]:
    """For a path inside the folder `top`, which holds `names`."""
    name, parts = os.path.basename(top), path[len(top) + 1 :].split("/")
    if name in _CACHES:
        return top, "cache"
    if name == "node_modules" and parts[0].startswith(".") and parts[0] not in _HIDDEN_PACKAGES:
        return f"{top}/{parts[0]}", "cache"
    for depth, part in enumerate(parts, 1):
        if part in _CACHES:
            return "/".join((top, *parts[:depth])), "cache"
    if name in _DEPENDENCIES or not names.isdisjoint(_ENVIRONMENT_MARKERS):
        return top, "dependencies"
    return top, "build"


def _looks_built(folder: str) -> bool:
    if folder.endswith("/dist") and os.path.isfile(f"{os.path.dirname(folder)}/package.json"):
        return True
    count = 0
    for parent, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        if count > MAX_NAMES_BY_HAND or any(map(_BUILT.fullmatch, (*folders, *files))):
            return True
        if any(_is_program(f"{parent}/{name}") for name in files if "." not in name):
            return True
    return False


def _is_program(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb") as file:
                return file.read(4) in _PROGRAM_STARTS
    return False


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
