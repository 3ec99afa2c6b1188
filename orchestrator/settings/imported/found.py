"""All that one owner's files say, the user's or a project's, and what of it a request uses."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pydantic import BaseModel

from events.words import some
from orchestrator.errors import BadInput
from orchestrator.settings.files import markdown_files, parsed
from orchestrator.settings.imported import places
from orchestrator.settings.imported.rules import NoEqual, translate
from orchestrator.settings.imported.settings_file import HookCommand, SettingsFile, read_settings
from orchestrator.settings.imported.skills import NAME, Skill, read_skill, skill_files
from tools.files.paths import within
from tools.files.secrets import is_secret_file
from tools.git.layout import has_dot_git

PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
SCRIPT_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar")
HOOKS_FOLDER = ".claude/hooks"
MAX_NAMED = 3
_PLAIN_PATH = re.compile(r"[\w./-]*\w\.\w+")
_SKILL_RULE = re.compile(r"\s*Skill(?:\((.*?)(?:[ :]\*)?\))?\s*")


@dataclass
class Found:
    settings: list[SettingsFile] = field(default_factory=list)
    skills: list[Skill] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # skills and commands, each with its cause

    @classmethod
    def in_project(cls, project: str) -> "Found":
        found = cls()
        tops = {t for t in (".orq", ".agents", ".claude", ".codex") if _exists(f"{project}/{t}")}

        def place(path: str) -> str | None:
            return f"{project}/{path}" if path.partition("/")[0] in tops else None

        found.read(
            map(place, PROJECT_SETTINGS),
            map(place, places.SKILL_FOLDERS),
            map(place, places.COMMAND_FOLDERS),
            os.path.realpath(project) if tops else project,
        )
        return found

    @classmethod
    def of_user(cls, env: Mapping[str, str]) -> "Found":
        found = cls()
        found.read(
            [places.users(".claude/settings.json", env)],
            (places.users(folder, env) for folder in places.SKILL_FOLDERS[1:]),
            [places.users(".claude/commands", env)],
            "/",
        )
        return found

    def read(
        self,
        settings: Iterable[str | None],
        skills: Iterable[str | None],
        commands: Iterable[str | None],
        root: str,
    ) -> None:
        self.settings += filter(None, (parsed(p, read_settings) for p in filter(None, settings)))
        for folder in filter(None, skills):
            for path in skill_files(folder):
                self._add(path, os.path.basename(os.path.dirname(path)), root, is_skill=True)
        for folder in filter(None, commands):
            for path in markdown_files(folder, self.broken):
                name = os.path.relpath(path, os.path.realpath(folder))[: -len(".md")]
                self._add(path, name.replace("/", ":"), root, is_skill=False)

    def _add(self, path: str, name: str, root: str, *, is_skill: bool) -> None:
        real, name = os.path.realpath(path), "-".join(name.lower().split())
        try:
            if not within(real, root) or has_dot_git(real[len(root) :]):
                raise BadInput(f"{path} is left out: it leads outside the project.")
            if is_secret_file(real) or not real.lower().endswith(".md"):
                raise BadInput(f"{path} is left out: it leads to a file that is not Markdown.")
            if not (skill := parsed(real, read_skill)):
                raise BadInput(f"{path} is left out: it is a link to nothing.")
            name = skill.name if is_skill and skill.name else name
            if not NAME.fullmatch(name):
                raise BadInput(f"{path} is left out: a name is letters, digits and hyphens.")
        except BadInput as error:
            self.broken.append(str(error))
            return
        changes = {"name": name, "for_model": is_skill and skill.for_model}
        if all(real != other.path for other in self.skills):
            self.skills.append(skill.model_copy(update=changes))

    @property
    def hooks(self) -> list[HookCommand]:
        if any(file.disables_hooks for file in self.settings):
            return []
        return list(dict.fromkeys(hook for file in self.settings for hook in file.hooks))

    def scripts(self, project: str) -> list[str]:
        """The project's files that the hooks start."""
        named = dict.fromkeys(path for hook in self.hooks for path in hook.files_named(project))
        return [p for p in named if p.endswith(SCRIPT_ENDINGS) or _runs(f"{project}/{p}")]

    def grants(self, project: str) -> list[str]:
        """What trust would let a project's files do, one exact line each."""
        lines = []
        for file in self.settings:
            source = file.path.removeprefix(f"{project}/")
            if file.rules["allow"]:
                lines.append(f"{source}: allow = {json.dumps(file.rules['allow'])}")
            for hook in file.hooks:
                when = json.dumps(f"{hook.matcher or '*'} {hook.condition}".strip())
                lines.append(f"{source}: {hook.event} hook on {when} = {json.dumps(hook.command)}")
        for skill in self.skills:
            source = json.dumps(skill.path.removeprefix(f"{project}/"))[1:-1]
            if skill.allowed:
                lines.append(f"{source}: allowed-tools = {json.dumps(skill.allowed)}")
            if skill.commands:
                lines.append(f"{source}: runs {json.dumps(skill.commands)}")
        return lines

    def held_back(self, project: str) -> list[str]:
        """The same in a few words."""
        held = []
        for file in self.settings:
            kinds = {"allow rules": file.rules["allow"], "hooks": file.hooks}
            if present := " and ".join(kind for kind, found in kinds.items() if found):
                held.append(f"the {present} in {file.path.removeprefix(f'{project}/')}")
        if names := [f"/{skill.name}" for skill in self.skills if skill.allowed or skill.commands]:
            held.append(f"the commands and grants of {some(names, MAX_NAMED)}")
        return held


