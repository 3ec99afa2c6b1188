"""A call as an editor draws it, from its `CallView`. Pure."""

import os
import re
from contextlib import suppress
from typing import Any

import msgspec
from acp import schema as s

from projections.views.call import CallView
from projections.views.display import first_line, hunk_lines
from projections.wire.api import QuestionView

KINDS = {
    "leer": "read",
    "buscar": "search",
    "editar": "edit",
    "escribir": "edit",
    "integrar": "edit",
    "ejecutar": "execute",
    "delegar": "think",
    "mcp_find": "search",
}
ON_A_FILE = ("leer", "editar", "escribir")


def begun(call: CallView, folder: str, by: str = "") -> dict[str, Any]:
    """The fields of a tool call. `by` is a colleague that makes it."""
    title = first_line(f"{call.verb} {call.subject}")
    fields: dict[str, Any] = {
        "title": f"{by}: {title}" if by else title,
        "kind": KINDS.get(call.tool, "other"),
        "status": "pending",
    }
    with suppress(ValueError, RecursionError):
        fields["raw_input"] = msgspec.json.decode(call.input)
    if call.tool in ON_A_FILE and call.subject:
        fields["locations"] = [s.ToolCallLocation(path=_absolute(folder, call.subject))]
    return fields


def ended(call: CallView, folder: str, whole_diff: str = "") -> dict[str, Any]:
    """`whole_diff` is the one that the user allowed: the log may have cut the call's own."""
    failed = call.state == "failed" or bool(call.exit)
    fields: dict[str, Any] = {"status": "failed" if failed else "completed"}
    if call.diff and not failed:
        fields |= _changes(whole_diff or call.diff, folder)
    else:
        fields["content"] = [fenced(call.output)]
        if call.paths:
            fields["locations"] = [
                s.ToolCallLocation(path=_absolute(folder, p)) for p in call.paths
            ]
    fields["content"] += [_text(text) for text in (*call.losses, *call.facts.warnings)]
    return fields


def asking(question: QuestionView, folder: str) -> dict[str, Any]:
    """All that the user must see to decide."""
    fields: dict[str, Any] = {"content": []}
    if question.is_diff:
        fields = _changes(question.preview, folder)
    elif question.preview:
        fields["content"].append(fenced(question.preview))
    if question.why or question.kind != "permission":
        fields["content"].insert(0, fenced(question.text))
    return fields


def answers(question: QuestionView) -> list[s.PermissionOption]:
    """Each id is the answer that the daemon takes."""
    offered = [s.PermissionOption(option_id="yes", name="Yes", kind="allow_once")]
    if question.rules:
        name = f"Always: {', '.join(question.rules_in_words)}"
        offered.append(s.PermissionOption(option_id="always", name=name, kind="allow_always"))
    return [*offered, s.PermissionOption(option_id="no", name="No", kind="reject_once")]


def fenced(text: str, language: str = "") -> s.ContentToolCallContent:
    """Editors read Markdown, and a file's or a command's text must stay text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return _text(f"{fence}{language}\n{text.rstrip()}\n{fence}")


def _text(text: str) -> s.ContentToolCallContent:
    return s.ContentToolCallContent(type="content", content=s.TextContentBlock(text=text))


def _absolute(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _changes(diff: str, folder: str) -> dict[str, Any]:
    """One file's diff as its hunks. Any other, such as one that was cut, is shown as text."""
    as_text = {"content": [fenced(diff, "diff")]}
    head, _, body = diff.partition("\n@@ ")
    names = head.split("\n")
    if not body or len(names) != 2 or not names[1].startswith("+++ b/"):
        return as_text
    path = _absolute(folder, names[1].removeprefix("+++ b/"))
    content, places = [], []
    for hunk in f"@@ {body}".replace("\n@@ ", "\n\0@@ ").split("\0"):
        header, *rows = hunk.removesuffix("\n").split("\n")
        lines = hunk_lines(header)
        if not lines or any(row[:1] not in (" ", "+", "-", "\\") for row in rows):
            return as_text
        old, new = _side(rows, "-"), _side(rows, "+")
        is_new = lines[0].stop == 0
        content.append(
            s.FileEditToolCallContent(path=path, new_text=new, old_text=None if is_new else old)
        )
        context = next((number for number, row in enumerate(rows) if row[0] != " "), 0)
        places.append(s.ToolCallLocation(path=path, line=lines[1].start + context))
    return {"content": content, "locations": places}


def _side(rows: list[str], sign: str) -> str:
    lines: list[str] = []
    for row, following in zip(rows, [*rows[1:], ""], strict=True):
        if row[0] in (" ", sign):
            lines.append(row[1:] if following.startswith("\\") else f"{row[1:]}\n")
    return "".join(lines)
