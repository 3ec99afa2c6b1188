"""The code of the team's tools, which tools/catalog.py lists."""

from importlib import import_module
from typing import Any

from orchestrator.team import abrir
from orchestrator.team.context import TeamContext
from tools import catalog
from tools.tool import Tool

TOOLS: dict[str, Tool[Any, TeamContext]] = {
    name: import_module(f"orchestrator.team.{name}").TOOL for name in catalog.TEAM
}


def offered(with_workers: bool) -> list[Tool[Any, TeamContext]]:
    if with_workers:
        return list((TOOLS | {abrir.TOOL.name: abrir.WITH_WORKERS}).values())
    return list(TOOLS.values())
