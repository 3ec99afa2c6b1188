"""Permissions: a call is allowed when each of its needs is, and one deny rule beats everything."""

from typing import Literal

from events.rule import MCP_PREFIX, allows, changes_rules, denies
from events.values import HookSaid, Need, Plan, Terms, Value

WHY = {
    "secret": "it touches a secret file, and what it reads goes to the model and the log",
    "network": "it needs the network",
    "program": "it starts an outside program",
    "discard": "it can discard work",
    "unkept": "undo does not cover that folder",
    "unsandboxed": "there is no OS sandbox here",
    "outside": "it runs outside the sandbox",
}


class Verdict(Value, frozen=True):
    decision: Literal["allow", "deny", "ask"]
    by: str  # what decided
    rules: tuple[str, ...] = ()  # what the answer `always` would save
    why: str = ""  # a clause for the question


_FREE = {
    "read": Verdict("allow", "read"),
    "change": Verdict("allow", "change"),
    "run": Verdict("allow", "read-only command"),
    "team": Verdict("allow", "team"),
}
_NOTHING_NEEDED = Verdict("allow", "no permission needed")


def judge(plan: Plan, terms: Terms, hooks: HookSaid | None = None) -> Verdict:
    """Whether a call may run, must not, or is for the user to decide."""
    needs = plan.needs
    for rule in terms.deny:
        if any(denies(rule, need, terms.path_tools) for need in needs):
            return Verdict("deny", f"rule {rule}")
    if terms.plan and any(map(_acts, needs)):
        return Verdict("deny", "plan mode, in which you may only read")
    if hooks and hooks.decision in ("deny", "stop"):
        return Verdict("deny", "a hook", why=hooks.reason)
    if reason := _always_asks(needs, terms, hooks):
        guards = dict.fromkeys(WHY[need.guard] for need in needs if need.guard)
        return Verdict("ask", "no rule", why=" and ".join((reason, *guards)))
    for need in needs:
        if need.guard or not need.free:
            break
    else:
        return _FREE[needs[0].kind] if needs else _NOTHING_NEEDED

    rules = terms.allow + plan.saved
    grounds = [(n, _ground(n, rules, terms, hooks)) for n in needs if n.guard or not n.free]
    unmet = [need for need, ground in grounds if not ground]
    if not unmet:
        return Verdict("allow", ", ".join(dict.fromkeys(ground for _, ground in grounds)))
    offered = dict.fromkeys(n.rule for n in unmet if n.rule and n.guard != "unsandboxed")
    why = dict.fromkeys(WHY[need.guard] for need in unmet if need.guard)
    return Verdict("ask", "no rule", tuple(offered), " and ".join(why))


def _always_asks(needs: tuple[Need, ...], terms: Terms, hooks: HookSaid | None) -> str | None:
    """Why no rule or mode can allow the call, if that is so."""
    if hooks and hooks.decision == "ask":
        return f"a hook asks: {hooks.reason}" if hooks.reason else "a hook asks"
    for rule in terms.ask:
        if any(denies(rule, need, terms.path_tools) for need in needs):
            return f"the rule {rule} asks"
    if any(changes_rules(need, terms.protected) for need in needs):
        return "it changes permission rules or a hook"
    return None


def _acts(need: Need) -> bool:
    """A free command runs with the project read-only. An outside program may do anything."""
    if need.kind == "run":
        return bool(need.guard) or not need.free
    return need.kind == "change" or need.guard == "program"


def _ground(need: Need, rules: tuple[str, ...], terms: Terms, hooks: HookSaid | None) -> str:
    """What allows a need, if anything does."""
    if terms.yes and not need.guard:
        return "--yes"
    if terms.edits and need.kind == "change" and not need.guard:
        return "accept edits"
    # Nothing imported grants the network, a way out of the sandbox or a secret.
    if not need.guard or need.tool.startswith(MCP_PREFIX):
        if hooks and hooks.decision == "allow":
            return "a hook"
        rules += terms.imported
    elif need.guard == "discard":
        rules += terms.imported
    return next((f"rule {rule}" for rule in rules if allows(rule, need, terms.path_tools)), "")
