"""Gives a worktree what the project has installed, made to run the worktree's own code.

They are copied, or cloned where the disk can: through a hard link, a write would reach the project.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from tools.files.birth import born_ns
from tools.files.paths import within
from tools.files.secrets import is_secret_file
from tools.git.run import Git, joined
from tools.history.keeper.remade import NAMES as MADE_AGAIN
from tools.tool import ToolError

MAX_DEPTH = 4  # below a folder that git does not know
MAX_REWRITTEN_BYTES = 1 << 20
COPIES_AT_ONCE = 4
PACKAGES_A_COPY = 50
INSTALLED = ("node_modules", "bower_components", "__pypackages__")
# These count only if git ignores them: code that an install leaves beside the source.
GENERATED_FOLDERS = ("vendor", "Pods", "deps", ".bundle", "_")
GENERATED_SUFFIXES = (".py", ".pyi", ".so", ".pyd", ".dylib", ".node", ".egg-info")
BESIDE_A_PACKAGE = ("dist", "build", "lib", ".pnp.cjs", ".pnp.loader.mjs")
OF_YARN = (".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz")

# The files in which installers write the project's path.
_NAMES_THE_PROJECT = re.compile(
    r"/\.?bin/[^/]+$|\.(pth|egg-link)$|/site-packages/_[^/]*\.py$|editable[^/]*\.py$"
    r"|/(pyvenv\.cfg|direct_url\.json|\.modules\.yaml|\.pnpm-workspace-state[^/]*)$"
)
_HOLDS_PACKAGES = re.compile(r"lib|python[\d.]+|site-packages|\.pnpm")
_COPY = ("cp", "-a", "--reflink=auto") if sys.platform == "linux" else ("cp", "-cRp")


def find(git: Git) -> list[str]:
    """Their paths in the checkout that `git` looks at."""
    untracked = git.fields("ls-files", "-z", "--others", "--directory")
    source = str(git.folder)
    found = dict(pair for path in untracked for pair in _candidates(source, path.rstrip("/"), 0))
    if unsure := [f"./{path}" for path, certain in found.items() if not certain]:
        ignored = git.fields("check-ignore", "-z", "--stdin", stdin=joined(unsure), ok=(0, 1))
        found |= {path[2:]: True for path in ignored}
    return sorted(path for path, certain in found.items() if certain)


def copy(paths: dict[str, str], staging: Path) -> None:
    """Into a folder apart, so that the checkout can go on meanwhile.

    `paths` says where each one is, by its path in the worktree.
    """
    staging.mkdir(exist_ok=True)

    def run(words: list[str]) -> None:
        done = subprocess.run((*_COPY, *words), capture_output=True, env={"PATH": os.defpath})
        # A file may go away meanwhile, as a cache's do.
        causes = done.stderr.decode(errors="replace").splitlines()
        if causes := [cause for cause in causes if "No such file" not in cause]:
            raise ToolError(f"The dependencies could not be copied to the worktree: {causes[0]}")

    pairs = ((place, f"{staging}/{number}") for number, place in enumerate(paths.values()))
    with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
        list(pool.map(run, [batch for pair in pairs for batch in _batches(*pair)]))


def _batches(source: str, target: str) -> Iterator[list[str]]:
    """The operands of each `cp`. Several share a folder of packages."""
    if os.path.islink(source) or not os.path.isdir(source):
        yield [source, target]
        return
    os.mkdir(target)
    entries = []
    for name in os.listdir(source):
        if _HOLDS_PACKAGES.fullmatch(name):
            yield from _batches(f"{source}/{name}", f"{target}/{name}")
        else:
            entries.append(f"{source}/{name}")
    for start in range(0, len(entries), PACKAGES_A_COPY):
        yield [*entries[start : start + PACKAGES_A_COPY], target]


def install(source: str, paths: dict[str, str], staging: Path, folder: str) -> None:
    outside = [(was, f"{folder}/{path}") for path, was in paths.items() if not within(was, source)]
    moves = {os.fsencode(was): os.fsencode(now) for was, now in (*outside, (source, folder))}
    old = re.compile(rb"(?:%b)(?![\w.-])" % b"|".join(map(re.escape, moves)))
    for number, path in enumerate(paths):
        target, copied = f"{folder}/{path}", staging / str(number)
        parent = os.path.dirname(target)
        is_free = os.path.realpath(parent) == parent and not os.path.lexists(target)
        if not (is_free and os.path.lexists(copied)):
            continue
        os.makedirs(parent, exist_ok=True)
        copied.rename(target)
        for file, is_link in _files(target):
            if is_link:
                _relink(file, source, folder)
            elif file.endswith("/uv_cache.json"):
                _restamp(Path(file), source, folder)
            elif _NAMES_THE_PROJECT.search(file, len(folder)):
                _rewrite(Path(file), old, moves)
    shutil.rmtree(staging, ignore_errors=True)


def _candidates(source: str, path: str, depth: int) -> Iterator[tuple[str, bool]]:
    """Each with whether it counts even if git does not ignore it."""
    full, name = f"{source}/{path}", os.path.basename(path)
    if name == ".git" or is_secret_file(path):
        return
    is_folder = os.path.isdir(full)
    in_package = name in BESIDE_A_PACKAGE and os.path.isfile(f"{full[: -len(name)]}package.json")
    if is_folder and (name in INSTALLED or os.path.isfile(f"{full}/pyvenv.cfg")):
        yield path, True
    elif os.path.isfile(f"{full}/CMakeCache.txt"):  # it would build the project's own sources
        return
    elif (
        in_package
        or name.endswith(GENERATED_SUFFIXES)
        or path.endswith(OF_YARN)
        or (is_folder and name in GENERATED_FOLDERS)
    ):
        yield path, False
    elif is_folder and depth < MAX_DEPTH and name not in MADE_AGAIN and not os.path.islink(full):
        with suppress(OSError):
            for inner in os.listdir(full):
                found = _candidates(source, f"{path}/{inner}", depth + 1)
                yield from (pair for pair in found if pair[1] or not inner.endswith(".py"))


def _files(path: str) -> Iterator[tuple[str, bool]]:
    """Each file at or under a path, and whether it is a link."""
    if os.path.islink(path) or not os.path.isdir(path):
        yield path, os.path.islink(path)
        return
    pending = [path]
    while pending:
        with os.scandir(pending.pop()) as listed:
            entries = list(listed)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif entry.is_symlink() or entry.is_file():
                yield entry.path, entry.is_symlink()


def _relink(link: str, source: str, folder: str) -> None:
    """A link into the project leads into the worktree, and any other to where it did."""
    target = os.readlink(link)
    original = os.path.dirname(source + link.removeprefix(folder))
    meant = os.path.normpath(os.path.join(original, target))
    if within(meant, source):
        meant = folder + meant.removeprefix(source)
    if os.path.normpath(os.path.join(os.path.dirname(link), target)) != meant:
        os.unlink(link)
        os.symlink(meant, link)


def _rewrite(file: Path, old: re.Pattern[bytes], moves: dict[bytes, bytes]) -> None:
    if file.stat().st_size > MAX_REWRITTEN_BYTES:
        return
    data = file.read_bytes()
    if b"\0" not in data and old.search(data):
        mode = file.stat().st_mode
        file.unlink()
        file.write_bytes(old.sub(lambda found: moves[found[0]], data))
        file.chmod(mode)


def _restamp(file: Path, source: str, folder: str) -> None:
    """uv builds a package again, with the network, if its files have other times than it noted."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        url = json.loads(file.with_name("direct_url.json").read_bytes())["url"]
        package = unquote(url.removeprefix("file://"))
        top = next(top for top in (folder, source, "") if within(package, top or "/"))
        if not top:
            return
        ours, theirs = (Path(place + package.removeprefix(top)) for place in (folder, source))
        names = [n for n in ("pyproject.toml", "setup.py", "setup.cfg") if (theirs / n).is_file()]
        noted = json.loads(file.read_bytes())
        times = [max((place / n).stat().st_ctime_ns for n in names) for place in (theirs, ours)]
        same = all((ours / n).read_bytes() == (theirs / n).read_bytes() for n in names)
        if same and noted["timestamp"] == _time(times[0]):
            noted["timestamp"] = _time(times[1])
            for name, was in noted.get("directories", {}).items():
                if isinstance(was, dict):
                    noted["directories"][name] = _time(born_ns(str(ours / name)) or 0)
                elif was is not None:
                    noted["directories"][name] = (ours / name).stat().st_ino
            file.write_text(json.dumps(noted))


def _time(nanoseconds: int) -> dict[str, int]:
    seconds, rest = divmod(nanoseconds, 10**9)
    return {"secs_since_epoch": seconds, "nanos_since_epoch": rest}
