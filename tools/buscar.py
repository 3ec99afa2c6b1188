"""`buscar`: ripgrep over the project. It shows nothing that `leer` would ask for or be denied."""

import asyncio
import os
import re
import selectors
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pydantic import Field

from events.rule import ANY_NAME
from events.values import Facts, Need, Plan
from tools.files import paths
from tools.files.secrets import is_secret_file, mask, mask_head
from tools.git import layout
from tools.tool import Arguments, Context, Outcome, OutOfBounds, Tool, ToolError

MAX_PATTERN_CHARS = 4_000
MAX_SHOWN_MATCHES = 200
MAX_COUNTED_MATCHES = 2_000  # the search ends here
MAX_LINE_CHARS = 300
MAX_SECONDS = 60
POLL_SECONDS = 0.1
NOTE_BYTES = 200

_OPTIONS = (
    *("--no-config", "--no-messages", "--hidden", "--crlf"),
    *("--with-filename", "--line-number", "--null", f"--max-count={MAX_COUNTED_MATCHES}"),
    *(f"--max-columns={MAX_LINE_CHARS}", "--max-columns-preview"),
    "--glob=!.git",
    "--glob=!*\n*",  # its matches would be taken for another file's
)
_MATCH = re.compile(rb"\./([^\0]+)\0(\d+):(.*)", re.DOTALL)
_LONG_LINE = " [... omitted end of long line]"
# Threads of their own, so that many slow searches hold up no read or edit.
_SEARCHES = ThreadPoolExecutor(8, "buscar")

Match = tuple[str, int, bytes]  # path, line number, text


class Buscar(Arguments):
    patron: str = Field(min_length=1, max_length=MAX_PATTERN_CHARS)
    ruta: str | None = None


async def inspect(call: Buscar, context: Context) -> Plan:
    place = paths.resolve(call.ruta or ".", context)
    if place.secret and not os.path.isdir(place.real):
        raise OutOfBounds(f"{place.path} holds secrets, so buscar skips it. leer asks the user.")
    aliases: tuple[str, ...] = (place.alias,) if place.alias else ()
    if os.path.isdir(place.real):  # a rule that covers all that is in it denies the search
        aliases += (os.path.normpath(f"{place.path}/{ANY_NAME}"),)
    return Plan(needs=(Need("buscar", "read", place.path, aliases, free=True),))


async def run(call: Buscar, plan: Plan, context: Context, stop: asyncio.Event) -> Outcome:
    place = paths.confirm(paths.resolve(call.ruta or ".", context), plan, context)
    left = threading.Event()
    try:
        return await asyncio.get_running_loop().run_in_executor(
            _SEARCHES, _search, call.patron, place, context, lambda: stop.is_set() or left.is_set()
        )
    finally:
        left.set()


@cache
def ripgrep() -> str:
    """orq's own copy comes first: an application's scripts are seldom on PATH."""
    folders = (os.path.dirname(sys.executable), sysconfig.get_path("scripts"), *os.get_exec_path())
    if found := shutil.which("rg", path=os.pathsep.join(filter(os.path.isabs, folders))):
        return found
    raise ToolError("ripgrep (rg) is not installed. Search with a command instead.")


