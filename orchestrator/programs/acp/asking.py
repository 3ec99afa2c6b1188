"""Left alone, programs decide for themselves, and no rule or question of orq's would apply.

So orq makes them ask. Whatever their user has denied stays denied.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from orchestrator.programs.acp.reports import at

ASKING_MODES = ("default", "read-only")
CODEX_WRITING_MODES = ("workspace-write", "auto")  # in its present adapter, and in Zed's
STRICTER_MODES = ("plan", "dontAsk")
OPENCODE_VARIABLE = "OPENCODE_PERMISSION"
OPENCODE_TOOLS = ("bash", "edit", "webfetch")


def mode_change(opened: Any, *, writes: bool) -> tuple[str, dict[str, Any]] | None:
    """The request that puts a conversation in a mode that asks, if it has one.

    With `writes`, Codex may change its folder from inside its own sandbox, and asks for the rest.
    """
    modes = at(opened, list, "modes", "availableModes") or ()
    offered = [at(mode, str, "id") for mode in modes]
    if mode := _asking(offered, at(opened, str, "modes", "currentModeId"), writes):
        return "session/set_mode", {"modeId": mode}
    for option in () if modes else at(opened, list, "configOptions") or ():  # ACP's newer way
        if at(option, str, "category") == "mode":
            offered = [at(choice, str, "value") for choice in at(option, list, "options") or ()]
            if mode := _asking(offered, at(option, str, "currentValue"), writes):
                return "session/set_config_option", {"configId": option.get("id"), "value": mode}
    return None


def _asking(offered: list[str | None], current: str | None, writes: bool) -> str | None:
    is_codex = "read-only" in offered and "default" not in offered
    wanted = CODEX_WRITING_MODES + ASKING_MODES if writes and is_codex else ASKING_MODES
    asking = next((mode for mode in wanted if mode in offered), None)
    return None if current in STRICTER_MODES else asking


def opencode_settings_command(command: Sequence[str]) -> list[str] | None:
    """OpenCode has no mode that asks. If `command` runs it, what prints its merged settings."""
    start = list(command[: command.index("acp")]) if "acp" in command else []
    is_opencode = any(word.rpartition("/")[2].startswith("opencode") for word in start)
    return [*start, "debug", "config"] if is_opencode else None


def opencode_permissions(settings: Any) -> dict[str, Any]:
    """The user's rules, and after them a copy that asks for all that they do not deny.

    The last rule that matches wins. A key that the user has too would be merged into theirs, out
    of order, so the copy is under `TOOL *`, which OpenCode reads as that tool alone.
    """
    own = at(settings, dict, "permission") or {}
    plans = at(settings, str, "default_agent") == "plan"  # which denies edits by an earlier rule
    tools = (tool for tool in OPENCODE_TOOLS if not (plans and tool == "edit"))
    # It does not pass on its subagents' questions, so one that asked would wait for ever.
    return own | {f"{tool} *": _asking_rules(tool, own) for tool in tools} | {"task *": "deny"}


def _asking_rules(tool: str, own: dict[str, Any]) -> dict[str, str]:
    rules = {"*": "ask"}
    for key, value in own.items():
        if fnmatchcase(tool, key.removesuffix(" *")):
            for pattern, action in (value if isinstance(value, dict) else {"*": value}).items():
                rules.pop(pattern, None)
                rules[pattern] = "deny" if action == "deny" else "ask"
    return rules
