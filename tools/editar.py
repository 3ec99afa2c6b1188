"""`editar`: replaces the one exact match. A near match is pointed at, never applied."""

from bisect import bisect_left

from tools.edits import Edit, edit_tool
from tools.files.paths import Place
from tools.files.secrets import MASK, mask
from tools.files.text import plain, readable, splice
from tools.tool import Context, Tool, ToolError

MAX_MATCHES_NAMED = 10
MAX_HINT_CHARS = 200
MIN_LIKENESS_PERCENT = 50


class Editar(Edit):
    viejo: str
    nuevo: str


def rewrite(call: Editar, text: str | None, place: Place, context: Context) -> str:
    if text is None:
        raise ToolError(f"{place.path} does not exist. Create it with escribir.")
    if not call.viejo:
        raise ToolError("viejo is empty. Give the text to replace, or use escribir.")
    if call.viejo == call.nuevo:
        raise ToolError("viejo and nuevo are the same, so nothing would change.")
    shown, old = plain(text), plain(call.viejo)
    starts = _find_all(shown, old)
    if not starts:
        raise ToolError(f"viejo is not in {place.path}. {_hint(shown, old, place, context)}")
    if len(starts) > 1:
        named = starts[:MAX_MATCHES_NAMED]
        count = len(starts) if named == starts else f"over {MAX_MATCHES_NAMED}"
        *lines, last = (str(shown.count("\n", 0, start) + 1) for start in named)
        raise ToolError(
            f"viejo has {count} matches in {place.path}, at lines {', '.join(lines)} and {last}. "
            "Add the text around the one you mean."
        )
    return splice(text, starts[0], starts[0] + len(old), call.nuevo)


def _find_all(text: str, part: str) -> list[int]:
    """Overlapping matches count: `aa` is twice in `aaa`."""
    starts: list[int] = []
    start = -1
    while len(starts) <= MAX_MATCHES_NAMED and (start := text.find(part, start + 1)) >= 0:
        starts.append(start)
    return starts


def _hint(text: str, old: str, place: Place, context: Context) -> str:
    if MASK in old or "\ufffd" in old:
        return "It holds a mark for text that you cannot see. Match the text around that."
    advice = "Copy the text exactly, with its spaces and tabs."
    if place.secret:
        return advice
    if "\r" in text and "\n" not in text:
        return "The file's lines end in CR alone: write \\r between them."
    text = mask(readable(text), context.secrets)
    lines = text.split("\n")
    if (index := _nearest_line(text, lines, old)) is None:
        return advice
    return f"{advice} The nearest is line {index + 1}:\n{lines[index][:MAX_HINT_CHARS]}"


def _nearest_line(text: str, lines: list[str], old: str) -> int | None:
    """Where the file parts from `old` after a whole line, else the line most like its first."""
    start = old[: bisect_left(range(len(old)), True, key=lambda n: old[: n + 1] not in text)]
    if start.rpartition("\n")[0].strip():
        return text.count("\n", 0, text.find(start) + len(start))
    from rapidfuzz import fuzz, process

    near = process.extractOne(
        old.strip().partition("\n")[0][:MAX_HINT_CHARS],
        lines,
        scorer=fuzz.ratio,
        processor=str.strip,
        score_cutoff=MIN_LIKENESS_PERCENT,
    )
    return near[2] if near else None


TOOL: Tool[Editar, Context] = edit_tool(
    "editar",
    "Replace the one exact match of viejo with nuevo, in a file you have read.",
    Editar,
    rewrite,
)
