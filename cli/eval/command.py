"""`orq eval`: how often agents solve a set of tasks, by each task's check and not by their word."""

import fcntl
import os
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
from click.core import ParameterSource

from cli.client.api import Client
from cli.errors import FAILED, USAGE, Failure
from cli.eval import making, page, setups, tasks
from cli.eval.checking.bench import Bench, Broken
from cli.eval.checking.judge import Judge
from cli.eval.history import FIX_WORDS, History
from cli.eval.report import Summary, print_summary, summarise
from cli.eval.runs import AGENT, Result, Runner, Series
from cli.eval.sandbox import Sandbox
from cli.eval.setups import Setup
from cli.eval.tasks import Task
from cli.flags import setting_flags
from cli.options import options
from cli.terminal.output import is_terminal, say, show_json
from events.home.paths import Home
from projections.views.display import cost, count, dollars
from projections.wire.api import Spend
from tools.files.credentials import ANSWERS_VARIABLE

MAX_RUNS = 1000
MAX_JOBS = 64
MAX_HIDDEN_FOLDERS = 200  # each is a mount, and all must fit in one variable
DEFAULT_COUNT = 10
# Flags that mean something only when tasks are made, and only when they are run.
MAKING = ("check", "setup", "wanted", "grep")
RUNNING = ("runs", "task", "versus", "also", "models", "fresh", "keep", "html")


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
    help="Any setting, or without=TOOLS, prompt=FILE, type=NAME, tries=N.",
)
@click.option(
    "--vs",
    "versus",
    metavar="KEY=VALUE",
    multiple=True,
    help="Compare with a set-up that differs by this, as in --set.",
)
@click.option(
    "--also",
    metavar="'KEY=VALUE ...'",
    multiple=True,
    help="One more set-up, which differs by these.",
)
@click.option(
    "--model",
    "-m",
    "models",
    metavar="NAME",
    multiple=True,
    help="The model. Give several to compare them.",
)
@setting_flags(only=["model.effort", "max_turns", "budget", "timeout"])
@click.option("--fresh", is_flag=True, help="Start anew, without earlier results.")
@click.option("--keep", is_flag=True, help="Keep the copies that agents worked in.")
@click.option("--html", metavar="FILE", help="Also write the report as a page, with the traces.")
@click.option("--init", is_flag=True, help="Only write five example tasks to FOLDER.")
@click.option("--from-git", metavar="REPO", help="Only write tasks to FOLDER, from REPO's fixes.")
@click.option("--check", metavar="COMMAND", help="With --from-git: what runs the tests.")
@click.option("--setup", metavar="COMMAND", help="With --from-git: what installs their needs.")
@click.option(
    "--count",
    "wanted",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"With --from-git: how many tasks. Default: {DEFAULT_COUNT}.",
)
@click.option("--grep", metavar="PATTERN", help="With --from-git: what a commit's message holds.")
def eval(
    folder: str,
    jobs: int,
    changes: tuple[str, ...],
    models: tuple[str, ...],
    settings: dict[str, Any],
    init: bool,
    from_git: str | None,
    **given: Any,  # the rest of MAKING and RUNNING
) -> None:
    """Measure how often agents solve a set of tasks.

    Each task is a folder with task.toml and repo/. It is proven, run on fresh copies and judged by
    its tests. Limits apply to each run. The same command resumes, and pays for no run twice.

    Exit status: 0 every run was scored, 1 not so or a task is broken, 2 wrong usage.
    """
    source = Path(options.folder, folder).resolve()
    check_flags(init=init, from_git=from_git is not None)
    if init:
        making.write_examples(source)
        return
    named = [f"model={name}" for name in models[:1]]
    base = settings | setups.pairs([*named, *changes], "--set")
    others = setups.differences(models, given["versus"], given["also"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        temporary = TemporaryDirectory(prefix="orq-eval-", ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(temporary)).resolve()
        pool = stack.enter_context(ThreadPool(jobs))  # its threads do not hold up an exit
        if from_git is not None:
            history = History(Path(options.folder, from_git))
            [only] = setups.resolve(base, {}, scratch)
            make(history, source, Sandbox(Client(), only.settings, scratch), pool, given)
            return
        found = tasks.find(source, list(given["task"]))
        loaded = [tasks.load(path, scratch) for path in found]
        sides = setups.resolve(base, others, scratch)
        for side in sides:
            hide_answers(found, loaded, Sandbox(Client(), side.settings, scratch))
        with locked(source) as store:
            summary = evaluate(loaded, sides, store, scratch, pool, given)
    if options.json:
        show_json(summary)
    else:
        print_summary(summary)
    if given["html"]:
        page.write(summary, source.name, Path(options.folder, given["html"]))
        say(f"Wrote {given['html']}.", "dim")
    if summary.broken or any(result.verdict == "unscored" for result in summary.results):
        sys.exit(FAILED)


def check_flags(*, init: bool, from_git: bool) -> None:
    if init and from_git:
        raise Failure("--init and --from-git both write tasks. Give one of them.", USAGE)
    context = click.get_current_context()
    for flag in context.command.params:
        if context.get_parameter_source(flag.name or "") != ParameterSource.COMMANDLINE:
            continue
        if flag.name in MAKING and not from_git:
            raise Failure(f"{flag.opts[0]} goes with --from-git. A task has its own.", USAGE)
        if flag.name in RUNNING and (init or from_git):
            writer = "--init" if init else "--from-git"
            raise Failure(f"{writer} only writes tasks, so it takes no {flag.opts[0]}.", USAGE)
    html = context.params["html"]
    if html is not None and Path(options.folder, html).is_dir():
        raise Failure(f"--html {html}: name a file, such as report.html.", USAGE)
    if html is not None and (obstacle := page.obstacle(Path(options.folder, html))):
        raise Failure(f"--html {html}: cannot write to {obstacle}.", USAGE)


def make(
    history: History, folder: Path, sandbox: Sandbox, pool: ThreadPool, given: dict[str, Any]
) -> None:
    if not (given["check"] or "").strip():
        raise Failure("--from-git needs what runs the tests, as in --check 'pytest -q'.", USAGE)
    if folder == history.folder or folder.is_file() or (folder / tasks.TASK_FILE).exists():
        raise Failure(f"{folder} cannot hold the tasks. Name a folder for them alone.", USAGE)
    making.write_fixes(
        history,
        folder,
        sandbox,
        pool,
        check=given["check"],
        setup=given["setup"],
        words=given["grep"] or FIX_WORDS,
        wanted=given["wanted"] or DEFAULT_COUNT,
    )


def hide_answers(found: list[Path], loaded: list[Task], sandbox: Sandbox) -> None:
    """Has every later request hide those that are in sight. Refuses to go on if one stays so.

    A task from later in the same history has the fix in its `repo/`, whether it is run or not.
    """
    folders = {path.parent for path in found}
    beside = (file.parent for folder in folders for file in folder.glob(f"*/{tasks.TASK_FILE}"))
    answers = [path / part for path in sorted({*found, *beside}) for part in tasks.PARTS]
    origins = {Path(task.file.origin, ".git") for task in loaded if task.file.origin}
    seen = sandbox.visible([*filter(Path.exists, [*answers, *origins]), sandbox.scratch / "tasks"])
    if seen:
        folders = {path.parent if path in origins else path for path in seen}
        if len(folders) > MAX_HIDDEN_FOLDERS:  # then the folders that hold the tasks, whole
            tasks_of = {path: path.parent.resolve().parent for path in answers}
            folders = {tasks_of.get(path, path) for path in folders}
        earlier = shlex.split(os.environ.get(ANSWERS_VARIABLE, ""))
        hidden = sorted({*earlier, *map(str, folders)})
        if len(hidden) <= 2 * MAX_HIDDEN_FOLDERS:
            os.environ[ANSWERS_VARIABLE] = shlex.join(hidden)
            seen = sandbox.visible(seen)
    if seen:
        way = "Move it to your home folder, or take it out of `readable` and `writable`"
        raise Failure(f"Agents could read {seen[0]}. {way}.", USAGE)


def evaluate(
    loaded: list[Task],
    sides: list[Setup],
    store: Path,
    scratch: Path,
    pool: ThreadPool,
    given: dict[str, Any],
) -> Summary:
    sandbox = Sandbox(Client(), sides[0].settings, scratch)  # one judge for all set-ups
    runner = Runner(scratch, {}, given["keep"], cache(partial(say, style="yellow")))
    broken = {}

    def prove(task: Task) -> None:
        try:
            runner.judges[task.name] = Judge.of(Bench(task, sandbox))
        except Broken as flaw:
            broken[task.name] = str(flaw)

    try:
        if is_terminal(sys.stderr):
            say(f"Proving {count(len(loaded), 'task')}.", "dim")
        pool.map(prove, loaded, chunksize=1)
        sound = [task for task in loaded if task.name not in broken]
        series = [Series(store, task, side, given["fresh"]) for task in sound for side in sides]
        results = measure(series, given["runs"], runner, pool)
    except KeyboardInterrupt:
        again = "run it again without --fresh" if given["fresh"] else "run it again"
        raise Failure(f"Interrupted. To resume, {again}.") from None
    finally:
        runner.stopping.set()
        for project in sorted(runner.working.copy()):
            stop = f"orq -C {shlex.quote(project)} cancel {AGENT}"
            say(f"A run goes on, and will be judged on resuming. To stop it: {stop}", "dim")
    models = {side.name: side.model for side in sides}
    return summarise(models, results, dict(sorted(broken.items())))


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
