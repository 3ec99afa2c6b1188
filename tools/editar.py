"""`editar`: replaces the one exact match, or all. A near match is pointed at, never applied."""

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from tools.edits import Edit, edit_tool, require_read
from tools.files import paths, ruled
from tools.files.atomic import Version
from tools.files.paths import Place
from tools.files.search import listing
from tools.files.secrets import MASK, mask
from tools.files.text import MAX_FILE_BYTES, plain, readable, splice_all
from tools.tool import Arguments, Context, Tool, ToolError

MAX_MATCHES_NAMED = 10
MAX_FURTHER_EDITS = 100


class Replacement(Arguments):
    viejo: str
    nuevo: str
    todas: bool | None = Field(None, description="every match")


class Editar(Replacement, Edit):
    # The rest of a `MultiEdit`. No prompt offers it, since several calls in a turn do as well.
    luego: SkipJsonSchema[list[Replacement]] = Field([], max_length=MAX_FURTHER_EDITS)


def admit(old: Version, place: Place, context: Context) -> None:
    """An exact match is proof enough. But whether a text matches tells what the file holds."""
    if paths.is_unreadable(place, context):
        raise ToolError(f"A rule denies reading {place.path}, so editar cannot match text in it.")
    if place.secret:
        require_read(old, place, context)


def rewrite(call: Editar, text: str | None, place: Place, context: Context) -> str:
    if text is None:
        raise listing.missing(place, context, "escribir creates a file.")
    for number, replacement in enumerate([call, *call.luego], 1):
        try:
            text = _replaced(replacement, text, place, context)
        except ToolError as error:
            if not call.luego:
                raise
            raise ToolError(f"No edit was made, because number {number} failed: {error}") from None
    return text


def _replaced(call: Replacement, text: str, place: Place, context: Context) -> str:
    if not call.viejo:
        raise ToolError(
            "viejo is empty. Copy into it the text to replace. To add text, put the line next to "
            "it in viejo, and that line with your text in nuevo."
        )
    if call.viejo == call.nuevo:
        raise ToolError("viejo and nuevo are the same, so nothing would change.")
    shown, old = plain(text), plain(call.viejo)
    starts = _find_all(shown, old)
    if not starts:
        hint = _hint(shown, old, plain(call.nuevo), place, context)
        raise ToolError(f"viejo is not in {place.path}. {hint}")
    if len(starts) > 1 and not call.todas:
        named = starts[:MAX_MATCHES_NAMED]
        count = len(starts) if named == starts else f"over {MAX_MATCHES_NAMED}"
        *lines, last = (str(shown.count("\n", 0, start) + 1) for start in named)
        raise ToolError(
            f"viejo has {count} matches in {place.path}, at lines {', '.join(lines)} and {last}. "
            "Add the text around the one you mean, or set todas."
        )
    if shown.count(old) * len(call.nuevo) > MAX_FILE_BYTES:
        raise ToolError(f"The result is over the {MAX_FILE_BYTES:,} bytes that can be edited.")
    return splice_all(text, old, call.nuevo)


def _find_all(text: str, part: str) -> list[int]:
    """Overlapping matches count: `aa` is twice in `aaa`."""
    starts: list[int] = []
    start = -1
    while len(starts) <= MAX_MATCHES_NAMED and (start := text.find(part, start + 1)) >= 0:
        starts.append(start)
    return starts


def _hint(text: str, old: str, new: str, place: Place, context: Context) -> str:
    if MASK in old or "\ufffd" in old:
        return "It holds a mark for text that you cannot see. Match the text around that."
    advice = "Copy the text exactly, with its spaces and tabs."
    if place.secret or ruled.asks_to_read(place, context):
        return advice
    if "\r" in text and "\n" not in text:
        return "The file's lines end in CR alone: write \\r between them."
    from tools.files.editing import nearest

    text = mask(readable(text), context.secrets)
    hint = nearest.describe(text, old) or f"Nothing in it is alike. {advice}"
    if new.strip() and new not in old and text.count(new) == 1:
        line = text.count("\n", 0, text.find(new)) + 1
        return f"nuevo is there already, at line {line}. {hint}"
    return hint


TOOL: Tool[Editar, Context] = edit_tool(
    "editar", "Replace the one exact match of viejo with nuevo.", Editar, admit, rewrite
)
