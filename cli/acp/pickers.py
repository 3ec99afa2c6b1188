"""The mode and the model, as an editor's pickers."""

from dataclasses import dataclass
from typing import Any, Self

from acp import schema as s

from cli.client.api import Client
from cli.errors import USAGE, Failure
from events.values import Mode
from projections.wire import routes
from projections.wire.api import Caller

MODES: dict[Mode, tuple[str, str]] = {
    "plan": ("Plan", "Only reads."),
    "ask": ("Ask", "Asks before changes and commands."),
    "edits": ("Accept edits", "Changes files unasked."),
    "yes": ("Edits and commands", "Changes files and runs sandboxed commands unasked."),
}


@dataclass
class Choices:
    mode: Mode
    model: str
    models: list[str]

    @classmethod
    def read(cls, client: Client, settings: dict[str, Any], mode: Mode | None) -> Self:
        """Blocks."""
        found = client.ask(routes.READ_SETTINGS, Caller(**client.caller(settings)))
        model = found["model.name"].value
        models = list(dict.fromkeys(filter(None, (model, *found["models"].value))))
        return cls(mode or ("yes" if found["yes"].value else "ask"), model, models)

    def set(self, picker: str, value: object) -> None:
        if picker == "mode" and (mode := next((m for m in MODES if m == value), None)):
            self.mode = mode
        elif picker == "model" and value in self.models:
            self.model = str(value)
        else:
            raise Failure(f"There is no {picker} {value!r}.", USAGE)


def of(choices: Choices) -> dict[str, Any]:
    """A session's fields. Editors know one of the two ways to offer modes."""
    modes = [
        s.SessionMode(id=id, name=name, description=does) for id, (name, does) in MODES.items()
    ]
    state = s.SessionModeState(current_mode_id=choices.mode, available_modes=modes)
    return {"modes": state, "config_options": options(choices)}


def options(choices: Choices) -> list[Any]:
    option = s.SessionConfigSelectOption
    modes = [option(value=id, name=name, description=does) for id, (name, does) in MODES.items()]
    pickers = [_picker("mode", choices.mode, modes)]
    if len(choices.models) > 1 and choices.model:
        models = [option(value=name, name=name) for name in choices.models]
        pickers.append(_picker("model", choices.model, models))
    return pickers


def _picker(id: str, current: str, offered: list[Any]) -> s.SessionConfigOptionSelect:
    return s.SessionConfigOptionSelect(
        type="select", id=id, category=id, name=id.title(), current_value=current, options=offered
    )
