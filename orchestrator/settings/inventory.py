"""Each file of a set-up that orq found: what it uses of it, and what it does not and why."""

import glob
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from events.home.paths import Home
from orchestrator.settings import instructions
from orchestrator.settings.imported.found import Found
from orchestrator.settings.imported.places import users
from orchestrator.settings.imported.rules import translate
from orchestrator.settings.imported.settings_file import SettingsFile
from orchestrator.settings.imported.skills import Skill
from orchestrator.settings.load import Setup
from orchestrator.settings.trust import Repository
from projections.views.display import count

UNTRUSTED = "the project is not trusted (`orq trust`)"
MAX_DEPTH = 3  # of the subfolders that are searched for instructions
NOT_READ = {
    ".codex/config.toml": "Codex's settings are not read; see `orq config`",
    ".codex/prompts": "move these to .claude/commands",
    ".codex/rules": "Codex's rules are not read; use `deny`, `ask` and `allow`",
    ".claude/plugins": "plugins are not read",
    ".claude/output-styles": "output styles are not read",
    ".cursor/rules": "Cursor's rules are not read",
}

Entry = tuple[str, list[str], list[str]]  # a path, what is used, and what is not with the reason


def inventory(home: Home, project: str, env: Mapping[str, str], setup: Setup) -> Iterator[str]:
    """Blocking. One line a file. A broken one is among the set-up's warnings."""
    own = env if setup.settings.user_files else {}
    for path, used, unused in _entries(home, project, own, setup):
        name = path.removeprefix(f"{project}/")
        if env.get("HOME") and name.startswith(f"{env['HOME']}/"):
            name = "~" + name.removeprefix(env["HOME"])
        said = [", ".join(used)] if used else []
        yield f"{name}: {'. '.join(said + [f'Not used: {why}' for why in unused]) or 'nothing'}"


def _entries(home: Home, project: str, env: Mapping[str, str], setup: Setup) -> Iterator[Entry]:
    repository = Repository.read(project, home)
    yield from _instructions(home, project, env, setup)
    for found, trusted in (
        (Found.of_user(env), True),
        (repository.imported, repository.trusted(home)),
    ):
        for file in found.settings:
            yield _settings(file, project, env.get("HOME", "/"), setup, trusted)
        for skill in found.skills:
            yield _skill(skill, project, env.get("HOME", "/"), setup)
    for kind in setup.types.values():
        if os.path.isabs(kind.source):
            unused = [f"{', '.join(kind.unused)}: orq has no use for these"] if kind.unused else []
            yield kind.source, [f"the agent type {kind.name}"], unused
    yield from _claudes_servers(project, env, setup)
    for name, why in NOT_READ.items():
        for path in filter(None, (users(name, env), f"{project}/{name}")):
            if os.path.exists(path):
                yield path, [], [why]


def _claudes_servers(project: str, env: Mapping[str, str], setup: Setup) -> Iterator[Entry]:
    """Those of `claude mcp add`. Their file is Claude Code's own state, of no documented form."""
    folder = env.get("CLAUDE_CONFIG_DIR") or env.get("HOME")
    if not folder:
        return
    path = f"{folder}/.claude.json"
    with suppress(OSError, ValueError, AttributeError, TypeError):
        state = json.loads(Path(path).read_bytes())
        scopes = (state, state.get("projects", {}).get(project, {}))
        names = {name for scope in scopes for name in scope.get("mcpServers", {})}
        if missing := ", ".join(sorted(names.difference(setup.servers))):
            yield path, [], [f"the MCP servers {missing}: add them to orq.toml or .mcp.json"]


def _instructions(
    home: Home, project: str, env: Mapping[str, str], setup: Setup
) -> Iterator[Entry]:
    deny = setup.settings.deny
    readings = [instructions.of_project(project, deny)]
    if env:
        readings.insert(0, instructions.of_user(str(home.folder), project, env))
    for reading in readings:
        size = 0
        for path, text in reading.texts.items():
            size += len(text)
            cut = f"what lies past {instructions.MAX_CHARS:,} characters of instructions"
            used = f"instructions, {len(text):,} characters"
            yield path, [used], [cut] if size > instructions.MAX_CHARS else []
        for path in dict.fromkeys(reading.no_room):
            yield path, [], ["the instructions are full, so an agent is told only its name"]
    names = [name for group in instructions.NAMES for name in group]
    listed = {*readings[-1].texts, *readings[-1].no_room}
    for name in (*names, *instructions.OTHER_NAMES):
        path = f"{project}/{name}"
        if os.path.isfile(path) and os.path.realpath(path) not in listed:
            yield path, [], ["another instruction file comes first, or it leads outside"]
    for name, patterns, _ in instructions.for_some_paths(project, deny, env):
        yield name, [f"instructions, on the first use of {', '.join(patterns)}"], []
    for depth in range(1, MAX_DEPTH + 1):
        for path in sorted(glob.glob("*/" * depth + "[AaCc][GgLl]*.md", root_dir=project)):
            if os.path.basename(path) in names and "node_modules" not in path:
                yield path, ["instructions, when an agent first works there"], []


def _settings(file: SettingsFile, project: str, home: str, setup: Setup, trusted: bool) -> Entry:
    used, unused = [], [*file.lost_guards, *file.unused]
    for name, rules in file.rules.items():
        if rules and name == "allow" and not trusted:
            unused.append(f"{count(len(rules), 'allow rule')}: {UNTRUSTED}")
        elif kept := _translated(rules, project, home, name == "allow", unused):
            used.append(count(kept, f"{name} rule"))
    running = {hook.command for hook in setup.imported.hooks}
    if file.hooks and not trusted:
        unused.append(f"{count(len(file.hooks), 'hook')}: {UNTRUSTED}")
    elif any(hook.command in running for hook in file.hooks):
        used.append(count(len(file.hooks), "hook"))
    elif file.hooks:
        unused.append(f"{count(len(file.hooks), 'hook')}: disableAllHooks is set")
    return file.path, used, unused


def _skill(skill: Skill, project: str, home: str, setup: Setup) -> Entry:
    winner = setup.imported.skills.get(skill.name, skill)
    if winner.path != skill.path:
        return skill.path, [], [f"{winner.path} is also named {skill.name}"]
    used, unused = [], list[str]()
    if winner.for_user:
        used.append(f"/{skill.name}")
    if winner.for_model:
        used.append("a skill")
    if not winner.trusted and (skill.allowed or skill.commands):
        unused.append(f"its commands and grants: {UNTRUSTED}")
    else:
        _translated(list(skill.allowed), project, home, True, unused)
    _translated(list(skill.disallowed), project, home, False, unused)
    if skill.unused:
        unused.append(f"{', '.join(skill.unused)}: orq has no use for these fields")
    return skill.path, used, unused


def _translated(rules: list[str], project: str, home: str, grants: bool, unused: list[str]) -> int:
    """How many apply. Adds the others to `unused`."""
    left: dict[str, list[str]] = {}  # by reason
    for rule in rules:
        try:
            translate(rule, project, home, grants=grants)
        except ValueError as error:
            left.setdefault(str(error), []).append(rule)
    unused += [f"{', '.join(these)}: {why}" for why, these in left.items()]
    return len(rules) - sum(map(len, left.values()))
