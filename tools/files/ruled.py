"""Rules about paths, for calls that reach more files than they declare: a search, a command.

A file that such a call names becomes a need, so that its rule asks. What the user was not asked
about is then out of the call's reach, as a denied file is.
"""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from events.rule import ANY_NAME, Access, DeniedPaths, changes_rules, denies, is_protected, parse
from events.values import Need, Plan
from tools.files.paths import Place, within
from tools.tool import Context

TOOL_FOR = {"read": "leer", "change": "escribir"}


def needs(
    paths: Iterable[str], access: Access, rules: tuple[str, ...], context: Context
) -> tuple[Need, ...]:
    """Blocking. One for each rule that covers a path, and for each path that holds rules."""
    found: dict[str, Need] = {}
    for path in dict.fromkeys(paths):
        need = _need(path, access, context.folder)
        for rule in rules:
            if rule not in found and denies(rule, need, context.path_tools):
                found[rule] = need
        if changes_rules(need, context.protected):
            found[path] = need
    return tuple(dict.fromkeys(found.values()))


def _need(path: str, access: Access, folder: str) -> Need:
    name = os.path.relpath(path, folder) if within(path, folder) else path
    inside = (os.path.normpath(f"{name}/{ANY_NAME}"),) if os.path.isdir(path) else ()
    return Need(TOOL_FOR[access], access, name, inside, free=True)


def asks_to_read(place: Place, context: Context) -> bool:
    need = Need(TOOL_FOR["read"], "read", place.path, place.aliases, free=True)
    return any(denies(rule, need, context.path_tools) for rule in context.ask)


def for_some_paths(context: Context) -> tuple[str, ...]:
    """The ask rules that single files out. One about every file is about the file tools."""
    rules = ((text, parse(text, context.path_tools)) for text in context.ask)
    return tuple(
        text
        for text, rule in rules
        if rule.access and rule.pattern and not DeniedPaths((rule.pattern,)).covers_all_in("")
    )


def unasked(plan: Plan, context: Context) -> tuple[str, ...]:
    """Those of them that did not put this call to the user."""
    return tuple(
        rule
        for rule in for_some_paths(context)
        if not any(denies(rule, need, context.path_tools) for need in plan.needs)
    )


def as_allowed(plan: Plan, context: Context) -> Context:
    """The surroundings of a call that has its permission."""
    if not (context.ask or context.protected):
        return context
    changed = [need.subject for need in plan.needs if need.kind == "change"]
    kept = (top for top in context.protected if not any(is_protected(p, top) for p in changed))
    return replace(context, deny=context.deny + unasked(plan, context), protected=tuple(kept))
