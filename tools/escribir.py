"""`escribir`: creates or replaces a file. One that exists keeps its encoding and line ends."""

from tools.edits import Edit, edit_tool
from tools.paths import Place
from tools.text import plain, splice
from tools.tool import Context, Tool


class Escribir(Edit):
    contenido: str


def rewrite(call: Escribir, text: str | None, place: Place, context: Context) -> str:
    return splice(text, 0, len(plain(text)), call.contenido) if text else call.contenido


TOOL: Tool[Escribir, Context] = edit_tool(
    "escribir",
    "Create a file and its folders, or replace a whole file you have read.",
    Escribir,
    rewrite,
)
