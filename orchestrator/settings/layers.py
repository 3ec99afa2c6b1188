"""A layer is what one source sets: checked values by dotted key. An error names its source."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from operator import attrgetter
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from events.rule import problem
from orchestrator.errors import BadInput
from orchestrator.settings.files import read_text
from orchestrator.settings.schema import Section, Settings
from tools import catalog

Layer = dict[str, Any]


def _fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


KEYS = dict(_fields(Settings))
SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key}
TABLES = ("mcp.servers", "models")  # of named entries, which add up from file to file
SHORT_FORMS = {"model": "model.name"}
VARIABLES = {
    "ORQ_" + key.upper().replace(".", "_"): SHORT_FORMS.get(key, key)
    for key in (*KEYS, *SHORT_FORMS)
    if key not in TABLES
}


def nearest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str:
    return next(iter(get_close_matches(word[:100], list(known), 1, cutoff)), "")


def known_key(key: str, source: str) -> str:
    if (key := SHORT_FORMS.get(key, key)) in KEYS:
        return key
    same_end = (k for k in KEYS if k.rpartition(".")[2] == key.lower().rpartition(".")[2])
    near = nearest(key.lower(), (*KEYS, *SHORT_FORMS)) or next(same_end, "")
    hint = f"Did you mean {near}?" if near else "`orq config` lists them."
    raise BadInput(f"{source}: there is no setting {key[:100]!r}. {hint}")


def explain(error: ValidationError) -> str:
    """The first thing wrong. It never repeats the value, which may be a secret."""
    first = error.errors(include_url=False)[0]
    cause = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    cause = cause.replace("valid tuple", "list").partition(", unable to")[0]
    where = ".".join(str(part) for part in first["loc"])
    return f"{where}{' ' if cause.startswith('should') else ': '}{cause}".lstrip(": ")


def settings_of(layer: Layer) -> Settings:
    nested: dict[str, Any] = {}
    for key, value in layer.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return Settings.model_validate(nested)


def checked(values: Mapping[str, Any], source: str) -> Layer:
    layer: Layer = {}
    for key, value in values.items():
        if key in SECTIONS and isinstance(value, Mapping):
            layer |= {known_key(f"{key}.{name}", source): v for name, v in value.items()}
        elif value is not None:
            layer[known_key(key, source)] = value
    if not layer:
        return layer
    try:
        settings = settings_of(layer)
    except ValidationError as error:
        raise BadInput(f"{source}: {explain(error)}.") from error
    for key in ("allow", "ask", "deny"):
        check_rules(getattr(settings, key), f"{source}: {key}")
    return {key: attrgetter(key)(settings) for key in layer}


def check_rules(rules: Iterable[str], source: str) -> None:
    for rule in rules:
        if fault := problem(rule, catalog.DECLARED, catalog.PATH_TOOLS):
            raise BadInput(f"{source}: {fault}")


def file_layer(path: str) -> Layer:
    try:
        return checked(tomllib.loads(read_text(path)), path)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from error


def variable_layers(env: Mapping[str, str], warnings: list[str]) -> list[tuple[str, Layer]]:
    """One layer for each ORQ_ variable that names a setting. An empty one is not set."""
    layers = []
    for name in sorted(name for name in env if name.startswith("ORQ_") and env[name]):
        if name in VARIABLES:
            layers.append((name, checked({VARIABLES[name]: env[name]}, name)))
        elif near := _misspelt(name):
            warnings.append(f"{name} is not a setting. Did you mean {near}?")
    return layers


@lru_cache(256)
def _misspelt(variable: str) -> str:
    return nearest(variable, VARIABLES, 0.9)
