"""`fuera`: one line outside the sandbox. Only the user's yes or a rule `fuera(...)` allows it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from events.rule import NETWORK, OUTSIDE, allows
from events.values import Need, PathTools, Plan
from tools.files.paths import expand_home, within
from tools.git import layout
from tools.jobs.env import unconfined
from tools.sandbox.scan import scan
from tools.shell import named
from tools.shell.needs import needs_of
from tools.tool import Context

_USES_GIT = re.compile(r"\b(git|gh|glab)\b")
# What `git lfs install` writes: a test for the program, and a call of it.
_LFS_HOOK = re.compile(r'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs [a-z-]+ "\$@"\n?')


def plan(line: str, context: Context) -> Plan:
    """Blocking. No need has a rule for `always` to save."""
    needs, preview = [], line
    of_files = named.needs(line, context, confined=False)
    for need in (*needs_of(line, context.folder, False, False), *of_files):
        if need.tool == "ejecutar":
            needs.append(Need(OUTSIDE, "run", need.subject, need.aliases, guard="outside"))
            needs.append(replace(need, free=True, rule=""))  # so that deny rules still bind it
            needs.append(Need(NETWORK, "run", need.subject, need.aliases, free=True))
        elif need.kind == "change":  # no mount keeps a redirection in the project
            needs.append(replace(need, guard=need.guard or "outside", rule=""))
        else:
            needs.append(replace(need, rule=""))
    if _USES_GIT.search(line) and (hooks := _hooks(context)):
        needs.append(Need(OUTSIDE, "run", guard="outside"))  # no pattern matches it
        preview += f"\n\n# git may run, outside the sandbox too: {', '.join(hooks)}"
    return Plan(tuple(needs), preview)


def allows_outside(rules: Iterable[str], line: str) -> bool:
    """Whether a `fuera` rule names a whole line of the user's set-up: a server's, or a hook's."""
    return any(
        allows(rule, Need(OUTSIDE, "run", line, guard="outside"), PathTools()) for rule in rules
    )


def environment_of(context: Context) -> dict[str, str]:
    """Folders that commands can write come last in PATH, so that `git` is the user's git."""
    env = unconfined(context)
    writable = [os.path.join(context.folder, expand_home(path, env)) for path in context.writable]

    def is_writable(entry: str) -> bool:
        real = os.path.realpath(os.path.join(context.folder, entry))
        return any(within(real, os.path.realpath(top)) for top in (context.folder, *writable))

    return env | {"PATH": os.pathsep.join(sorted(env["PATH"].split(os.pathsep), key=is_writable))}


def _hooks(context: Context) -> list[str]:
    """Even the user's own hooks mostly run the project's scripts, which an agent can change."""
    folder, found = context.folder, list[Path]()
    for root in {folder, *map(os.path.dirname, scan(folder, context).repositories)}:
        settings = "\n".join(map(layout.text_of, layout.configs(root, context.env)))
        places = [expand_home(p, context.env) for p in layout.values_in(settings, "hooksPath")]
        if data := layout.data_folder(root):
            places.append(f"{data}/hooks")
        for hooks in places:
            with suppress(OSError):
                found += filter(_is_active, Path(root, hooks).iterdir())
    if not found and (tracked := layout.hooks_folder(folder)):  # the line may check some out
        found.append(Path(tracked))
    return sorted({str(hook).removeprefix(f"{folder}/") for hook in found})


def _is_active(hook: Path) -> bool:
    if "." in hook.name or not (hook.is_file() and os.access(hook, os.X_OK)):
        return False
    return not _LFS_HOOK.fullmatch(layout.text_of(hook))
