"""Imports of an SDK only what is used.

Its `__init__` files gather a class for every shape of every API: thousands, and a third of the
daemon's memory. Here each name is imported when it is first asked for. A name that `__init__`
does not plainly import makes it run whole, so every name is still found.
"""

import ast
import sys
from collections.abc import Sequence
from importlib import import_module  # noqa: TID251  (only of the SDK)
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def import_on_demand(sdk: str) -> None:
    """Call it before the SDK's first import."""
    sys.meta_path.insert(0, _Finder(sdk))


class _Finder:
    def __init__(self, sdk: str) -> None:
        self.sdk = sdk

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.sdk and not name.startswith(f"{self.sdk}.types"):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, package: ModuleType) -> None:
        origins, run_whole = _origins(self.get_data(self.path)), super().exec_module

        def find(name: str) -> Any:
            if name in origins:
                module, original = origins[name]
                return getattr(import_module(module, self.name), original)
            if PathFinder.find_spec(f"{self.name}.{name}", package.__path__):
                return import_module(f".{name}", self.name)
            del vars(package)["__getattr__"]
            run_whole(package)
            return getattr(package, name)

        vars(package)["__getattr__"] = find


def _origins(source: bytes) -> dict[str, tuple[str, str]]:
    """For each `from MODULE import NAME as ALIAS`: by alias, the module and the name."""
    return {
        imported.asname or imported.name: ("." * line.level + line.module, imported.name)
        for line in ast.parse(source).body
        if isinstance(line, ast.ImportFrom) and line.module
        for imported in line.names
    }
