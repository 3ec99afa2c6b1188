"""`buscar`: ripgrep over the project. It shows nothing that `leer` would ask for or be denied."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from pydantic import Field

from events.rule import ANY_NAME, denied_paths
from events.values import Facts, Need, Plan
from events.words import some
from tools.files import paths, ruled
from tools.files.search import listing
from tools.files.search.globs import Glob
from tools.files.secrets import mask, mask_head
from tools.tool import Arguments, Context, Outcome, OutOfBounds, Tool, ToolError

MAX_PATTERN_CHARS = 4_000
MAX_SHOWN_MATCHES = 200
MAX_COUNTED_MATCHES = 2_000  # the search ends here
MAX_CONTEXT_LINES = 100
MAX_LINE_CHARS = 300
MAX_REMARKS = 8
MAX_NAMED_PATHS = 5
NOTE_BYTES = 200

_OPTIONS = (
    *("--crlf", "--with-filename", "--line-number", "--null", "--no-context-separator"),
    *(f"--max-columns={MAX_LINE_CHARS}", "--max-columns-preview"),
)
_LINE = re.compile(rb"\./([^\0]+)\0(\d+)([:-])(.*)", re.DOTALL)
_FILE = re.compile(rb"\./(.+)()()()", re.DOTALL)
_PATH_LIKE = re.compile(r"[\w-]+[./][\w./-]*")
_LONG_LINE = " [... omitted end of long line]"
# Threads of their own, so that many slow searches hold up no read or edit.
_SEARCHES = ThreadPoolExecutor(8, "buscar")


class Buscar(Arguments):
    patron: str | None = Field(None, max_length=MAX_PATTERN_CHARS)
    ruta: str | None = None
    glob: str | None = Field(None, max_length=MAX_PATTERN_CHARS)
    contexto: int | None = Field(None, ge=0, le=MAX_CONTEXT_LINES, description="lines around")
    solo_rutas: bool | None = None

    @property
    def names_only(self) -> bool:
        return bool(self.solo_rutas) or not self.patron


class Row(NamedTuple):
    path: str
    number: int
    matches: bool  # else it stands near a match
    text: bytes


async def inspect(call: Buscar, context: Context) -> Plan:
    place = paths.resolve(call.ruta or ".", context)
    if place.secret and not os.path.isdir(place.real):
        raise OutOfBounds(f"{place.path} holds secrets, so buscar skips it. leer asks the user.")
    aliases = place.aliases
    if os.path.isdir(place.real):  # a rule that covers all that is in it denies the search
        aliases += (os.path.normpath(f"{place.path}/{ANY_NAME}"),)
    return Plan(needs=(Need("buscar", "read", place.path, aliases, free=True),))


async def run(call: Buscar, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    place = paths.confirm(paths.resolve(call.ruta or ".", context), plan, context)
    unasked = ruled.unasked(plan, context) if call.patron else ()
    skipped = denied_paths(unasked, "read", context.path_tools).patterns
    if skipped:
        context = ruled.as_allowed(plan, context)
    left = threading.Event()
    try:
        outcome = await asyncio.get_running_loop().run_in_executor(
            _SEARCHES, _search, call, place, context, lambda: stop.is_set() or left.is_set()
        )
    finally:
        left.set()
    if skipped and os.path.isdir(place.real):
        outcome.text += f"\n[Not searched: {' '.join(skipped)}. As ruta, they ask the user.]"
    return outcome


def _search(
    call: Buscar, place: paths.Place, context: Context, stopped: Callable[[], bool]
) -> Outcome:
    if not os.path.exists(place.real):
        raise listing.missing(place, context)
    if not os.path.isdir(place.real) and not os.path.isfile(place.real):
        raise ToolError(f"{place.path} is a pipe or a device, not a file.")
    glob = Glob(call.glob) if call.glob else None

    def shown_as(inside: str) -> str | None:
        if glob and not glob.matches(inside, inside.removeprefix(f"{place.inside}/")):
            return None
        file = place.at(inside)
        return file.path if listing.may_show(file, context) else None

    def found(*more: str) -> tuple[list[Row], str]:
        options = [*_options(call), *more, *(glob.ripgrep_options() if glob else [])]
        with closing(listing.lines(options, place, context, stopped)) as lines:
            return _collect(lines, _LINE if call.patron else _FILE, shown_as)

    rows, remarks = found()
    note = ""
    if not rows and remarks.startswith("rg: "):
        rows, _ = found("--fixed-strings")  # `def echo(` can mean only itself
        if not rows:
            raise ToolError(f"patron is not a valid one-line Rust regex. {remarks[4:]}")
        note = "\n[patron is no valid regex, so it was taken as plain text.]"
    if not rows and "binary file matches" in remarks and os.path.isfile(place.real):
        return Outcome(f"{place.path} matches, but is binary.")
    if not rows and _PATH_LIKE.fullmatch(call.patron or "") and os.path.isdir(place.real):
        with closing(listing.lines(["--files"], place, context, stopped)) as lines:
            wanted = os.fsencode(call.patron or "")
            named, _ = _collect((line for line in lines if wanted in line), _FILE, shown_as)
        if named:
            listed = some(sorted(row.path for row in named), MAX_NAMED_PATHS)
            note = f"\nThese files have it in their path, and leer reads them: {listed}"
    count = sum(row.matches for row in rows)
    return Outcome(_report(call, sorted(rows), count, context) + note, facts=Facts(matches=count))


def _options(call: Buscar) -> list[str]:
    if not call.patron:
        return ["--files"]
    options = [*_OPTIONS, "--regexp", call.patron.replace("\0", r"\x00")]
    if call.solo_rutas:
        return [*options, "--max-count=1"]
    return [*options, f"--max-count={MAX_COUNTED_MATCHES}", f"--context={call.contexto or 0}"]


def _collect(
    lines: Iterator[bytes], shape: re.Pattern[bytes], shown_as: Callable[[str], str | None]
) -> tuple[list[Row], str]:
    """The rows that may be shown, and the first of whatever else ripgrep said."""
    rows: list[Row] = []
    remarks: list[bytes] = []
    last, path, count = b"", None, 0
    for line in lines:
        if not (found := shape.match(line)):
            if len(remarks) < MAX_REMARKS:
                remarks.append(line)
            continue
        if found[1] != last:
            last, path = found[1], shown_as(os.fsdecode(found[1]))
        if path:
            rows.append(Row(path, int(found[2] or 0), found[3] != b"-", found[4]))
            count += rows[-1].matches
            if count == MAX_COUNTED_MATCHES:
                break
    return rows, b"\n".join(remarks).decode(errors="replace")


def _report(call: Buscar, rows: list[Row], count: int, context: Context) -> str:
    if not rows:
        nothing = "No matches" if call.patron else "No files"
        return f"{nothing}. Ignored, binary and secret files are not searched."
    lines, room, shown = [], context.max_output_bytes - NOTE_BYTES, 0
    for before, row in zip([None, *rows], rows, strict=False):
        if row.matches and shown == MAX_SHOWN_MATCHES:
            break
        follows = before is not None and (before.path, before.number + 1) == (row.path, row.number)
        in_block = follows and bool(call.contexto)
        line = row.path if call.names_only else _line(row, context, follows=in_block)
        line = mask(line, context.secrets)
        if call.contexto and before and not (follows or call.names_only):
            line = f"--\n{line}"
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            break
        lines.append(line)
        shown += row.matches
    if len(lines) < len(rows):
        total = f"{count} or more" if count == MAX_COUNTED_MATCHES else count
        unit = "files" if call.names_only else "matches"
        lines.append(f"[Cut: {shown} of {total} {unit}. Narrow patron, ruta or glob.]")
    return "\n".join(lines)


def _line(row: Row, context: Context, *, follows: bool) -> str:
    text = row.text.decode(errors="replace").removesuffix("\r")
    if text.endswith(_LONG_LINE):
        text = mask_head(text.removesuffix(_LONG_LINE), context.secrets) + " [line cut]"
    mark = ":" if row.matches else "-"
    line = f"{row.number}{mark}{text}"
    # A path on every line of a block would cost more tokens than the lines do.
    return line if follows else f"{row.path}{mark}{line}"


TOOL: Tool[Buscar, Context] = Tool(
    name="buscar",
    kind="read",
    description="Search files by regex (ripgrep). With no patron, list files.",
    arguments=Buscar,
    inspect=inspect,
    run=run,
    subject="patron",
    paths=(),  # a folder with a secret file's name may be searched, so `inspect` gives the need
)
