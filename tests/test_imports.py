"""The import rules that pyproject.toml's contracts cannot state."""

import ast
import tomllib

import grimp
import pytest
from forking import CHECKOUT

from tools import catalog

PURE = ("orchestrator.rules", "projections")
# All that they may use, also through other modules of orq's: a whole module, or one name of it.
# Add nothing that does I/O, reads a clock or the environment, or draws a random number.
ALLOWED = {
    *("collections", "dataclasses", "enum", "functools", "itertools", "math", "typing"),
    *("difflib", "hashlib", "re", "stat", "textwrap", "unicodedata", "zlib"),
    *("contextlib.suppress", "pathlib.PurePath", "pathlib.PurePosixPath"),
    *("msgspec", "pathspec", "rapidfuzz"),
}
IMPURE_BUILTINS = {"open", "print", "input", "eval", "exec", "__import__"}
CONFIG = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PACKAGES = CONFIG["tool"]["importlinter"]["root_packages"]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*PACKAGES, cache_dir=None)


def source_of(module):
    path = CHECKOUT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()


def is_allowed(name):
    return any(f"{name}.".startswith(f"{allowed}.") for allowed in (*ALLOWED, *PACKAGES))


def impurities(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                found += [name.name for name in names]
            case ast.ImportFrom(module=module, names=names, level=0):
                found += [f"{module}.{name.name}" for name in names]
            case ast.Call(func=ast.Name(id=name)) if name in IMPURE_BUILTINS:
                found.append(f"{name}()")
            case ast.AsyncFunctionDef(name=name):
                found.append(f"async def {name}")
    return [name for name in found if not is_allowed(name)]


def test_rules_and_projections_use_only_what_is_known_to_be_pure(graph):
    modules = set()
    for package in PURE:
        modules |= graph.find_descendants(package)
        modules |= graph.find_upstream_modules(package, as_package=True)
    assert {"orchestrator.rules.loop", "events.codec"} <= modules
    found = {module: impurities(source_of(module)) for module in modules}
    assert not {module: names for module, names in found.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        "import reprlib",
        "from pathlib import Path",
        "import pathlib",
        "def today():\n    from datetime import date",
        "open('file')",
        "async def wait(): ...",
    ],
)
def test_what_is_not_on_the_list_is_impure(source):
    assert impurities(source)


def test_no_package_imports_anything_itself(graph):
    """The check for cycles compares siblings, so it would miss one through an `__init__.py`."""
    packages = filter(graph.find_children, graph.modules)
    assert not [name for name in packages if graph.find_modules_directly_imported_by(name)]


def test_no_module_imports_the_table_that_loads_it_by_name(graph):
    """The contracts cannot see these imports. Ruff allows `import_module` nowhere else."""
    for name in catalog.TOOLS:
        assert not graph.find_shortest_chain(f"tools.{name}", "tools.catalog")
    for name in catalog.TEAM:
        tool = f"orchestrator.team.{name}"
        assert not graph.find_shortest_chain(tool, "orchestrator.team.catalog")
    assert not graph.find_modules_that_directly_import("cli.main")
