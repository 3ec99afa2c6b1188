"""`orq send`, `wait` and `talk`: a request, its progress on stderr, and its result on stdout."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from cli.client.api import Client, address_of, new_key
from cli.client.uploads import upload, within_limit
from cli.errors import CANCELLING, FAILED, LIMIT, USAGE, WAITING, Failure
from cli.flags import (
    MODELS,
    continue_flag,
    detach_flag,
    mode_flag,
    opening_flags,
    quiet_flag,
    setting_flags,
    verbose_flag,
)
from cli.options import agent_argument, agent_names, latest_agent_argument, options
from cli.terminal import stdin
from cli.terminal.output import columns, has_colour, is_terminal, say, show, show_json
from events.names import LAST
from projections.wire.api import OPEN, Accepted, RequestView, Spend, Talk, Upload, WorktreeView

if TYPE_CHECKING:
    from cli.terminal.follow import Follower

EXIT = {"done": 0, "accepted": 0, "waiting": WAITING, "limit": LIMIT}


@click.argument(
    "words", metavar="[AGENT] TASK [-]", nargs=-1, required=True, shell_complete=agent_names
)
@continue_flag
@click.option(
    "--attach", metavar="FILE", multiple=True, help="Send an image or a text file with the task."
)
@click.option("--no-stdin", is_flag=True, help="Leave stdin unread.")
@detach_flag
@click.option("--steer", is_flag=True, help="Add the text to the running request.")
@click.option("--key", metavar="KEY", default="", help="A repeat with this key joins the first.")
@click.option(
    "--tries",
    metavar="N",
    type=click.IntRange(1),
    help="Make N attempts at once, and take the first to pass --check.",
)
@opening_flags
@mode_flag
@setting_flags()
@quiet_flag
@verbose_flag
def send(
    words: tuple[str, ...],
    latest: bool,
    attach: tuple[str, ...],
    no_stdin: bool,
    detach: bool,
    tries: int | None,
    opening: dict[str, Any],
    settings: dict[str, Any],
    quiet: bool,
    verbose: bool,
    **more: Any,  # fields of `Send`
) -> None:
    """Give an agent a task and print its result.

    With no AGENT, a new one takes it. What is piped to stdin goes with the task, and `-` alone
    reads the task from there. Ctrl-C cancels the request; closing the terminal does not.

    Exit status: 0 done, 1 failed or cancelled, 2 wrong usage, 3 waits on a question, 4 at a limit.
    """
    client = Client(options.folder)
    agent, task = agent_and_task(client, words)
    if no_stdin and "-" in words:
        raise Failure("`-` reads stdin, and --no-stdin leaves it alone. Give one of them.", USAGE)
    uploads = [upload(os.path.join(options.folder, path)) for path in attach]
    if task is None:
        task = read_task()
    elif task.strip() and not no_stdin:
        uploads += piped(wait="-" in words, quiet=quiet)
    if not task.strip():
        raise Failure("The task is empty. Say what the agent should do.", USAGE)
    if not agent and task.isalnum() and is_agent(client, task):
        raise Failure(f'The task is missing: orq send {task} "TASK", or - to read stdin.', USAGE)
    if " " in agent and task.isalnum() and is_agent(client, task) and not is_agent(client, agent):
        raise Failure(f'The agent comes first: orq send {task} "TASK".', USAGE)
    if latest:
        check_continuing(agent, opening)
        agent = latest_agent(client)
        say(f"Continuing with {agent}.", "dim")
    more |= opening | {"attachments": within_limit(uploads)}
    models = click.get_current_context().meta.get(MODELS, [])
    if tries:
        more |= {"tries": tries, "models": models}
    elif len(set(models)) > 1:
        say(f"Only --tries takes turns through models, so this runs on {models[-1]}.", "yellow")
    accepted = submit(client, task, agent, settings, **more)
    conclude(client, accepted, address_of(accepted.agent, agent), task, detach, verbose - quiet)


def agent_and_task(client: Client, words: tuple[str, ...]) -> tuple[str, str | None]:
    """A task of None is on stdin. One word before `-` is an agent, and a phrase is a task."""
    given = [word for word in words if word != "-"]
    if len(given) > 2 or len(words) > len(given) + 1:
        raise Failure('Put the task in quotes: orq send [AGENT] "TASK".', USAGE)
    if len(given) == 2:
        return given[0], given[1]
    if not given:
        return "", None
    [word] = given
    if words[-1] == "-":
        from projections.state import names

        name = word.partition("@")[0]
        one_word = " " not in name and not names.problem(name)
        if one_word or name == LAST or (name.strip() and is_agent(client, word)):
            return word, None
    return "", word


def check_continuing(agent: str, opening: dict[str, Any]) -> None:
    if agent or opening.get("new"):
        raise Failure("--continue takes the latest agent, so give no AGENT and no --new.", USAGE)


def latest_agent(client: Client) -> str:
    """The one that `--continue` means."""
    from projections.views.recent import conversations

    found = conversations(client.agents(folder=client.folder))
    if not found:
        raise Failure("There is no conversation here to continue.", USAGE)
    return found[0].name


@latest_agent_argument
@quiet_flag
@verbose_flag
def wait(agent: str, quiet: bool, verbose: bool) -> None:
    """Follow an agent's latest request and end as `send` would. Ctrl-C cancels nothing."""
    from cli.terminal.follow import Follower

    client = Client(options.folder)
    found = client.agent(agent)
    if found.latest is None:
        raise Failure(f"{found.name} has had no request to wait for.", USAGE)
    view = client.request(found.session, found.latest)
    if view.status in OPEN:
        if found.queued and not quiet:
            say(f"Request {view.request} of {found.name} is queued behind another.", "dim")
        place = (view.session, view.agent, view.request, view.seq)
        view = see_through(Follower(client, *place, verbose - quiet))
    else:
        print_result(view)
    sys.exit(exit_status(view))