def _search(
    pattern: str, place: paths.Place, context: Context, stopped: Callable[[], bool]
) -> Outcome:
    if not os.path.exists(place.real):
        raise paths.missing(place)
    if not os.path.isdir(place.real) and not os.path.isfile(place.real):
        raise ToolError(f"{place.path} is a pipe or a device, not a file.")
    with subprocess.Popen(
        _command(pattern, place, context.env),
        cwd=place.folder,
        env={},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            matches, remarks = _collect(_output(process, stopped), context)
        finally:
            process.kill()
    if not matches and remarks.startswith("rg: "):
        raise ToolError(f"patron is not a valid one-line Rust regex. {remarks[4:]}")
    if not matches and "binary file matches" in remarks and os.path.isfile(place.real):
        return Outcome(f"{place.path} matches, but is binary.")
    return Outcome(_report(matches, context), facts=Facts(matches=len(matches)))


def _command(pattern: str, place: paths.Place, env: dict[str, str]) -> list[str]:
    # ripgrep's own search for the user's ignore file misses some of the ways to name one.
    command = [ripgrep(), *_OPTIONS, "--no-ignore-global"]
    user_ignore = layout.rule_files(place.folder, env, trust_repository=True).ignore
    if os.path.isfile(user_ignore):
        command.append(f"--ignore-file={user_ignore}")
    if not os.path.exists(f"{place.folder}/.git"):
        # With no repository to bound them, ignore files above the project would apply too.
        command += ["--no-require-git", "--no-ignore-parent"]
        if place.path != "." and os.path.isfile(f"{place.folder}/.gitignore"):
            command.append("--ignore-file=.gitignore")
    target = "./" if place.path == "." else f"./{place.path}"
    return [*command, "--regexp", pattern.replace("\0", r"\x00"), "--", target]


def _output(process: subprocess.Popen[bytes], stopped: Callable[[], bool]) -> Iterator[bytes]:
    """The process's lines, for as long as they are wanted."""
    deadline, rest = time.monotonic() + MAX_SECONDS, b""
    with selectors.DefaultSelector() as selector:
        pipe = selector.register(process.stdout or -1, selectors.EVENT_READ).fd
        while not stopped():
            if time.monotonic() > deadline:
                raise ToolError(f"The search took over {MAX_SECONDS} s. Give a narrower ruta.")
            if selector.select(POLL_SECONDS):
                if not (chunk := os.read(pipe, 65_536)):
                    return
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines
    raise ToolError("Interrupted.")


def _collect(lines: Iterator[bytes], context: Context) -> tuple[list[Match], str]:
    """The matches that may be shown, and the first of whatever else ripgrep said."""
    denied = context.denied("read")
    matches: list[Match] = []
    remarks: list[bytes] = []
    last, path, hidden = b"", "", True
    for line in lines:
        if not (found := _MATCH.match(line)):
            if len(remarks) < 8:
                remarks.append(line)
            continue
        if found[1] != last:
            last, path = found[1], os.fsdecode(found[1])
            state = paths.is_state(f"{context.folder}/{path}", context)
            hidden = state or is_secret_file(path) or denied.covers(path)
        if not hidden:
            matches.append((path, int(found[2]), found[3]))
            if len(matches) == MAX_COUNTED_MATCHES:
                break
    return matches, b"\n".join(remarks).decode(errors="replace")


def _report(matches: list[Match], context: Context) -> str:
    if not matches:
        return "No matches. Ignored, binary and secret files are not searched."
    lines, room = [], context.max_output_bytes - NOTE_BYTES
    for path, number, data in sorted(matches)[:MAX_SHOWN_MATCHES]:
        text = data.decode(errors="replace").removesuffix("\r")
        if text.endswith(_LONG_LINE):
            text = mask_head(text.removesuffix(_LONG_LINE), context.secrets) + " [line cut]"
        line = mask(f"{path}:{number}: {text}", context.secrets)
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            break
        lines.append(line)
    if len(lines) < len(matches):
        more = " or more" * (len(matches) == MAX_COUNTED_MATCHES)
        lines.append(f"[Cut: {len(lines)} of {len(matches)}{more} matches. Narrow patron or ruta.]")
    return "\n".join(lines)


TOOL: Tool[Buscar, Context] = Tool(
    name="buscar",
    kind="read",
    description="Search file contents by regex (ripgrep), under ruta if given. "
    "Returns path:line: text.",
    arguments=Buscar,
    inspect=inspect,
    run=run,
    subject="patron",
    paths=(),  # a folder with a secret file's name may be searched, so `inspect` gives the need
)
