"""The tools that work on a folder, in the order offered. A new one is a file, and its name here."""

from typing import Any

from tools import buscar, delegar, editar, ejecutar, escribir, leer
from tools.tool import Context, Tool

TOOLS: dict[str, Tool[Any, Context]] = {
    module.TOOL.name: module.TOOL for module in (leer, buscar, editar, escribir, ejecutar, delegar)
}