@agent_argument()
@click.argument("other", metavar="OTHER@PROJECT", help="Whom it may talk to.")
@click.argument("topic", help="What about.")
@detach_flag
def talk(agent: str, other: str, topic: str, detach: bool) -> None:
    """Open a line between agents of two projects, and follow their conversation."""
    from projections.wire import routes

    client = Client(options.folder)
    body = Talk(agent=agent, other=other, topic=topic, **client.caller())
    accepted = client.ask(routes.TALK, body)
    conclude(client, accepted, address_of(accepted.agent, agent), topic, detach)


def is_agent(client: Client, name: str) -> bool:
    from projections.state.names import MAX_NAME_CHARS

    try:
        return len(name) <= MAX_NAME_CHARS and bool(client.agent(name))
    except Failure as failure:
        if failure.status != USAGE:
            raise
        return False


def read_task() -> str:
    try:
        return stdin.read(wait=True).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Failure(f"The task on stdin is not UTF-8 (byte {error.start}).", USAGE) from None


def piped(*, wait: bool, quiet: bool) -> list[Upload]:
    data = stdin.read(wait=wait)
    if not data.strip():
        if wait:
            say("Stdin was empty, so the task goes without it.", "yellow")
        return []
    if not quiet:
        say(f"Added stdin to the task ({len(data):,} bytes).", "dim")
    return [Upload("stdin", data)]


