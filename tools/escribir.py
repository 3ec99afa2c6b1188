"""`escribir`: creates or replaces a file. One that exists keeps its encoding and line ends."""

from tools.edits import Edit, edit_tool
from tools.paths import Place
from tools.text import plain, splice
from tools.tool import Context, Tool, ToolError

END_CHARS = 200


class Escribir(Edit):
    contenido: str


def rewrite(call: Escribir, text: str | None, place: Place, context: Context) -> str:
    if not text:
        return call.contenido
    old, new = plain(text), plain(call.contenido)
    # What a model writes back after it has read only the first page.
    paged = len(old) > context.max_output_bytes
    if paged and len(new) < len(old) and old[-END_CHARS:].strip() not in new:
        raise ToolError(
            f"{place.path} is longer than a page, and this would drop its end. Use editar. "
            "To replace it whole, remove it with a command first."
        )
    return splice(text, 0, len(old), call.contenido)


TOOL: Tool[Escribir, Context] = edit_tool(
    "escribir",
    "Create a file and its folders, or replace a whole file you have read.",
    Escribir,
    rewrite,
)
