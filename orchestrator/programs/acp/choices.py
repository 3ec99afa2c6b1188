"""The model and effort of a program's conversation, as ACP offers them. Pure."""

from typing import Any

from orchestrator.engine.senders import Sender
from orchestrator.models.choice import choice_of
from orchestrator.programs.acp.reports import at

MODEL, EFFORT = "model", "thought_level"  # ACP's categories
Change = tuple[str, dict[str, Any]]  # a request's method and parameters


def wanted(sender: Sender, type: str, *, is_addressed: bool) -> dict[str, str]:
    """Flags are for the agent that the user addressed. Settings name orq's own model."""
    kind, own = sender.setup.types.get(type), sender.settings.model
    chosen = {MODEL: kind.model, EFFORT: kind.effort} if kind else {}
    if is_addressed and sender.setup.sources.get("model.name") == "flag":
        chosen[MODEL] = choice_of(sender.setup, own.name).spec.id
    if is_addressed and sender.setup.sources.get("model.effort") == "flag":
        chosen[EFFORT] = own.effort
    return {category: value for category, value in chosen.items() if value}


def current_model(opened: Any) -> str:
    """Empty if it does not say. Some add the effort or the window, in brackets."""
    named = at(_option(opened, MODEL), str, "currentValue")
    return (named or at(opened, str, "models", "currentModelId") or "").partition("[")[0]


def offered(opened: Any, category: str) -> list[str]:
    if option := _option(opened, category):
        groups = at(option, list, "options") or []
        choices = [one for group in groups for one in at(group, list, "options") or [group]]
        return list(filter(None, (at(choice, str, "value") for choice in choices)))
    models = at(opened, list, "models", "availableModels") if category == MODEL else None
    return list(filter(None, (at(model, str, "modelId") for model in models or ())))


def change(opened: Any, category: str, wanted: str) -> Change | None:
    """None if the program has no such choice. One may take a name that it does not list."""
    listed = offered(opened, category)
    with_provider = [value for value in listed if value.endswith(f"/{wanted}")]
    value = with_provider[0] if wanted not in listed and len(with_provider) == 1 else wanted
    if option := _option(opened, category):
        return "session/set_config_option", {"configId": option.get("id"), "value": value}
    return ("session/set_model", {"modelId": value}) if listed else None


def _option(opened: Any, category: str) -> Any:
    options = at(opened, list, "configOptions") or ()
    return next((option for option in options if at(option, str, "category") == category), None)
