"""Commands that write tasks: the examples, and those from a repository's history."""

import shlex
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from cli.errors import USAGE, Failure
from cli.eval import tasks
from cli.eval.checking.bench import Broken
from cli.eval.history import Fix, History
from cli.eval.sandbox import Sandbox
from cli.options import options
from cli.terminal.output import say, show_json
from projections.views.display import count, first_line

EXAMPLES = Path(__file__).with_name("demo-files")
MAX_MISSES = 20  # in a row: the check or the setup does not suit commits this old


def write_examples(folder: Path) -> None:
    if folder.exists():
        raise Failure(f"{folder} exists. Name a new folder for the example tasks.", USAGE)
    tasks.copy(EXAMPLES, folder)
    if options.json:
        show_json({"folder": str(folder)})
    else:
        say(f"Wrote the example tasks. To run them: orq eval {shlex.quote(str(folder))}")


def write_fixes(
    history: History,
    folder: Path,
    sandbox: Sandbox,
    pool: ThreadPool,
    *,
    check: str,
    setup: str | None,
    words: str,
    wanted: int,
) -> None:
    """Tasks that are there already stay as they are, and count."""

    def attempt(fix: Fix) -> str | None:
        try:
            if not (folder / fix.name).exists():
                history.write_task(fix, check, setup, folder / fix.name, sandbox)
        except Failure as failure:
            if not isinstance(failure, Broken) and failure.status != USAGE:
                raise
            return str(failure)
        return None

    made: list[str] = []
    left_out: dict[str, str] = {}
    fixes, misses = history.fixes(words), 0
    while misses < MAX_MISSES and (batch := list(islice(fixes, wanted - len(made)))):
        for fix, flaw in zip(batch, pool.imap(attempt, batch), strict=True):
            if flaw:
                left_out[fix.commit], misses = flaw, misses + 1
                say(f"left out: {fix.commit[:8]} {first_line(fix.message, 60)}: {flaw}", "dim")
            else:
                made.append(fix.name)
                misses = 0
                say(f"proven: {fix.name}")
    if options.json:
        show_json({"folder": str(folder), "tasks": made, "left_out": left_out})
    if not (made or left_out):
        raise Failure(f"No commit changes both code and tests with {words!r} in its message.")
    if not made:
        raise Failure("No commit gave a task. See the reasons above, and --check and --setup.")
    fewer = f" (of the {wanted} wanted)" if len(made) < wanted else ""
    say(f"{count(len(made), 'task')}{fewer}. To run them: orq eval {shlex.quote(str(folder))}")