def submit(
    client: Client, task: str, agent: str, settings: dict[str, Any], **more: Any
) -> Accepted:
    """Sends the task. When the name is ambiguous, a terminal is asked which agent was meant."""
    more["key"] = more.get("key") or new_key()
    more["new"] = more.get("new") or not agent
    try:
        accepted = client.send(task, agent, settings, **more)
    except KeyboardInterrupt:  # it may have arrived, and only a repeat with its key finds it
        say(CANCELLING, "yellow")
        accepted = client.send(task, agent, settings, **more)
        withdraw(client, accepted, address_of(accepted.agent, agent))
        raise
    except Failure as failure:
        from cli.terminal.questions import can_ask, choose_agent

        if not (failure.candidates and can_ask()):
            raise
        chosen = choose_agent(agent, failure.candidates)
        more["new"] = chosen is None
        return submit(client, task, chosen or agent, settings, **more)
    for warning in accepted.warnings:
        say(warning, "yellow")
    if accepted.created:
        say(f"Created {accepted.agent} (session {accepted.session}).", "dim")
    elif accepted.recalled:
        say(f"Brought {accepted.agent} back.", "dim")
    elif accepted.joined:
        say(f"Joined request {accepted.request} of {accepted.agent}.", "dim")
    return accepted


def withdraw(client: Client, accepted: Accepted, address: str) -> None:
    """For a Ctrl-C that comes before the request is being followed."""
    say(client.act("cancel", address, accepted.request), "yellow")


def follow(client: Client, accepted: Accepted, address: str, detail: int) -> RequestView:
    place = (accepted.session, accepted.agent, accepted.request, accepted.seq)
    try:
        from cli.terminal.follow import Follower

        follower = Follower(client, *place, detail)
    except KeyboardInterrupt:
        withdraw(client, accepted, address)
        raise
    return see_through(follower, address)


def see_through(follower: "Follower", address: str = "") -> RequestView:
    """A person reads the figures last. In a file that takes both streams, the result is last."""
    view = follower.run(address)
    if sys.stdout.isatty():
        print_result(view)
        sys.stdout.flush()
        follower.progress.conclude()
    else:
        follower.progress.conclude()
        print_result(view)
    return view


def conclude(
    client: Client, accepted: Accepted, address: str, task: str, detach: bool, detail: int = 0
) -> None:
    if not detach:
        sys.exit(exit_status(follow(client, accepted, address, detail)))
    elif options.json:
        place = (accepted.session, accepted.agent, accepted.request)
        show_json(
            RequestView(*place, "accepted", "", Spend(), task, None, accepted.seq, [], [], [])
        )
    else:
        show(accepted.agent)
        say(f"Request {accepted.request} accepted. Follow it with `orq wait {address}`.", "dim")


def exit_status(view: RequestView) -> int:
    return USAGE if view.refused else EXIT.get(view.status, FAILED)


def say_where(agent: str, own: WorktreeView) -> None:
    from shlex import quote

    from projections.views.worktrees import outlook

    where = f"In its worktree, on {own.branch}. `orq integrate {quote(agent)}` merges its work."
    say("\n".join([where, *outlook(own)]), "yellow" if own.conflicts else "dim")


def print_result(view: RequestView) -> None:
    """Only an answer goes to stdout, and only a pipe or a file gets it byte for byte."""
    if options.json:
        show_json(view)
    elif view.worktree and view.status != "waiting":
        say_where(view.agent, view.worktree)
    if view.status == "waiting":
        from cli.terminal.questions import describe

        for question in view.questions:
            print(describe(question, sys.stderr, hint=True), file=sys.stderr)
        say(f"The request is still alive. Answer, then `orq wait {view.agent}`.", "yellow")
    elif view.status != "done":
        outcome = "stopped at a limit" if view.status == "limit" else view.status
        say(f"orq: request {view.request} of {view.agent} {outcome}: {view.text}", "red")
        from cli.commands.past.sessions import doubt

        if failed_command := doubt(view):
            say(f"orq: {failed_command}", "red")
    elif options.json:
        return
    elif is_terminal(sys.stdout):
        from cli.terminal.markdown import render

        rows = render(view.text, columns(sys.stdout), has_colour(sys.stdout))
        print("\n".join(["", *rows, ""]))
    elif sys.stdout.isatty():
        show(view.text)
    else:
        print(view.text, end="" if view.text.endswith("\n") else "\n")
