"""Instruction files, with their `@path` imports. Nothing secret gets in, and a project's files
bring in nothing from outside it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from events.rule import DeniedPaths, denied_paths
from orchestrator.errors import BadInput
from orchestrator.settings import front_matter
from orchestrator.settings.files import markdown_files, parsed, read_text
from orchestrator.settings.imported.places import users
from tools.catalog import PATH_TOOLS
from tools.files.paths import expand_home, within
from tools.files.search.globs import expand_braces
from tools.files.secrets import is_secret_file
from tools.git.layout import has_dot_git
from tools.tool import ToolError

# Of each group, the first that has text.
NAMES = (
    ("AGENTS.override.md", "AGENTS.md", "Agents.md", "agents.md"),
    ("CLAUDE.md", "Claude.md", "claude.md"),
    (".claude/CLAUDE.md",),
    ("CLAUDE.local.md",),
)
# At a project's root, when it has none of those.
OTHER_NAMES = ("GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")
RULES_FOLDER = ".claude/rules"
MAX_CHARS = 100_000
MAX_IMPORT_DEPTH = 4
MAX_IMPORTS = 200
MAX_PATTERNS = 1000
FENCE = re.compile(r"\s*(`{3,}|~{3,})")
IMPORT = re.compile(r"`[^`]*`|(?<![^\s(*])@((?:\\ |[^\s`\0])+)")

_real_home = lru_cache(16)(os.path.realpath)


@dataclass
class Reading:
    """Instructions as they are gathered. Each file, and each text, comes once."""

    folder: str  # from where files are named
    is_users: bool = False  # else it reaches nothing outside the folder
    home: str = "~"
    denied: DeniedPaths = field(default_factory=lambda: DeniedPaths(()))  # for imports
    texts: dict[str, str] = field(default_factory=dict)  # by real path
    size: int = 0
    no_room: list[str] = field(default_factory=list)  # the files that came after the limit

    @classmethod
    def in_project(cls, folder: str, deny: tuple[str, ...]) -> "Reading":
        return cls(folder, denied=denied_paths(deny, "read", PATH_TOOLS))

    @cached_property
    def root(self) -> str:
        return os.path.realpath(self.folder)

    def reachable(self, path: str) -> str | None:
        """The real path, if the model may be shown the file."""
        return _users_text(path) if self.is_users else _in_project(path, self.root)

    def add_folder(self, folder: str, names: Iterable[Iterable[str]] = NAMES) -> None:
        for group in names:
            for name in group:
                if os.access(f"{folder}/{name}", os.F_OK) and self.add(f"{folder}/{name}"):
                    break

    def add(self, path: str) -> bool:
        """Whether it has text. What it imports follows it."""
        if not (first := self.reachable(path)):
            return False
        waiting = [(first, 0)]
        while waiting:
            path, depth = waiting.pop()
            if path in self.texts:
                continue
            if self.size > MAX_CHARS or len(self.texts) > MAX_IMPORTS:
                self.no_room.append(path)
                continue
            try:
                text, imports = parsed(path, _read) or ("", ())
            except BadInput:
                if path == first:
                    raise
                text, imports = "[Not included: it is too large, or not UTF-8 text.]", ()
            self.texts[path] = text
            self.size += len(text)
            if depth >= MAX_IMPORT_DEPTH:
                continue
            for name in reversed(imports):
                named = os.path.join(os.path.dirname(path), expand_home(name, {"HOME": self.home}))
                if (real := self.reachable(named)) and not self.denied.covers(self.name(real)):
                    waiting.append((real, depth + 1))
        return bool(self.texts.get(first))

    def name(self, path: str) -> str:
        return path.removeprefix(f"{self.root}/")

    @property
    def text(self) -> str:
        paths: dict[str, str] = {}  # by text
        for path, text in self.texts.items():
            if text:
                paths.setdefault(text, path)
        whole = "\n\n".join(
            f"Contents of {self.name(path)}:\n\n{text}" if number else text
            for number, (text, path) in enumerate(paths.items())
        )
        if len(whole) <= MAX_CHARS and not self.no_room:
            return whole
        unread = [*paths.values()][-1:] + list(dict.fromkeys(self.no_room))[:MAX_IMPORTS]
        cut = f"Cut at {MAX_CHARS:,} characters. Read {', '.join(map(self.name, unread))}"
        return f"{whole[:MAX_CHARS]}\n\n[{cut} for the rest.]"


def of_project(folder: str, deny: tuple[str, ...] = (), project: str | None = None) -> Reading:
    """`folder` may be a worktree of `project`, and lack the files that git ignores."""
    reading = Reading.in_project(folder, deny)
    reading.add_folder(folder)
    if not reading.size:
        reading.add_folder(folder, [OTHER_NAMES])
    for path, patterns in rule_files(f"{folder}/{RULES_FOLDER}", reading):
        if not patterns:
            reading.add(path)
    if project and project != folder:
        for path, text in (main := of_project(project, deny)).texts.items():
            if not os.path.lexists(own := f"{reading.root}/{main.name(path)}"):
                reading.texts[own] = text
    return reading


def of_user(state_folder: str, project: str, env: Mapping[str, str]) -> Reading:
    """Those for every project, then those of the folders between the home folder and this one."""
    home = _real_home(env.get("HOME") or "/nowhere")
    reading = Reading(home, is_users=True, home=home)
    reading.add_folder(state_folder, NAMES[:1])
    if codex := users(".codex/", env):
        reading.add_folder(codex, NAMES[:1])
    if claude := users(".claude/", env):
        reading.add_folder(claude, NAMES[1:2])
        for path, patterns in rule_files(f"{claude}rules", reading):
            if not patterns:
                reading.add(path)
    parts = project.removeprefix(home).split("/") if within(project, home) else []
    for depth in range(1, len(parts)):
        # Such a folder may be somebody else's repository, so its files reach only into it.
        above = Reading.in_project(home + "/".join(parts[:depth]), ())
        above.add_folder(above.folder, (*NAMES[:2], NAMES[3]))
        reading.texts |= above.texts
    return reading


def of_subfolder(folder: str, subfolder: str, deny: tuple[str, ...]) -> str:
    reading = Reading.in_project(folder, deny)
    if reading.denied.covers_all_in(subfolder):
        return ""
    reading.add_folder(f"{folder}/{subfolder}")
    return reading.text


def for_some_paths(
    folder: str, deny: tuple[str, ...], env: Mapping[str, str] | None
) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Each rule file with `paths`: its name, patterns and text. With `env`, the user's too."""
    places = [(f"{folder}/{RULES_FOLDER}", partial(Reading.in_project, folder, deny))]
    if env and (own := users(RULES_FOLDER, env)):
        places.append((own, partial(Reading, folder, is_users=True)))
    for place, new_reading in places:
        for path, patterns in rule_files(place, new_reading()):
            if patterns and (reading := new_reading()).add(path):
                yield reading.name(path), patterns, reading.text