class Imported(BaseModel):
    """What a request uses, beside the deny and ask rules, which join orq's own."""

    allow: tuple[str, ...] = ()
    hooks: tuple[HookCommand, ...] = ()
    protected: tuple[str, ...] = ()  # the project's files and folders that say what an agent may do
    skills: dict[str, Skill] = {}


def rules_of(
    rules: Iterable[str], project: str, home: str, *, grants: bool, wrong: list[str] | None = None
) -> tuple[str, ...]:
    """orq's rules for Claude Code's. Adds to `wrong` each one that should apply and cannot."""
    translated: list[str] = []
    for rule in rules:
        try:
            translated += translate(rule, project, home, grants=grants)
        except ValueError as error:
            if wrong is not None and not isinstance(error, NoEqual):
                wrong.append(f"{rule!r} ({error})")
    return tuple(dict.fromkeys(translated))


def restrictions(
    file: SettingsFile, project: str, home: str, warnings: list[str]
) -> dict[str, tuple[str, ...]]:
    """The file's deny and ask rules, as a layer of settings. They need no trust."""
    lost = list(file.lost_guards)
    layer = {
        name: rules_of(file.rules[name], project, home, grants=False, wrong=lost)
        for name in ("deny", "ask")
    }
    warnings += [f"{file.path}: not applied: {what}." for what in lost]
    return {name: rules for name, rules in layer.items() if rules}


def in_use(users: Found, projects: Found, project: str, home: str, *, trusted: bool) -> Imported:
    files = [*users.settings, *projects.settings]
    if not (files or users.skills or projects.skills):
        return Imported()
    granting = files if trusted else users.settings
    hooks = [hook.model_copy(update={"sandboxed": False}) for hook in users.hooks]
    if trusted and not any(file.disables_hooks for file in users.settings):
        hooks += [hook for hook in projects.hooks if hook not in users.hooks]
    protected = users.scripts(project)
    # The user's hooks run outside the sandbox, and would start a script that an agent adds.
    named = (path for hook in users.hooks for path in hook.paths_named(project))
    protected += (p for p in named if p.endswith(SCRIPT_ENDINGS) and _PLAIN_PATH.fullmatch(p))
    if projects.hooks or any(f.rules["deny"] or f.rules["ask"] for f in projects.settings):
        protected += PROJECT_SETTINGS
    if projects.hooks:
        protected += projects.scripts(project)
        protected += filter(lambda path: _exists(f"{project}/{path}"), [HOOKS_FOLDER])
    linked = (os.path.realpath(f"{project}/{path}") for path in list(protected))
    protected += [os.path.relpath(real, project) for real in linked if within(real, project)]
    skills: dict[str, Skill] = {}
    for skill in users.skills:  # first, so that no repository changes what their `/NAME` does
        skills.setdefault(skill.name, skill)
    for skill in projects.skills:
        skills.setdefault(skill.name, skill.model_copy(update={"trusted": trusted}))
    denied = [_SKILL_RULE.fullmatch(rule) for file in files for rule in file.rules["deny"]]
    for name, skill in skills.items():
        if any(rule and fnmatchcase(name, rule[1] or "*") for rule in denied):
            skills[name] = skill.model_copy(update={"for_model": False})
    allow = (rule for file in granting for rule in file.rules["allow"])
    return Imported(
        allow=rules_of(allow, project, home, grants=True),
        hooks=tuple(hooks),
        protected=tuple(dict.fromkeys(protected)),
        skills=skills,
    )


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK)


def _runs(path: str) -> bool:
    return os.access(path, os.X_OK)
