"""`escribir`: creates or replaces a file. One that exists keeps its encoding and line ends."""

from tools.edits import Edit, edit_tool, require_read
from tools.files.paths import Place
from tools.files.seen import WHOLE, Seen
from tools.files.text import plain, splice
from tools.tool import Context, Tool, ToolError


class Escribir(Edit):
    contenido: str


def rewrite(call: Escribir, text: str | None, place: Place, context: Context) -> str:
    if not text:
        return call.contenido
    if (lines := Seen.of(place.path, context).lines) != WHOLE:
        raise ToolError(
            f"You have read only part of {place.path}, and this would drop the rest. "
            f"Use editar, or first read it to its end from desde={lines + 1}."
        )
    return splice(text, 0, len(plain(text)), call.contenido)


TOOL: Tool[Escribir, Context] = edit_tool(
    "escribir",
    "Create a file and its folders, or replace one you have read.",
    Escribir,
    require_read,
    rewrite,
)
