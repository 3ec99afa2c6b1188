"""A `.claude/settings.json`: its rules and its hooks around tool calls. `env` is never used."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any, get_args

from events.values import HookEvent
from orchestrator.errors import BadInput
from orchestrator.settings.files import read_text
from orchestrator.settings.json_comments import without_comments
from orchestrator.settings.schema import MAX_SECONDS, Section

DEFAULT_HOOK_SECONDS = 600
RULE_LISTS = ("deny", "ask", "allow")
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}
_PROJECT_VARIABLE = re.compile(
    r"\$\{?(CLAUDE_PROJECT_DIR|PWD)(:-[^}]*)?\}?|\$\(git rev-parse [^)]*\)"
)


class HookCommand(Section):
    event: HookEvent
    matcher: str = ""
    command: str
    seconds: float = DEFAULT_HOOK_SECONDS
    condition: str = ""  # a permission rule that the call must match
    sandboxed: bool = True

    def files_named(self, project: str) -> list[str]:
        """Blocking. The project's files that the command names, from the project's folder."""
        return [path for path in self.paths_named(project) if os.path.isfile(f"{project}/{path}")]

    def paths_named(self, project: str) -> list[str]:
        """Every word that could be one."""
        line = _PROJECT_VARIABLE.sub(".", self.command).replace(project, ".")
        words = re.findall(r"[^\s;|&<>()=]+", re.sub("[\"']", "", line))
        paths = dict.fromkeys(os.path.normpath(word) for word in words if "\0" not in word)
        return [path for path in paths if not path.startswith(("/", "../"))]


@dataclass
class SettingsFile:
    path: str
    rules: dict[str, list[str]] = field(default_factory=dict)  # deny, ask and allow, as written
    hooks: list[HookCommand] = field(default_factory=list)
    disables_hooks: bool = False
    unused: list[str] = field(default_factory=list)  # each with its reason
    lost_guards: list[str] = field(default_factory=list)  # those that would have checked a call


def read_settings(path: str) -> SettingsFile:
    """A file that cannot be read stops the request, since it may hold deny rules."""
    try:
        text = without_comments(read_text(path))
        values = json.loads(text.rstrip() or "{}", object_pairs_hook=_once)
        return _read(path, _typed(values, dict, "the file"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid, so its rules cannot apply: {error}.") from error


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets a second `deny` replace the first."""
    names = [name for name, _ in pairs if name in (*RULE_LISTS, "permissions", "hooks")]
    for name in set(names):
        if names.count(name) > 1:
            raise ValueError(f"{name} is given twice")
    return dict(pairs)


def _typed(value: Any, kind: type, name: str) -> Any:
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ValueError(f"{name} should be {_KINDS[kind]}")
    if isinstance(value, str):
        value.encode()  # a JSON escape can spell half a character
    return value


def _read(path: str, values: dict[str, Any]) -> SettingsFile:
    file = SettingsFile(path, disables_hooks=values.get("disableAllHooks") is True)
    permissions = _typed(values.get("permissions"), dict, "permissions")
    for name in RULE_LISTS:
        rules = _typed(permissions.get(name), list, f"permissions.{name}")
        texts = (_typed(rule, str, f"a rule in permissions.{name}") for rule in rules)
        file.rules[name] = [text.replace("\xa0", " ") for text in texts]
    others = [key for key in values if key not in ("permissions", "hooks", "disableAllHooks")]
    others += [f"permissions.{key}" for key in permissions if key not in RULE_LISTS]
    for key in others:
        if key.lower().rpartition(".")[2].strip() in ("permissions", "hooks", "deny", "ask"):
            file.lost_guards.append(f"{key!r}: it is misspelt or misplaced")
    if others := [key for key in others if key != "$schema"]:
        file.unused.append(f"{', '.join(others)}: orq reads only rules and hooks")
    elsewhere = []
    for event, groups in _typed(values.get("hooks"), dict, "hooks").items():
        if event in get_args(HookEvent):
            for group in _typed(groups, list, f"hooks.{event}"):
                _read_group(file, event, _typed(group, dict, f"an entry of hooks.{event}"))
        elif event.lower() == "pretooluse":
            file.lost_guards.append(f"the {event} hooks: write PreToolUse")
        else:
            elsewhere.append(event)
    if elsewhere:
        file.unused.append(f"hooks on {', '.join(elsewhere)}: orq runs only those around a call")
    return file


def _read_group(file: SettingsFile, event: HookEvent, group: dict[str, Any]) -> None:
    unused = file.lost_guards if event == "PreToolUse" else file.unused
    matcher = _typed(group.get("matcher"), str, f"a matcher of hooks.{event}").strip()
    try:
        re.compile("" if matcher == "*" else matcher)
    except re.error as error:
        raise ValueError(f"the matcher {matcher!r} is no regular expression: {error}") from error
    if "hooks" not in group:
        unused.append(f"an entry of hooks.{event}: it has no list of hooks")
    for handler in _typed(group.get("hooks"), list, f"hooks in hooks.{event}"):
        kind = _typed(handler, dict, f"a hook in hooks.{event}").get("type", "command")
        command = _typed((handler or {}).get("command"), str, "a hook's command")
        if (
            str(kind).strip().lower() != "command"
            or not command.strip()
            or "\0" in command
            or "args" in handler
        ):
            unused.append(f"a {event} hook of type {kind!r}: orq runs only a shell command")
            continue
        seconds = handler.get("timeout", DEFAULT_HOOK_SECONDS)
        if not (isinstance(seconds, int | float) and 0 < seconds <= MAX_SECONDS):
            raise ValueError("a hook's timeout should be a number of seconds")
        condition = _typed(handler.get("if"), str, "a hook's if")
        file.hooks.append(
            HookCommand(
                event=event, matcher=matcher, command=command, seconds=seconds, condition=condition
            )
        )
