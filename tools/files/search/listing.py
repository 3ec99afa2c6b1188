"""Runs ripgrep over a folder, and knows which of its files an agent may be shown."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice

from tools.files import paths
from tools.files.search.ripgrep import find_ripgrep
from tools.git import layout
from tools.tool import Context, ToolError

MAX_SECONDS = 60
POLL_SECONDS = 0.1
MAX_SUGGESTIONS = 3
MAX_COMPARED_FILES = 100_000
MAX_SUGGESTING_SECONDS = 2
MIN_LIKENESS_PERCENT = 70
LIKENESS_SPREAD_PERCENT = 10  # a name further behind the best is noise

_OPTIONS = (
    *("--no-config", "--no-messages", "--hidden"),
    "--no-ignore-global",  # its own search for that file misses some of the ways to name one
    "--glob=!.git",
    "--glob=!*\n*",  # its lines would be taken for another file's
)


def ripgrep() -> str:
    if found := find_ripgrep():
        return found
    raise ToolError("ripgrep (rg) is not installed. Search with a command instead.")


def lines(
    options: Sequence[str], place: paths.Place, context: Context, stopped: Callable[[], bool]
) -> Generator[bytes, None, None]:
    """What ripgrep prints. Its paths start with `./`, at `place.folder`. Closing this ends it."""
    with subprocess.Popen(
        _command(options, place, context.env),
        cwd=place.folder,
        env={},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            yield from _output(process, stopped)
        finally:
            process.kill()


def missing(place: paths.Place, context: Context, advice: str = "") -> ToolError:
    """Blocking. The error for a path that does not exist, with those that are like it."""
    near: list[str] = []
    with suppress(ToolError, OSError):
        near = _near(place, context)
    if near:
        advice = f"Did you mean {' or '.join(near)}? {advice}"
    advice = advice.strip() or "buscar with no patron lists files."
    return ToolError(f"{place.path} does not exist. {advice}")


def _near(place: paths.Place, context: Context) -> list[str]:
    from rapidfuzz import fuzz, process

    deadline = time.monotonic() + MAX_SUGGESTING_SECONDS
    listed = lines(["--files"], place.at("."), context, lambda: time.monotonic() > deadline)
    with closing(listed):
        files = {os.fsdecode(line[2:]) for line in islice(listed, MAX_COMPARED_FILES)}
    known = sorted(files | {file.rpartition("/")[0] for file in files if "/" in file})
    alike = process.extract(
        place.name.lower(),
        [path.rpartition("/")[2].lower() for path in known],
        scorer=fuzz.ratio,
        score_cutoff=MIN_LIKENESS_PERCENT,
        limit=200,
    )
    shown = [(score, known[i]) for _, score, i in alike if _may_name(place.at(known[i]), context)]
    best = [path for score, path in shown if score >= shown[0][0] - LIKENESS_SPREAD_PERCENT]
    best.sort(key=lambda path: -fuzz.ratio(place.inside, path))
    return [place.at(path).path for path in best[:MAX_SUGGESTIONS]]


def _may_name(place: paths.Place, context: Context) -> bool:
    """A folder whose files are all denied is not suggested either."""
    return may_show(place, context) and not context.denied("read").covers_all_in(place.path)


def may_show(place: paths.Place, context: Context) -> bool:
    """Whether `leer` would show it with no question."""
    if place.secret or paths.is_unreadable(place, context):
        return False
    return not paths.is_state(place.real, context) and not paths.is_login(place, context)


def _command(options: Sequence[str], place: paths.Place, env: dict[str, str]) -> list[str]:
    command = [ripgrep(), *_OPTIONS]
    user_ignore = layout.rule_files(place.folder, env, trust_repository=not place.mount).ignore
    if os.path.isfile(user_ignore):
        command.append(f"--ignore-file={user_ignore}")
    if not os.path.exists(f"{place.folder}/.git"):
        # With no repository to bound them, ignore files above the project would apply too.
        command += ["--no-require-git", "--no-ignore-parent"]
        if place.inside != "." and os.path.isfile(f"{place.folder}/.gitignore"):
            command.append("--ignore-file=.gitignore")
    target = "./" if place.inside == "." else f"./{place.inside}"
    return [*command, *options, "--", target]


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
                *whole, rest = (rest + chunk).split(b"\n")
                yield from whole
    raise ToolError("Interrupted.")
