"""Front matter as people publish it: YAML, except that a description may be any text.

It is read field by field, so that a mistake has a line and never hides a list of tools.
"""

import re
from collections.abc import Callable, Container
from textwrap import dedent
from typing import Any

from orchestrator.errors import BadInput

MAX_FRONT_MATTER_CHARS = 50_000
OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
FIELD = re.compile(r"[\"']?([A-Za-z][\w-]*)[\"']?[ \t]*:(.*)")
INDENTED_TOOLS = re.compile(r"\s+(\w*tools)\s*:", re.IGNORECASE)


def split(
    text: str, path: str, is_field: Callable[[str], bool], texts: Container[str] = ("description",)
) -> tuple[dict[str, Any], str]:
    """The fields and the body. Scalars are text; `maxTurns` and `max_turns` are `maxturns`.

    A field in `texts` that is no scalar is given as it was written.
    """
    if not (opening := OPENING.match(text)):
        raise BadInput(
            f"{path}, line 1: an agent file starts with front matter, between --- lines."
        )
    first = opening[0].count("\n")
    if not (closing := CLOSING.search(text, opening.end())):
        raise BadInput(f"{path}, line {first}: this --- has no closing --- line.")
    head = dedent(text[opening.end() : closing.start()].replace("\xa0", " ").expandtabs(2))
    if len(head) > MAX_FRONT_MATTER_CHARS:
        raise BadInput(f"{path}: the front matter is over {MAX_FRONT_MATTER_CHARS:,} characters.")
    fields = {}
    for key, number, lines in _chunks(head, path, first + 1, is_field):
        where, value = f"{path}, line {number}", _value(key, lines, key in texts)
        if key in fields:
            raise BadInput(f"{where}: {key} is given twice.")
        if value is None and is_field(key):
            raise BadInput(f"{where}: {key} is not valid YAML.")
        fields[key] = value
    return fields, text[closing.end() :].strip()


def _chunks(
    head: str, path: str, first: int, is_field: Callable[[str], bool]
) -> list[tuple[str, int, list[str]]]:
    """Where the whole is not YAML, a description runs on: its examples look like fields."""
    loose = _yaml(head) is None
    chunks: list[tuple[str, int, list[str]]] = []
    for number, line in enumerate(head.split("\n"), first):
        field = FIELD.match(line)
        key = re.sub("[-_]", "", field[1]).lower() if field else ""
        runs_on = loose and bool(chunks) and chunks[-1][0] == "description"
        if field and (not runs_on or is_field(key)):
            chunks.append((key, number, [field[2].strip()]))
        elif loose and (stray := INDENTED_TOOLS.match(line)):
            raise BadInput(
                f"{path}, line {number}: {stray[1]} is indented. Start it at the margin."
            )
        elif line.startswith("#") and not runs_on:
            continue
        elif chunks:
            chunks[-1][2].append(line)
        elif line.strip():
            raise BadInput(f"{path}, line {number}: expected `field: value`.")
    return chunks


def _value(key: str, lines: list[str], is_text: bool) -> Any:
    text = "\n".join(lines)
    read = _yaml(f"value: {text}")
    value = read["value"] if isinstance(read, dict) and list(read) == ["value"] else None
    quoted = text.lstrip().startswith(("'", '"', "|", ">"))
    loses_words = key == "description" and "#" in text and not quoted
    if is_text and (loses_words or not isinstance(value, str)):
        return "\n".join(line.strip() for line in lines)
    return "*" if text.strip() == "*" else value


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return None
