"""The rules that the answer `always` saved: one a line, in a file outside the repository."""

import asyncio
import json
import threading
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from events.home.paths import Home
from events.values import Plan
from orchestrator.settings.files import parsed, read_text, write_text
from orchestrator.settings.layers import check_rules

FILE_NAME = "allow.txt"
_writing = threading.Lock()


def saved_rules(home: Home, project: str) -> tuple[str, ...]:
    return parsed(str(home.of_project(project) / FILE_NAME), _read) or ()


async def with_saved_rules(home: Home, project: str, plan: Plan) -> Plan:
    if all(need.free and not need.guard for need in plan.needs):
        return plan
    saved = await asyncio.to_thread(saved_rules, home, project)
    return replace(plan, saved=saved)


def save_rules(home: Home, project: str, rules: Iterable[str]) -> None:
    path = home.of_project(project) / FILE_NAME
    with _writing:
        heading = f"# Allowed without asking in {project!r}. Delete a line to be asked again.\n"
        text = read_text(path) if path.exists() else heading
        old = {line.strip() for line in text.split("\n")}
        if new := [line for line in dict.fromkeys(map(_line, rules)) if line not in old]:
            write_text(path, "\n".join((text.rstrip("\n"), *new, "")))


def _line(rule: str) -> str:
    """A rule with a line break is quoted, so that its second line is not read as another rule."""
    return rule if rule.isprintable() else json.dumps(rule)


def _read(path: str) -> tuple[str, ...]:
    rules = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line and not line.startswith("#"):
            with suppress(ValueError):
                line = json.loads(line) if line.startswith('"') else line
            check_rules([line], f"{path}, line {number}")
            rules.append(line)
    return tuple(rules)