def rule_files(folder: str, reading: Reading) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each with the patterns of the files that it is about. With none, it is about all."""
    for path in markdown_files(folder, []):
        if real := reading.reachable(path):
            yield path, parsed(real, _patterns) or ()


def unreachable(folder: str) -> list[str]:
    """A warning for each project file that is a link to where orq will not read."""
    return [
        f"{path} is left out: it leads outside the project, or to no file that agents may read."
        for path in (f"{folder}/AGENTS.md", f"{folder}/CLAUDE.md")
        if os.path.islink(path) and not _in_project(path, os.path.realpath(folder))
    ]


def _in_project(path: str, root: str) -> str | None:
    if not os.path.isfile(path):
        return None
    real = os.path.realpath(path)
    inside = real.startswith(root + os.sep) and not has_dot_git(real[len(root) :])
    return real if inside and not (is_secret_file(real) or is_secret_file(path)) else None


def _users_text(path: str) -> str | None:
    """Beside the user's instructions lie other programs' logins, so only Markdown is taken."""
    real = os.path.realpath(path)
    is_text = real.lower().endswith(".md") and os.path.isfile(real)
    return real if is_text and not is_secret_file(real) else None


def _patterns(path: str) -> tuple[str, ...]:
    """A file whose front matter cannot be read is about every file."""
    text = read_text(path)
    try:
        fields, _ = front_matter.split(text, path, "paths".__eq__, texts=("paths",))
    except BadInput:
        return ()
    listed = re.sub(r"(?m)^\s*- |(^|\s)#.*|\A\s*\[|\]\s*\Z|[\"']", "", fields.get("paths", ""))
    patterns = [pattern.strip() for pattern in re.findall(r"(?:\{[^{}]*\}|[^,\n])+", listed)]
    if len(patterns) > MAX_PATTERNS:
        return ()
    try:
        each = (one for pattern in patterns for one in expand_braces(pattern))
        return tuple(one for one in each if one and "{" not in one)
    except ToolError:  # too many alternatives
        return ()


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
