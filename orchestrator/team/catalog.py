"""The team's tools, in the order offered."""

from typing import Any

from orchestrator.team import abrir, conversar, decir, despedir, integrar, mirar
from orchestrator.team.context import TeamContext
from tools.tool import Tool

TOOLS: dict[str, Tool[Any, TeamContext]] = {
    module.TOOL.name: module.TOOL for module in (abrir, decir, mirar, despedir, integrar, conversar)
}
