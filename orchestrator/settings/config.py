"""Settings as the user sees and changes them. No secret is shown, and no wrong value is written."""

import os
import re
import threading
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from events.home.paths import Home
from orchestrator.errors import BadInput
from orchestrator.settings.files import read_text, write_text
from orchestrator.settings.layers import KEYS, TABLES, checked, known_key
from orchestrator.settings.load import Setup
from projections.wire.settings import Setting
from tools.files.secrets import MASK, mask, secret_values

_writing = threading.Lock()


def described(setup: Setup, env: Mapping[str, str]) -> dict[str, Setting]:
    secrets = secret_values(env)
    return {
        key: Setting(
            value=_shown(key, attrgetter(key)(setup.settings), secrets),
            source=setup.sources.get(key, "default"),
            help=field.description,
        )
        for key, field in KEYS.items()
    }


def _shown(key: str, value: Any, secrets: tuple[str, ...]) -> Any:
    if key in TABLES:
        return list(value)  # their arguments, headers and addresses often hold tokens
    if not (isinstance(value, str) and value):
        return value
    if key.endswith(("api_key", "headers")):
        return MASK
    return mask(re.sub(r"(?<=://)[^/\s]+@", f"{MASK}@", value), secrets)


def write(home: Home, changes: Mapping[str, Any]) -> list[str]:
    """Sets keys in the user's file, or removes those that are None. Other mistakes may stay.

    A list is replaced whole, so the items that it loses are returned, for the user to see.
    """
    import tomlkit

    path = home.settings
    if any(key.partition(".")[0] == "models" and changes[key] is not None for key in changes):
        raise BadInput(f"Edit {path} to change named models.")
    values = checked(changes, "Not saved")
    if "mcp.servers" in values:
        raise BadInput(f"Edit {path} to change MCP servers.")
    with _writing:
        try:
            document = tomlkit.parse(read_text(path) if os.path.exists(path) else "")
        except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
            raise BadInput(f"{path} is not valid TOML: {error}. Fix it in an editor.") from error
        for key in (key for key, value in changes.items() if value is None):
            if not _remove(document, key):
                _remove(document, known_key(key, "Not saved"))
        lost = [
            f"{key} no longer has {item}"
            for key, value in values.items()
            if isinstance(value, tuple) and isinstance(old := document.get(key), list)
            for item in old
            if item not in value
        ]
        for key, value in values.items():
            _put(document, key, list(value) if isinstance(value, tuple) else value)
        write_text(path, tomlkit.dumps(document))
    return lost


def _remove(document: Any, key: str) -> bool:
    """Also a key that is no setting, so that a mistake can be taken out."""
    section, _, name = ("model.name" if key == "model" else key).rpartition(".")
    table = document.get(section) if section else document
    if (section, name) == ("model", "name") and isinstance(table, str):
        table, name = document, "model"
    if found := isinstance(table, Mapping) and name in table:
        del table[name]  # type: ignore[attr-defined]
    return found


def _put(document: Any, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    if not section:
        document[name] = value
    elif isinstance(old := document.get(section), Mapping):
        document[section][name] = value
    elif key == "model.name" and isinstance(old, str):
        document[section] = value
    else:
        short_form = {"name": str(old)} if section == "model" and isinstance(old, str) else {}
        document.pop(section, None)
        document[section] = short_form | {name: value}
