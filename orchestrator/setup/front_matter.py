"""Front matter as people publish it: YAML, except that a description may be any text."""

import re
from collections.abc import Collection
from typing import Any

from orchestrator.errors import BadInput

MAX_FRONT_MATTER_CHARS = 50_000
OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
FIELD = re.compile(r"([A-Za-z][\w-]*)[ \t]*:(.*)")


def plain_key(key: str) -> str:
    """`maxTurns`, `max_turns` and `Max-Turns` are one field."""
    return re.sub(r"[-_ ]", "", key).lower()


def split(text: str, path: str, known: Collection[str]) -> tuple[dict[str, Any], str]:
    """The fields by `plain_key`, every scalar as text, and the body."""
    if not (opening := OPENING.match(text)):
        raise BadInput(
            f"{path}, line 1: an agent file starts with front matter, between --- lines."
        )
    first = opening[0].count("\n")
    if not (closing := CLOSING.search(text, opening.end())):
        raise BadInput(f"{path}, line {first}: this --- has no closing --- line.")
    head = text[opening.end() : closing.start()]
    if len(head) > MAX_FRONT_MATTER_CHARS:
        raise BadInput(f"{path}: the front matter is over {MAX_FRONT_MATTER_CHARS:,} characters.")
    fields = _yaml(head)
    if fields is None or not isinstance(fields.get("description", ""), str):
        fields = _field_by_field(head, path, first, known)
    return fields, text[closing.end() :].strip()


def _yaml(text: str) -> dict[str, Any] | None:
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return {plain_key(k): v for k, v in fields.items()} if isinstance(fields, dict) else None


def _field_by_field(head: str, path: str, first: int, known: Collection[str]) -> dict[str, Any]:
    """A description runs to the next known field, since its examples look like fields."""
    chunks: list[tuple[str, int, list[str]]] = []
    for number, line in enumerate(head.split("\n"), first + 1):
        field = FIELD.match(line)
        in_description = bool(chunks) and chunks[-1][0] == "description"
        if field and (plain_key(field[1]) in known or not in_description):
            chunks.append((plain_key(field[1]), number, [field[2].strip()]))
        elif chunks:
            chunks[-1][2].append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise BadInput(f"{path}, line {number}: expected `field: value`.")
    fields = {}
    for key, number, lines in chunks:
        read = _yaml("value: " + "\n".join(lines)) or {}
        value = read["value"] if list(read) == ["value"] else None
        if key == "description" and not isinstance(value, str):
            value = "\n".join(line.strip() for line in lines)
        elif value is None and lines[0] == "*":
            value = "*"
        elif value is None and key in known:
            raise BadInput(f"{path}, line {number}: {key} is not valid YAML.")
        fields[key] = value
    return fields
