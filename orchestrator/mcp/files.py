"""Rules about paths bind a local server too, as far as a call's arguments name files."""

import os
import re
from collections.abc import Iterator
from typing import Any

from events.values import Need
from orchestrator.mcp.worktrees import arguments_in
from tools.files import ruled
from tools.files.paths import MAX_PATH_CHARS, expand_home
from tools.tool import Context

_NAMES_A_FILE = re.compile(r"path|file|dir|folder|source|src|dest|target|ur[il]", re.IGNORECASE)


def needs(
    arguments: dict[str, Any], cwd: str, context: Context, *, only_reads: bool
) -> tuple[Need, ...]:
    """Blocking. `cwd` is the server's, from the agent's folder."""
    if context.project:
        cwd, arguments = arguments_in(context.folder, context.project, [cwd, arguments])
    given = (expand_home(text.removeprefix("file://"), context.env) for text in _paths(arguments))
    spelled = [os.path.normpath(os.path.join(context.folder, cwd, path)) for path in given]
    paths = [path for path in (*spelled, *map(os.path.realpath, spelled)) if path != context.folder]
    rules = context.deny + context.ask
    read = ruled.needs(filter(os.path.exists, paths), "read", rules, context)
    return read if only_reads else read + ruled.needs(paths, "change", rules, context)


def _paths(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, name)
    elif isinstance(value, str) and _NAMES_A_FILE.search(name):
        is_remote = re.match(r"(?!file:)\w+://", value)
        if len(value) <= MAX_PATH_CHARS and value.isprintable() and not is_remote:
            yield value
