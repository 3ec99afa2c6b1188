"""Python environments that Poetry and Pipenv keep elsewhere, and find by the project's path.

From a worktree's path they would find none. Both use a `.venv` beside the project's files, so a
worktree gets its copy there.
"""

import os
import sys
import tomllib
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from events.home.listing import modified_at
from tools.git import layout
from tools.git.run import Git

HASH_CHARS = 8


def find(git: Git, env: Mapping[str, str]) -> dict[str, str]:
    """Each one's folder, by the path that its copy is to have."""
    poetrys = list(reversed(modified_at(_poetrys(env).glob("*/pyvenv.cfg"))))
    pipenvs = {layout.text_of(file).strip(): file.parent for file in _pipenvs(env)}
    if not (poetrys or pipenvs):
        return {}
    found = {}
    for folder in _projects(git):
        full = os.path.realpath(git.folder / folder)
        mark = urlsafe_b64encode(sha256(os.fsencode(full)).digest()).decode()[:HASH_CHARS]
        own = [file.parent for file in poetrys if f"-{mark}-py" in file.parent.name]
        chosen = next(filter(_is_chosen, own), own[0]) if own else pipenvs.get(full)
        if chosen and not os.path.lexists(f"{full}/.venv"):
            found[os.path.join(folder, ".venv")] = str(chosen)
    return found


def _projects(git: Git) -> set[str]:
    names = (":(glob)**/pyproject.toml", ":(glob)**/Pipfile")
    return {"", *map(os.path.dirname, git.fields("ls-files", "-z", "--", *names))}


def _poetrys(env: Mapping[str, str]) -> Path:
    home = env.get("HOME", "")
    if sys.platform == "darwin":
        caches, configs = f"{home}/Library/Caches", f"{home}/Library/Application Support"
    else:
        caches = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
        configs = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    config = _toml(Path(env.get("POETRY_CONFIG_DIR") or f"{configs}/pypoetry", "config.toml"))
    cache = env.get("POETRY_CACHE_DIR") or config.get("cache-dir") or f"{caches}/pypoetry"
    path = env.get("POETRY_VIRTUALENVS_PATH") or config.get("virtualenvs", {}).get("path")
    return _from_home((path or "{cache-dir}/virtualenvs").replace("{cache-dir}", cache), home)


def _is_chosen(environment: Path) -> bool:
    """Among several Pythons, by `poetry env use`."""
    name, _, version = environment.name.rpartition("-py")
    return bool(_toml(environment.with_name("envs.toml")).get(name, {}).get("minor") == version)


def _pipenvs(env: Mapping[str, str]) -> Iterator[Path]:
    """The file in each that names its project."""
    data = env.get("XDG_DATA_HOME") or "~/.local/share"
    folder = env.get("WORKON_HOME") or f"{data}/virtualenvs"
    return _from_home(folder, env.get("HOME", "")).glob("*/.project")


def _from_home(path: str, home: str) -> Path:
    return Path(home, path[2:]) if path.startswith("~/") else Path(path)


def _toml(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomllib.loads(file.read_text("utf-8-sig"))
    return {}
