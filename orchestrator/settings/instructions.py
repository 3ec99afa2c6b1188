"""The project file, with its `@path` imports. Nothing outside the project or secret gets in."""

import os
import re

from events.rule import denied_paths
from orchestrator.errors import BadInput
from orchestrator.settings.files import parsed, read_text
from tools.catalog import PATH_TOOLS
from tools.files.secrets import is_secret_file
from tools.git.layout import has_dot_git

NAMES = ("AGENTS.md", "Agents.md", "agents.md", "CLAUDE.md", "Claude.md", "claude.md")
MAX_CHARS = 100_000
MAX_IMPORT_DEPTH = 4
MAX_IMPORTS = 200
FENCE = re.compile(r"\s*(`{3,}|~{3,})")
IMPORT = re.compile(r"`[^`]*`|(?<![^\s(*])@((?:\\ |[^\s`\0])+)")


def project_file(folder: str, deny: tuple[str, ...] = ()) -> str:
    """AGENTS.md, else CLAUDE.md, followed once by each file that it imports and no rule denies."""
    for name in NAMES:
        if os.access(path := f"{folder}/{name}", os.F_OK):
            root = os.path.realpath(folder)
            if (real := _reachable(path, root)) and (text := _with_imports(real, root, deny)):
                return text
    return ""


def unreachable(folder: str) -> list[str]:
    """A warning for each project file that is a link to where orq will not read."""
    return [
        f"{path} is left out: it leads outside the project, or to no file that agents may read."
        for path in (f"{folder}/AGENTS.md", f"{folder}/CLAUDE.md")
        if os.path.islink(path) and not _reachable(path, os.path.realpath(folder))
    ]


def _reachable(path: str, root: str) -> str:
    """The real path of a file that may be shown to the model, else ""."""
    if not os.path.isfile(path):
        return ""
    real = os.path.realpath(path)
    inside = real.startswith(root + os.sep) and not has_dot_git(real[len(root) :])
    return real if inside and not (is_secret_file(real) or is_secret_file(path)) else ""


def _with_imports(first: str, root: str, deny: tuple[str, ...]) -> str:
    parts: list[str] = []
    denied = denied_paths(deny, "read", PATH_TOOLS)
    seen, waiting, size = {first}, [(first, 0)], 0
    while waiting and size <= MAX_CHARS:
        path, depth = waiting.pop()
        try:
            text, imports = parsed(path, _read) or ("", ())
        except BadInput:
            if path == first:
                raise
            text, imports = "[Not included: it is too large, or not UTF-8 text.]", ()
        parts.append(f"Contents of {path[len(root) + 1 :]}:\n\n{text}" if depth else text)
        size += len(parts[-1])
        for name in reversed(imports) if depth < MAX_IMPORT_DEPTH else ():
            real = _reachable(os.path.join(os.path.dirname(path), name), root)
            if (
                real
                and real not in seen
                and len(seen) <= MAX_IMPORTS
                and not denied.covers(real[len(root) + 1 :])
            ):
                seen.add(real)
                waiting.append((real, depth + 1))
    whole = "\n\n".join(parts)
    if len(whole) <= MAX_CHARS and not waiting:
        return whole
    name = first[len(root) + 1 :]
    return f"{whole[:MAX_CHARS]}\n\n[Cut at {MAX_CHARS:,} characters. Read {name} for the rest.]"


def _read(path: str) -> tuple[str, tuple[str, ...]]:
    """A file's text, and the paths that it imports outside code spans and blocks."""
    text = read_text(path).strip()
    imports, fence = [], ""
    for line in text[:MAX_CHARS].split("\n"):
        if mark := FENCE.match(line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif not fence:
            imports += [
                name.rstrip(".,;:!?)*").replace("\\ ", " ") for name in IMPORT.findall(line)
            ]
    return text, tuple(dict.fromkeys(filter(None, imports)))[:MAX_IMPORTS]
