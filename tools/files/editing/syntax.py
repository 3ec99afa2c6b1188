"""Whether an edit broke a file, found without running a program."""

import ast
import json
import sys
import tomllib
import warnings
from collections.abc import Callable
from functools import partial
from xml.parsers import expat

MAX_PARSED_CHARS = 300_000  # a parser holds up every other agent while it runs

_NAME = "<edited>"
warnings.filterwarnings("ignore", module=_NAME)


def _python(text: str) -> None:
    ast.parse(text, _NAME)


def _yaml(text: str) -> None:
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} (line {line})") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def _xml(text: str) -> None:
    expat.ParserCreate().Parse(text, True)


def _grammar(language: str) -> object:
    if language == "JavaScript":
        import tree_sitter_javascript

        return tree_sitter_javascript.language()
    if language == "Go":
        import tree_sitter_go

        return tree_sitter_go.language()
    if language == "Rust":
        import tree_sitter_rust

        return tree_sitter_rust.language()
    import tree_sitter_typescript

    if language == "TSX":
        return tree_sitter_typescript.language_tsx()
    return tree_sitter_typescript.language_typescript()


def _by_grammar(language: str, text: str) -> None:
    from tree_sitter import Language, Parser

    data = text.encode()
    node = Parser(Language(_grammar(language))).parse(data).root_node
    if not node.has_error:
        return
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    line = data.count(b"\n", 0, node.start_byte) + 1
    raise ValueError(f"a syntax error near line {line}")


_GRAMMARS = {
    **dict.fromkeys(("js", "mjs", "cjs", "jsx"), "JavaScript"),
    **dict.fromkeys(("ts", "mts", "cts"), "TypeScript"),
    "tsx": "TSX",
    "go": "Go",
    "rs": "Rust",
}
_PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"
_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    "py": (_PYTHON, _python),
    "pyi": (_PYTHON, _python),
    "json": ("JSON", json.loads),
    "toml": ("TOML", tomllib.loads),
    "yaml": ("YAML", _yaml),
    "yml": ("YAML", _yaml),
    "xml": ("XML", _xml),
    "svg": ("XML", _xml),
    **{end: (name, partial(_by_grammar, name)) for end, name in _GRAMMARS.items()},
}


def breakage(name: str, before: str, after: str) -> str | None:
    """A sentence if `after` does not parse, unless `before` did not either."""
    known = _PARSERS.get(name.rpartition(".")[2].lower())
    if not known or not after.strip() or max(len(before), len(after)) > MAX_PARSED_CHARS:
        return None
    language, parse = known
    fault = _fault(parse, after)
    if not fault:
        return None
    if not before.strip():
        return f"It does not parse as {language}: {fault}."
    return None if _fault(parse, before) else f"It no longer parses as {language}: {fault}."


def _fault(parse: Callable[[str], object], text: str) -> str | None:
    try:
        parse(text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except (RecursionError, MemoryError):  # too deep for this parser, which says nothing of it
        return None
    except (ValueError, expat.ExpatError) as error:
        return str(error)
    return None
