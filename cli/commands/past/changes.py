"""`orq diff` and `orq undo`."""

import sys
from collections.abc import Iterable

import click
from msgspec.structs import replace

from cli.client.api import Client
from cli.errors import FAILED, USAGE, Failure
from cli.options import agent_and_paths, dry_run_flag, latest_agent_argument, options
from cli.terminal.confirm import agrees, confirm, yes_flag
from cli.terminal.output import is_terminal, paint, paint_diff, report, say, show, show_json, table
from cli.terminal.questions import can_ask
from projections.views.display import count
from projections.wire import routes
from projections.wire.history import Diff, FileView, Left, Review, Undo, Undone, UndoPlan

UNSURE = "Seen during a command in a shared folder, so possibly someone else's:"

paths_argument = click.argument(
    "paths", metavar="[PATH]...", nargs=-1, help="Only these files or folders."
)
request_option = click.option(
    "--request", metavar="N", type=click.IntRange(min=1), help="This request, not the latest."
)
all_flag = click.option("--all", "whole", is_flag=True, help="The whole conversation.")


@latest_agent_argument
@paths_argument
@request_option
@all_flag
@click.option("--stat", is_flag=True, help="Count the lines in each file, with no patch.")
def diff(agent: str, paths: tuple[str, ...], request: int | None, whole: bool, stat: bool) -> None:
    """Show what an agent's last request with changes did, with everything that it started."""
    client = Client(options.folder)
    agent, paths = agent_and_paths(agent, paths)
    review = Review(
        agent=agent, request=request or 0, paths=[*paths], all=whole, stat=stat, **client.caller()
    )
    found = client.ask(routes.DIFF, review)
    if options.json:
        show_json(found)
        return
    if stat:
        _show_counts(found.files)
    elif is_terminal(sys.stdout):
        print(paint_diff(found.patch), end="")
    else:  # line ends stay as they are, so that the patch applies
        print("\r\n".join(map(paint, found.patch.split("\r\n"))), end="")
    _say_about(found, review)


@latest_agent_argument
@paths_argument
@request_option
@all_flag
@dry_run_flag
@click.option("--redo", is_flag=True, help="Bring back what was undone.")
@yes_flag
def undo(
    agent: str,
    paths: tuple[str, ...],
    request: int | None,
    whole: bool,
    dry_run: bool,
    redo: bool,
    yes: bool,
) -> None:
    """Take back what an agent's latest request changed. Run it again to bring that back."""
    client = Client(options.folder)
    agent, paths = agent_and_paths(agent, paths)
    order = Undo(
        agent=agent, request=request or 0, paths=[*paths], all=whole, redo=redo, **client.caller()
    )
    plan = client.ask(routes.UNDO_PLAN, order)
    if dry_run:
        if plan.earlier:
            say(_nothing_lately(plan))
        report(plan, _preview(plan, whole))
        return
    if plan.earlier and not _goes_back(plan, yes):
        report(client.ask(routes.UNDO, order), _nothing_lately(plan))
        return
    if not yes:
        _ask_first(plan)
    seen = [file.path for file in plan.files if file.observed] + [file.path for file in plan.left]
    number = 0 if whole else plan.request
    done = client.ask(routes.UNDO, replace(order, request=number, yes=yes, confirmed=seen))
    report(done, _outcome(done, whole, went_back=plan.earlier))
    if plan.unrecorded and yes:
        say(_incomplete(plan.unrecorded), "yellow")
    for note in done.notes:
        say(note, "yellow")
    if done.left:
        say(left_by_cause(done.left), "yellow")
        sys.exit(FAILED)


def _show_counts(files: list[FileView]) -> None:
    if not files:
        return
    table(
        [
            file.kind,
            ("" if file.added is None else f"+{file.added}", "green"),
            ("" if file.removed is None else f"-{file.removed}", "red"),
            file.path + (f" (in the worktree of {file.worktree})" if file.worktree else ""),
        ]
        for file in files
    )
    added = sum(file.added or 0 for file in files)
    removed = sum(file.removed or 0 for file in files)
    show(f"{count(len(files), 'file')}, +{added} -{removed}", "bold")


