"""What a hook reads and writes: JSON with Claude Code's names for tools and their arguments."""

import json
import os
from contextlib import suppress
from typing import Any

from events.values import HookEvent, HookSaid
from orchestrator.rules.hooks import names_of
from projections.state.calls import arguments
from projections.state.session import Call

# By the name that hooks have for the tool: orq's argument, and theirs.
ARGUMENTS = {
    "Read": {"ruta": "file_path", "desde": "offset", "lineas": "limit"},
    "Grep": {"patron": "pattern", "ruta": "path", "contexto": "-C"},
    "Glob": {"glob": "pattern", "ruta": "path"},
    "Edit": {
        "ruta": "file_path",
        "viejo": "old_string",
        "nuevo": "new_string",
        "todas": "replace_all",
    },
    "Write": {"ruta": "file_path", "contenido": "content"},
    "Bash": {"comando": "command", "fondo": "run_in_background"},
    "Agent": {"encargo": "prompt"},
}
BLOCKS = 2  # the exit status


def tool_input(call: Call, folder: str) -> dict[str, Any]:
    given = arguments(call)
    if not (names := ARGUMENTS.get(names_of(call)[0])):
        return given
    if isinstance(given.get("ruta"), str) and not given["ruta"].startswith("~"):
        given["ruta"] = os.path.normpath(os.path.join(folder, given["ruta"]))
    if isinstance(given.get("segundos"), int | float):
        given["timeout"] = given.pop("segundos") * 1000
    with suppress(KeyError, TypeError):  # a hook that reads an edit's text must see all of it
        for later in given.get("luego", ()):
            for side in ("viejo", "nuevo"):
                given[side] += "\n" + later[side]
    return {names.get(key, key): value for key, value in given.items()}


def outcome_fields(call: Call, folder: str) -> dict[str, Any]:
    """What a hook is told of a call that has run."""
    if not (result := call.result):
        return {}
    if result.error:
        return {"error": result.text}
    response: dict[str, Any] = {"success": True, "stdout": result.text, "stderr": ""}
    if path := tool_input(call, folder).get("file_path"):
        response["filePath"] = path
    return {"tool_response": response}


def verdict(call: Call, event: HookEvent, exit: int, out: str, err: str) -> HookSaid:
    """Status 2 blocks, status 0 may come with JSON, and any other status changes nothing."""
    if exit == BLOCKS:
        return HookSaid(decision="deny", reason=err or out)
    said: Any = None
    with suppress(ValueError, RecursionError):
        said = json.loads(out) if exit == 0 else None
    if not isinstance(said, dict):
        return HookSaid()
    specific = said.get("hookSpecificOutput")
    if isinstance(specific, dict):
        said |= specific
    reason = said.get("permissionDecisionReason") or said.get("reason") or said.get("stopReason")
    rewritten = said.get("updatedInput") if event == "PreToolUse" else None
    fields = {
        "reason": str(reason or ""),
        "context": str(said.get("additionalContext") or ""),
        "input": json.dumps(_own_input(call, rewritten)) if isinstance(rewritten, dict) else "",
    }
    if said.get("continue") is False:
        return HookSaid(decision="stop", **fields)
    if fields["input"] and call.name == "editar" and arguments(call).get("luego"):
        # It saw them joined, so what it gives back cannot be parted again.
        return HookSaid(decision="deny", reason="It rewrites edits. Send one edit in each call.")
    match said.get("permissionDecision") or said.get("decision"):
        case "deny" | "block":
            return HookSaid(decision="deny", **fields)
        case "ask" | "defer":
            return HookSaid(decision="ask", **fields)
        case "allow" | "approve":
            return HookSaid(decision="allow", **fields)
    return HookSaid(decision=None, **fields)


def _own_input(call: Call, given: dict[str, Any]) -> dict[str, Any]:
    """A hook knows nothing of `red` and `fuera`, so those stay as the model gave them."""
    if not (names := ARGUMENTS.get(names_of(call)[0])):
        return given
    own = {theirs: ours for ours, theirs in names.items()}
    kept = {key: value for key, value in arguments(call).items() if key not in names}
    if "comando" in names and isinstance(given.get("timeout"), int | float):
        kept["segundos"] = given["timeout"] / 1000
    return kept | {own[key]: value for key, value in given.items() if key in own}
