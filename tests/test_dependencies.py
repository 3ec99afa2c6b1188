"""Dependencies are used by their public names only, so that none needs a pin to one version."""

import ast
import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("events", "projections", "tools", "orchestrator", "cli", "canvas", "orq_entry")
# Documented, despite the underscore.
PUBLIC = {"_replace", "_make", "_asdict", "_fields", "_exit"}
# Python's own, each explained where it is used.
EXCEPTIONS = {"_signal", "_transport"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC | EXCEPTIONS


def private_uses(sources):
    """Private modules and names that are imported, and private attributes that no source sets."""
    nodes = [(name, node) for name, text in sources.items() for node in ast.walk(ast.parse(text))]
    ours = set()
    for _, node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                ours.add(name)
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                ours.add(name)
    for source, node in nodes:
        match node:
            case ast.Import(aliases):
                used = [part for alias in aliases for part in alias.name.split(".")]
            case ast.ImportFrom(module, aliases) if module.split(".")[0] not in PACKAGES:
                used = [*module.split("."), *(alias.name for alias in aliases)]
            case ast.Attribute(ast.Name("self"), name):
                used = [] if name in ours else [name]
            case ast.Attribute(_, name):
                used = [name]
            case _:
                used = []
        yield from (f"{source}:{node.lineno} {name}" for name in used if is_private(name))


def source_texts():
    files = (file for package in PACKAGES for file in (CHECKOUT / package).rglob("*.py"))
    return {file: file.read_text() for file in files}


def test_no_private_name_of_a_dependency_is_used():
    assert list(private_uses(source_texts())) == []


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as in Debian 12, that matches too much. An atomic group does not."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{.*\})\+")
    assert [file for file, text in source_texts().items() if possessive.search(text)] == []


def test_each_way_to_reach_one_is_seen():
    lines = ["import a._b", "from a._b import c", "from a import _c", "self.db._run()", "self._x"]
    assert len(list(private_uses(dict(enumerate(lines))))) == len(lines)
