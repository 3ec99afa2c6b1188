"""Leads a worktree's commands to its own code, where the sender's environment names the project's.

That is by a variable, as an active `.venv` sets, or by an editable install in a Python elsewhere.
"""

import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tools.files.paths import within

_MAPPED = re.compile(r"'([\w.]+)': '(/[^']*)'")  # a package and its folder, as setuptools notes it


def redirected(env: dict[str, str], project: str, folder: str) -> dict[str, str]:
    """Blocking."""

    def moved(path: str) -> str:
        if not within(path, project) or within(path, folder):
            return path
        own = folder + path.removeprefix(project)
        return own if os.path.lexists(own) or not os.path.lexists(path) else path

    result = dict(env)
    for name, value in env.items():
        if project in value:
            result[name] = os.pathsep.join(map(moved, value.split(os.pathsep)))
    found = map(os.path.realpath, _site_packages(result, folder))  # `.venv` may be a link
    places = (place for place in found if not within(place, folder))
    roots = [root for place in places for root in _editable(place, os.stat(place).st_mtime_ns)]
    # PYTHONPATH comes before all that is installed.
    if own := [folder + root.removeprefix(project) for root in roots if within(root, project)]:
        first = filter(None, [result.get("PYTHONPATH")])
        result["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*first, *own]))
    return result


def _site_packages(env: dict[str, str], folder: str) -> Iterator[str]:
    found = (shutil.which(name, path=env.get("PATH")) for name in ("python", "python3"))
    prefixes = [os.path.dirname(os.path.dirname(python)) for python in found if python]
    prefixes += filter(None, (env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX")))
    if not any(os.path.isfile(f"{prefix}/pyvenv.cfg") for prefix in prefixes[:1]):
        prefixes += (f"{env.get('HOME', '')}/.local", "/usr/local")
    for prefix in dict.fromkeys([*prefixes, f"{folder}/.venv", f"{folder}/venv"]):
        yield from glob.glob(f"{glob.escape(prefix)}/lib/python*/*-packages")


@lru_cache(64)
def _editable(place: str, _version: int) -> list[str]:
    """The folders that installs there put on Python's path."""
    roots: list[str] = []
    with suppress(OSError):
        for file in sorted(Path(place).glob("*.pth")):
            lines = os.fsdecode(file.read_bytes()).splitlines()
            roots += (os.path.realpath(line.strip()) for line in lines if line.startswith("/"))
        for file in sorted(Path(place).glob("__editable__*_finder.py")):
            for package, path in _MAPPED.findall(os.fsdecode(file.read_bytes())):
                if path.endswith(ending := f"/{package.replace('.', '/')}"):
                    roots.append(os.path.realpath(path.removesuffix(ending)))
    return roots
