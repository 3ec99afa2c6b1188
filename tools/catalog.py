"""The registry of tools, in the order offered. A new one is a file, and a line here."""

from importlib import import_module
from typing import Any

from events.values import PathTools
from tools.tool import Context, Declaration, Tool

# These work on a folder. Each is the `TOOL` of tools/NAME.py.
_ON_A_FOLDER = (
    "leer",
    "buscar",
    "editar",
    "escribir",
    "ejecutar",
    "delegar",
)
# These act on agents. Each is the `TOOL` of orchestrator/team/NAME.py, which needs the engine,
# so they are declared here, where settings can be checked against them without one.
_ON_AGENTS = (
    Declaration("preguntar", "team", subject="pregunta"),
    Declaration("abrir", "team"),
    Declaration("decir", "team", subject="agente"),
    Declaration("mirar", "team", subject="agente"),
    Declaration("despedir", "team", subject="agente"),
    Declaration("integrar", "change", subject="agente", paths=()),
    Declaration("conversar", "team", subject="agente"),
)

TOOLS: dict[str, Tool[Any, Context]] = {
    name: import_module(f"tools.{name}").TOOL for name in _ON_A_FOLDER
}
TEAM = {tool.name: tool for tool in _ON_AGENTS}
DECLARED: dict[str, Declaration] = {**TOOLS, **TEAM}

_WITH_PATHS = [tool for tool in DECLARED.values() if tool.paths is not None]
PATH_TOOLS = PathTools(
    read=tuple(tool.name for tool in _WITH_PATHS if tool.kind == "read"),
    change=tuple(tool.name for tool in _WITH_PATHS if tool.kind != "read"),
)