def _say_about(found: Diff, review: Review) -> None:
    if found.earlier:
        what = "did not change that" if review.paths else "changed no file"
        say(f"The latest request {what}, so this is request {found.request}.")
    if found.unrecorded:
        say(_incomplete(found.unrecorded), "yellow")
    elif not found.files:
        say(f"No file was changed by {_which(found.agent, found.request, review.all)}.")
    if unsure := [file for file in found.files if file.observed]:
        say(f"{UNSURE}\n{listed(unsure)}", "yellow")
    flag = "--all" if review.all else f"--request {found.request}"
    way_back = f"`orq undo {found.agent} {flag} --redo` brings it back"
    if found.undone:
        say(f"This was undone. {way_back}.", "yellow")
    elif undone := [file for file in found.files if file.undone]:
        say(f"Part of this was undone. {way_back}:\n{listed(undone)}", "yellow")


def _goes_back(plan: UndoPlan, yes: bool) -> bool:
    """Not on `--yes`: whoever typed that meant the latest request."""
    if yes or not plan.files or not can_ask():
        return False
    say(f"The latest request of {plan.agent} changed no file.\n{_preview(plan, whole=False)}")
    return agrees("Go back to that request?")


def _nothing_lately(plan: UndoPlan) -> str:
    return (
        f"There is nothing to undo for the latest request of {plan.agent}. The last that changed "
        f"files is {plan.request}: `orq undo {plan.agent} --request {plan.request}`."
    )


def _ask_first(plan: UndoPlan) -> None:
    if plan.left and not plan.files:
        raise Failure(f"{left_by_cause(plan.left)}\nNothing was changed.{_redo_hint(plan)}")
    doubts, question = [], "Undo all of it?"
    if unsure := [_reversed(file) for file in plan.files if file.observed]:
        doubts.append(f"{UNSURE}\n{listed(unsure)}")
    if plan.unrecorded:
        doubts.append(_incomplete(plan.unrecorded))
        question = "Undo the rest?"
    if plan.left:
        doubts.append(left_by_cause(plan.left))
        question = f"Undo the other {count(len(plan.files), 'file')}?"
    if doubts:
        confirm("\n".join(doubts), question, FAILED if plan.left else USAGE)


def _redo_hint(plan: UndoPlan) -> str:
    return "" if plan.redo else " If other files were undone, --redo brings them back."


def _reversed(file: FileView) -> FileView:
    """What the request did, from what its undo would do."""
    return replace(
        file, kind={"created": "deleted", "deleted": "created"}.get(file.kind, file.kind)
    )


def _preview(plan: UndoPlan, whole: bool) -> str:
    which = _which(plan.agent, plan.request, whole)
    doing = "Bringing back" if plan.redo else "Undoing"
    lines = [f"{doing} {which} would leave:\n{listed(plan.files)}"] if plan.files else []
    if plan.left:
        lines.append(left_by_cause(plan.left))
    return "\n".join([*lines, *plan.notes]) or f"There is nothing to undo for {which}."


def _outcome(done: Undone, whole: bool, *, went_back: bool) -> str:
    which = _which(done.agent, done.request, whole)
    if not done.files:
        return "Nothing was changed." if done.left else f"There is nothing to undo for {which}."
    did, again = ("Brought back", "undo it") if done.redone else ("Undid", "redo it")
    if done.left:
        text = f"{did} part of {which}:\n{listed(done.files)}"
        return text if done.redone else f"{text}\nAdd --redo to bring it back."
    command = f"with --request {done.request}" if went_back else "the same command again"
    return f"{did} {which}:\n{listed(done.files)}\nRun {command} to {again}."


def _which(agent: str, request: int, whole: bool) -> str:
    return f"the requests of {agent}" if whole else f"request {request} of {agent}"


def _incomplete(commands: int) -> str:
    which = count(commands, "command")
    return f"The changes of {which} were not recorded. `orq daemon logs` says why."


def left_by_cause(left: list[Left]) -> str:
    lines = []
    for why in dict.fromkeys(file.why for file in left):
        lines.append(f"{why}:")
        lines += (f"  {file.path}".replace("\n", "\\n") for file in left if file.why == why)
    return "\n".join(lines)


def listed(files: Iterable[FileView]) -> str:
    return "\n".join(f"  {file.kind} {file.path}".replace("\n", "\\n") for file in files)
