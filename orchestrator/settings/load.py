"""One request's set-up: flags, then the sender's ORQ_ variables, the project's file, the user's.

The first that sets a key wins, but rules and MCP servers add up.
"""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from events.home.paths import Home
from orchestrator.errors import BadInput
from orchestrator.settings.files import parsed
from orchestrator.settings.imported.found import Found, Imported, in_use, restrictions
from orchestrator.settings.imported.places import users
from orchestrator.settings.instructions import unreachable
from orchestrator.settings.layers import (
    TABLES,
    Layer,
    checked,
    file_layer,
    settings_of,
    variable_layers,
)
from orchestrator.settings.schema import McpServer, Settings
from orchestrator.settings.servers import expanded
from orchestrator.settings.trust import Repository, restricts, review_warning, unreviewed
from orchestrator.settings.types import BUILT_IN, AgentType, types_in
from tools.files.paths import expand_home

FOR_ALL_PROJECTS = ("history.limit_mb", "telemetry.")


class Setup(BaseModel):
    settings: Settings = Settings()
    sources: dict[str, str] = {}  # dotted key: what set it, for those not at their default
    layers: list[str] = []  # the sources, weakest first
    priced_name: str | None = None  # the model that was chosen where `model.price` was set
    warnings: list[str] = []
    types: dict[str, AgentType] = {}
    servers: dict[str, McpServer] = {}  # ready to start: variables filled in
    imported: Imported = Imported()


def load(home: Home, project: str, env: Mapping[str, str], flags: Mapping[str, Any]) -> Setup:
    user = parsed(str(home.settings), file_layer) or {}
    repository = Repository.read(project, home)
    warnings = repository.warnings
    warnings += unreachable(project)
    warnings += map(review_warning, unreviewed(home, project))
    projects, trusted = repository.imported, repository.trusted(home)
    if not trusted:
        repository = _without_grants(repository, user)
    layers: tuple[tuple[str, Layer], ...] = (
        (str(home.settings), user),
        (f"{project}/.mcp.json", {"mcp.servers": repository.servers} if repository.servers else {}),
        (f"{project}/orq.toml", repository.settings),
        *variable_layers(env, warnings),
        ("flag", checked(flags, "A flag is wrong")),
    )
    reads_users = _merged(*layers)[0].get("user_files", True)
    own, users_home = Found.of_user(env if reads_users else {}), env.get("HOME", "/")
    for file in (*own.settings, *projects.settings):
        layers = ((file.path, restrictions(file, project, users_home, warnings)), *layers)
    warnings += (*own.broken, *projects.broken)
    values, sources = _merged(*layers)
    for name in values.keys() & {"writable", "readable"}:
        values[name] = [_absolute(folder, project, env) for folder in values[name]]
    for key, source in sources.items():
        if key.startswith(FOR_ALL_PROJECTS) and source != str(home.settings):
            warnings.append(f"{key} is for all projects, and is read only from {home.settings}.")
    settings = settings_of(values)
    users_types = types_in(f"{home.folder}/agents", warnings)
    folder = users(".claude/agents", env) if reads_users else None
    users_claude_types = types_in(folder, warnings) if folder else []
    types = (*users_claude_types, *repository.claude_types, *users_types, *repository.own_types)
    servers = _usable(settings.mcp.servers, env, warnings)
    return Setup(
        settings=settings,
        sources=sources,
        layers=[source for source, layer in layers if layer],
        priced_name=_priced_name(layers),
        warnings=warnings,
        types=BUILT_IN | {kind.name: kind for kind in types},
        servers=servers,
        imported=in_use(own, projects, project, users_home, trusted=trusted),
    )


def users_settings(home: Home) -> Settings:
    """For what serves every project, only the user's own file counts."""
    return settings_of(parsed(str(home.settings), file_layer) or {})


def limit_bytes(home: Home) -> int:
    return users_settings(home).history.limit_mb * 1_000_000


def _without_grants(repository: Repository, user: Layer) -> Repository:
    kept = {k: value for k, value in repository.settings.items() if restricts(k, value, user)}
    kept = {key: value for key, value in kept.items() if key not in repository.choosing_keys}
    held = repository.granting_types
    ignored = [f"{key} in orq.toml" for key in repository.settings if key not in kept]
    ignored += [f"MCP server {name!r}" for name in repository.servers]
    ignored += [f"agent type {kind.name}" for kind in held]
    ignored += [f"the model of agent type {kind.name}" for kind in repository.choosing_types]
    ignored += repository.imported.held_back(repository.folder)
    if not ignored:
        return repository
    repository.warnings.append(f"Ignored until you run `orq trust`: {', '.join(ignored)}.")
    own, claude = (
        [_without_model(kind, repository) for kind in types if kind not in held]
        for types in (repository.own_types, repository.claude_types)
    )
    return Repository(repository.folder, kept, {}, own, claude, repository.warnings)


def _without_model(kind: AgentType, repository: Repository) -> AgentType:
    return kind.model_copy(update={"model": ""}) if kind in repository.choosing_types else kind


def _merged(*layers: tuple[str, Layer]) -> tuple[Layer, dict[str, str]]:
    values: Layer = {}
    sources: dict[str, str] = {}
    for source, layer in layers:
        for key, value in layer.items():
            if key in values and key in ("allow", "ask", "deny"):
                values[key] = tuple(dict.fromkeys(values[key] + value))
                sources[key] += f", {source}"
            elif key in values and key in TABLES:
                values[key] = values[key] | value
                sources[key] += f", {source}"
            else:
                values[key], sources[key] = value, source
    return values, sources


def _priced_name(layers: tuple[tuple[str, Layer], ...]) -> str | None:
    name = priced = None
    for _, layer in layers:
        name = layer.get("model.name", name)
        if "model.price" in layer:
            priced = name
    return priced


def _absolute(folder: str, project: str, env: Mapping[str, str]) -> str:
    return os.path.normpath(os.path.join(project, expand_home(folder, env)))


def _usable(
    servers: dict[str, McpServer], env: Mapping[str, str], warnings: list[str]
) -> dict[str, McpServer]:
    usable = {}
    for name, server in servers.items():
        try:
            if not server.disabled:
                usable[name] = expanded(name, server, env)
        except BadInput as error:
            warnings.append(str(error))
    return usable
