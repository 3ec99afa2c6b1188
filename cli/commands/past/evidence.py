"""`orq land`, `orq why` and `orq bisect`."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from cli.client.api import Client, new_key
from cli.commands.past.changes import UNSURE, left_by_cause, listed, paths_argument
from cli.errors import FAILED, USAGE, Failure
from cli.options import agent_and_paths, dry_run_flag, latest_agent_argument, options
from cli.terminal.output import paint_diff, say, show, show_json
from events.words import exit_words
from projections.views.display import brief, count, verb_of
from projections.wire import routes
from projections.wire.evidence import Author, Bisect, Bisected, BisectQuery, Land, Landed, Run, Why

SILENT_SECONDS = 1
MAX_QUOTED_LINES = 12
LOOK_SECONDS = 0.5
_PLACE = re.compile(r"(.+?):(\d{1,9})(?::\d+)?:?", re.DOTALL)  # as compilers print one

request_option = click.option(
    "--request", metavar="N", type=click.IntRange(min=1), help="Only this request."
)


@latest_agent_argument
@paths_argument
@click.option("--branch", metavar="NAME", required=True, help="The new branch.")
@request_option
@click.option("--onto", metavar="COMMIT", help="Start there, not at the current commit.")
@click.option("--check", metavar="COMMAND", help="Run this, not the request's check. '' runs none.")
@dry_run_flag
def land(
    agent: str,
    paths: tuple[str, ...],
    branch: str,
    request: int | None,
    onto: str | None,
    check: str | None,
    dry_run: bool,
) -> None:
    """Make a branch with only an agent's changes, check it, and print its description.

    Your files, index and HEAD stay as they are, and nothing is pushed.
    """
    client = Client(options.folder)
    agent, paths = agent_and_paths(agent, paths)
    order = Land(
        agent=agent,
        branch=branch,
        paths=[*paths],
        request=request or 0,
        onto=onto,
        check=check,
        dry_run=dry_run,
        **client.caller(),
    )
    with _saying_if_slow("Making the branch, and running its check if it has one…"):
        done = client.ask(routes.LAND, order)
    if options.json:
        show_json(done)
    else:
        _show_landed(done)
    if done.blocked or not done.commits or (done.check and not done.check.passed):
        sys.exit(FAILED)


@click.argument("place", metavar="FILE:LINE", help="A line of a file as it is now.")
def why(place: str) -> None:
    """Say which request wrote a line, in whose words, for what reason, and what checked it."""
    found = _PLACE.fullmatch(place)
    if not found or not int(found[2]):
        raise Failure(f"{place} is not FILE:LINE, such as src/app.py:12.", USAGE)
    client = Client(options.folder)
    with _saying_if_slow("Reading the log. The first `orq why` indexes it, and takes longest…"):
        origin = client.ask(routes.WHY, Why(path=found[1], line=int(found[2]), **client.caller()))
    if options.json:
        show_json(origin)
        return
    show(f"{origin.path}:{origin.line}  {brief(origin.text)}", "bold")
    if origin.author:
        _show_author(origin.author, origin.path)
    else:
        show("No agent is known to have written it." if origin.unkept else "No agent wrote it.")
    for rival in origin.rivals:
        step = f"{rival.agent} wrote the same in another worktree (session {rival.session})"
        say(f"{step}, and orq cannot tell whose you merged.", "yellow")
    if origin.unkept:
        unkept = count(origin.unkept, "change")
        say(f"No copy was kept of {unkept} to this file, which may have written it.", "yellow")


@latest_agent_argument
@click.option("--check", metavar="COMMAND", required=True, help="It passes with exit status 0.")
@request_option
def bisect(agent: str, check: str, request: int | None) -> None:
    """Find the step that broke a check, from the files as they were at each one.

    No model is called, and the project is not changed. Ctrl-C stops it.
    """
    if not check.strip():
        raise Failure("--check needs a command.", USAGE)
    client = Client(options.folder)
    order = Bisect(agent=agent, check=check, request=request or 0, key=new_key(), **client.caller())
    with _saying_trials(client, order.key):
        found = client.ask(routes.BISECT, order)
    if options.json:
        show_json(found)
    else:
        _show_bisected(found)
    if not found.step:
        sys.exit(FAILED)


@contextmanager
def _saying_trials(client: Client, key: str) -> Iterator[None]:
    """A line as each run of the check begins, with how the one before it ended."""
    over = threading.Event()

    def watch() -> None:
        said = 0
        while not over.wait(LOOK_SECONDS):
            with suppress(Failure):  # the bisect itself reports a daemon that is away
                trials = client.ask(routes.TRIALS, BisectQuery(key=key))
                for number, trial in enumerate(trials[said:], said):
                    last = ""
                    if number:
                        last = "It passed. " if trials[number - 1].passed else "It failed. "
                    side = "after" if trial.is_after else "before"
                    say(f"{last}Checking {side} step {trial.step} of {trial.steps}.", "dim")
                    said += 1

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join(LOOK_SECONDS)


@contextmanager
def _saying_if_slow(text: str) -> Iterator[None]:
    timer = threading.Timer(SILENT_SECONDS, say, (text, "dim"))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _show_landed(done: Landed) -> None:
    if done.description:
        show(done.description)
        say()
    if unsure := [file for file in done.files if file.observed]:
        say(f"{UNSURE}\n{listed(unsure)}", "yellow")
    if done.left:
        say(left_by_cause(done.left), "yellow")
    for note in done.notes:
        say(note, "yellow")
    for blocked in done.blocked:
        say(f"{blocked.path}: {blocked.why}", "red")
        if blocked.lines:
            print(paint_diff(blocked.lines, sys.stderr), file=sys.stderr)
    commits = f"{count(len(done.commits), 'commit')} on {done.base[:10] or 'no other'}"
    if done.blocked:
        say("No branch was made. Commit what these rest on, or name the other paths to land.")
    elif not done.commits:
        say(f"No branch was made: {done.agent} has no change to commit.")
    elif not done.made:
        say(f"The branch {done.branch} would have {commits}.")
    elif done.check and not done.check.passed:
        say(f"Made the branch {done.branch}, with {commits}. Its check fails.", "red")
    else:
        say(f"Made the branch {done.branch}, with {commits}. Nothing was pushed.", "green")


def _show_author(author: Author, path: str) -> None:
    day = time.strftime("%Y-%m-%d %H:%M", time.localtime(author.at))
    show(f"{author.agent} wrote it on {day}, in request {author.request}.")
    if author.observed:
        show("It was seen during a command in a shared folder, so may be another's.", "yellow")
    for text in author.asked:
        _field("You asked", text)
    _field("Its task", author.task or "")
    _field("Its reason", author.reason or "(it gave none)")
    _field("The step", _call(author.tool, author.subject))
    if author.path != path:
        _field("Then at", f"{author.path}:{author.line}")
    _field("Then ran", "\n".join(map(_ran, author.checks)) or "nothing")
    if author.status:
        _field("Result", f"{author.status}: {author.answer}")
    say(f"It is event {author.seq} of `orq replay {author.session} --seq`.", "dim")


def _show_bisected(found: Bisected) -> None:
    step, effort = found.step, f"{count(found.steps, 'step')}, {count(found.runs, 'run')}"
    if found.verdict == "passing":
        show(f"The check passes after the last step of {found.agent}, so no step broke it.")
    elif not step:
        show(f"The check fails before the first step too, and wherever it ran ({effort}).")
    elif found.verdict == "between":
        show(f"No step of {found.agent} broke the check ({effort}).", "bold")
        show(f"Something else changed these, before event {step.seq} in request {step.request}:")
        show(listed(step.files))
    else:
        where = f"event {step.seq}, in request {step.request} of {step.agent}"
        show(f"The check broke at {where} ({effort}).", "bold")
        _field("The step", _call(step.tool, step.subject))
        _field("Its reason", step.reason)
        _field("Files", "\n".join(f"{file.kind} {file.path}" for file in step.files))
    if not found.check.passed:
        _field("The check", found.check.output or exit_words(found.check.exit), from_end=True)
    if found.inexact:
        say(f"No copy was kept of these, so they may differ: {', '.join(found.inexact)}", "yellow")
    if found.fork_at:
        show(f"To retry from just before: orq fork {found.session} --at {found.fork_at}")


def _call(tool: str, subject: str) -> str:
    return f"{verb_of(tool)} {subject}".strip()


def _ran(run: Run) -> str:
    ending = exit_words(run.exit)
    if run.output:
        ending += f": {brief(run.output, 80)}"
    whose = f"{run.agent}'s check: " if run.is_check else ""
    return f"{whose}{brief(run.command, 100)} ({ending})"


def _field(label: str, text: str, *, from_end: bool = False) -> None:
    rows = text.strip().splitlines()
    if len(rows) > MAX_QUOTED_LINES and from_end:
        rows[1 : 2 - MAX_QUOTED_LINES] = ["…"]
    elif len(rows) > MAX_QUOTED_LINES:
        rows[MAX_QUOTED_LINES:] = ["…"]
    for number, row in enumerate(rows):
        show(f"  {'' if number else label:10}  {row}".rstrip())
