"""`orq eval`: how often agents solve a set of tasks, by each task's check and not by their word."""

import fcntl
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from cli.client.api import Client
from cli.errors import FAILED, USAGE, Failure
from cli.eval import setups, tasks
from cli.eval.judge import Judge
from cli.eval.report import print_summary, summarise
from cli.eval.runs import AGENT, Result, Runner, Series
from cli.flags import setting_flags
from cli.options import options
from cli.terminal.output import is_terminal, say, show_json
from events.home.paths import Home
from projections.views.display import cost, count, dollars
from projections.wire.api import Spend

MAX_RUNS = 1000
MAX_JOBS = 64
EXAMPLES = Path(__file__).with_name("demo-files")


@click.argument("folder", help="A folder of tasks, or one task.")
@click.option(
    "--runs",
    "-n",
    metavar="N",
    type=click.IntRange(1, MAX_RUNS),
    default=3,
    show_default=True,
    help="Runs of each task.",
)
@click.option(
    "--jobs",
    "-j",
    metavar="N",
    type=click.IntRange(1, MAX_JOBS),
    default=4,
    show_default=True,
    help="Runs at once.",
)
@click.option("--task", metavar="NAME", multiple=True, help="Only this task.")
@click.option(
    "--set",
    "changes",
    metavar="KEY=VALUE",
    multiple=True,
    help="Any setting, or without=TOOLS, prompt=FILE, type=NAME.",
)
@click.option(
    "--vs",
    "versus",
    metavar="KEY=VALUE",
    multiple=True,
    help="Compare with a set-up that differs by this, as in --set.",
)
@click.option(
    "--model",
    "-m",
    "models",
    metavar="NAME",
    multiple=True,
    help="The model. Give two to compare them.",
)
@setting_flags(only=["model.effort", "max_turns", "budget", "timeout"])
@click.option("--fresh", is_flag=True, help="Start anew, without earlier results.")
@click.option("--keep", is_flag=True, help="Keep the copies that agents worked in.")
@click.option("--init", is_flag=True, help="Only write five example tasks to FOLDER.")
def eval(
    folder: str,
    runs: int,
    jobs: int,
    task: tuple[str, ...],
    changes: tuple[str, ...],
    versus: tuple[str, ...],
    models: tuple[str, ...],
    settings: dict[str, Any],
    fresh: bool,
    keep: bool,
    init: bool,
) -> None:
    """Measure how often agents solve a set of tasks.

    Each task is a folder with task.toml and repo/. It is run on fresh copies and judged by its
    check. Limits apply to each run. The same command resumes an eval, and pays for no run twice.

    Exit status: 0 every run was scored, 1 not so or a task is broken, 2 wrong usage.
    """
    source = Path(options.folder, folder).resolve()
    if init:
        write_examples(source)
        return
    found = tasks.find(source, list(task))
    named = [f"model={name}" for name in models]
    if named[2:]:
        raise Failure("An eval compares two set-ups. Give --model at most twice.", USAGE)
    base = settings | setups.pairs([*named[:1], *changes], "--set")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        temporary = TemporaryDirectory(prefix="orq-eval-", ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(temporary)).resolve()
        loaded = [tasks.load(path, scratch) for path in found]
        sides = setups.resolve(base, [*named[1:], *versus], scratch)
        store = stack.enter_context(locked(source))
        runner = Runner(scratch, keep, cache(partial(say, style="yellow")))
        pool = stack.enter_context(ThreadPool(jobs))  # its threads do not hold up an exit
        stack.callback(runner.stopping.set)
        try:
            flaws = pool.map(Judge(Client(), sides[0].settings, scratch).flaw, loaded)
            broken = {t.name: flaw for t, flaw in zip(loaded, flaws, strict=True) if flaw}
            sound = [t for t in loaded if t.name not in broken]
            series = [Series(store, t, side, fresh) for t in sound for side in sides]
            results = measure(series, runs, runner, pool)
        except KeyboardInterrupt:
            again = "run it again" + " without --fresh" * fresh
            raise Failure(f"Interrupted. To resume, {again}.") from None
        finally:
            for project in sorted(runner.working.copy()):
                stop = f"orq -C {shlex.quote(project)} cancel {AGENT}"
                say(f"A run goes on, and will be judged on resuming. To stop it: {stop}", "dim")
    summary = summarise({side.name: side.settings["model.name"] for side in sides}, results, broken)
    if options.json:
        show_json(summary)
    else:
        print_summary(summary)
    if broken or any(result.verdict == "unscored" for result in results):
        sys.exit(FAILED)


def write_examples(folder: Path) -> None:
    if folder.exists():
        raise Failure(f"{folder} exists. Name a new folder for the example tasks.", USAGE)
    tasks.copy(EXAMPLES, folder)
    if options.json:
        show_json({"folder": str(folder)})
    else:
        say(f"Wrote the example tasks. To run them: orq eval {shlex.quote(str(folder))}")


def measure(series: list[Series], runs: int, runner: Runner, pool: ThreadPool) -> list[Result]:
    """Set-ups take turns, so that a slow hour at the server falls on both."""
    results, due = [], []
    for number in range(1, runs + 1):
        for one in series:
            if (saved := one.saved(number)) and saved.verdict != "unscored":
                results.append(saved)
            else:
                due.append((one, number))
    if results:
        say(f"Already judged: {count(len(results), 'run')}. --fresh starts anew.", "dim")
    if due:
        budget = max(one.setup.settings["budget"] for one, _ in due)
        say(f"{count(len(due), 'run')} to go, with a budget of {dollars(budget)} each.", "dim")
    with progress(results, len(results) + len(due)) as refresh:
        for result in pool.imap_unordered(lambda run: runner.run(*run), due):
            results.append(result)
            refresh()
    return results


@contextmanager
def locked(source: Path) -> Iterator[Path]:
    """Where a folder's results are kept. Two evals there would take each other's copies."""
    store = Home().folder / "eval" / Home().of_project(str(source)).name
    store.mkdir(parents=True, exist_ok=True)
    with (store / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"Another eval of {source} is running. Wait for it to end.") from None
        yield store


@contextmanager
def progress(results: list[Result], total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and nothing anywhere else."""
    if not is_terminal(sys.stderr):
        yield lambda: None
        return
    from rich import progress as bars
    from rich.console import Console

    def refresh() -> None:
        passed = sum(result.verdict == "passed" for result in results)
        spent = cost(Spend.total(result.usage for result in results))
        bar.update(line, completed=len(results), description=f"{passed} passed · {spent}")

    columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
    console = Console(stderr=True)
    with bars.Progress(*columns, "{task.description}", console=console, transient=True) as bar:
        line = bar.add_task("", total=total)
        refresh()
        yield refresh
