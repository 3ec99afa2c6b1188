"""`orq send`, `wait` and `talk`: a request, its progress on stderr, and its result on stdout."""

import os
import sys
from contextlib import suppress
from typing import Any

import click

from cli.client.api import Client, new_key
from cli.errors import CANCELLING, FAILED, LIMIT, USAGE, WAITING, Failure
from cli.flags import detach_flag, opening_flags, quiet_flag, setting_flags, verbose_flag
from cli.options import agent_argument, agent_names, options
from cli.terminal.output import is_terminal, say, show, show_json
from projections.state.names import MAX_NAME_CHARS
from projections.wire.api import Accepted, RequestView, Spend, Talk

MAX_STDIN_BYTES = 16 * 2**20
EXIT = {"done": 0, "accepted": 0, "waiting": WAITING, "limit": LIMIT}


@click.argument(
    "words", metavar="[AGENT] TASK", nargs=-1, required=True, shell_complete=agent_names
)
@detach_flag
@click.option("--steer", is_flag=True, help="Add the text to the running request.")
@click.option("--key", metavar="KEY", default="", help="A repeat with this key joins the first.")
@opening_flags
@setting_flags()
@quiet_flag
@verbose_flag
def send(
    words: tuple[str, ...],
    detach: bool,
    steer: bool,
    key: str,
    opening: dict[str, Any],
    settings: dict[str, Any],
    quiet: bool,
    verbose: bool,
) -> None:
    """Give an agent a task and print its result.

    With no AGENT, a free one takes it. A TASK of `-` is read from stdin. Ctrl-C cancels the
    request; closing the terminal does not.

    Exit status: 0 done, 1 failed or cancelled, 2 wrong usage, 3 waits on a question, 4 at a limit.
    """
    if len(words) > 2:
        raise Failure('Put the task in quotes: orq send [AGENT] "TASK".', USAGE)
    agent, task = words if len(words) == 2 else ("", words[0])
    task = read_task() if task == "-" else task
    if not task.strip():
        raise Failure("The task is empty. Say what the agent should do.", USAGE)
    client = Client(options.folder)
    if not agent and task.isalnum() and is_agent(client, task):
        raise Failure(f'The task is missing: orq send {task} "TASK", or - to read stdin.', USAGE)
    if " " in agent and task.isalnum() and is_agent(client, task) and not is_agent(client, agent):
        raise Failure(f'The agent comes first: orq send {task} "TASK".', USAGE)
    accepted = submit(client, task, agent, settings, steer=steer, key=key, **opening)
    conclude(client, accepted, address_of(accepted.agent, agent), task, detach, verbose - quiet)


@agent_argument()
@quiet_flag
@verbose_flag
def wait(agent: str, quiet: bool, verbose: bool) -> None:
    """Follow an agent's latest request and end as `send` would. Ctrl-C cancels nothing."""
    from cli.terminal.follow import OPEN, Follower

    client = Client(options.folder)
    found = client.agent(agent)
    if found.latest is None:
        raise Failure(f"{found.name} has had no request to wait for.", USAGE)
    view = client.request(found.session, found.latest)
    if view.status in OPEN:
        place = (view.session, view.agent, view.request, view.seq)
        view = Follower(client, *place, verbose - quiet).run()
    finish(view)


@agent_argument()
@click.argument("other", metavar="OTHER@PROJECT", help="Whom it may talk to.")
@click.argument("topic", help="What about.")
@detach_flag
def talk(agent: str, other: str, topic: str, detach: bool) -> None:
    """Open a line between agents of two projects, and follow their conversation."""
    client = Client(options.folder)
    body = Talk(agent=agent, other=other, topic=topic, **client.caller())
    accepted = client.post("/lines", body, Accepted)
    conclude(client, accepted, address_of(accepted.agent, agent), topic, detach)


def is_agent(client: Client, name: str) -> bool:
    try:
        return len(name) <= MAX_NAME_CHARS and bool(client.agent(name))
    except Failure as failure:
        if failure.status != USAGE:
            raise
        return False


def read_task() -> str:
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise Failure("The task is too long. Put it in a file, and name the file.", USAGE)
    with suppress(OSError):  # questions are then asked on the terminal, if there is one
        os.dup2(os.open("/dev/tty", os.O_RDONLY), sys.stdin.fileno())
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Failure(f"The task on stdin is not UTF-8 (byte {error.start}).", USAGE) from None


def address_of(name: str, typed: str) -> str:
    """An agent's exact name, in the project that the user named."""
    return name + "".join(typed.partition("@")[1:])


def submit(
    client: Client, task: str, agent: str, settings: dict[str, Any], **more: Any
) -> Accepted:
    """Sends the task. When the name is ambiguous, a terminal is asked which agent was meant."""
    more["key"] = more.get("key") or new_key()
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
    elif not agent:
        say(f"Sent to {accepted.agent}.", "dim")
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
    return follower.run(address)


def conclude(
    client: Client, accepted: Accepted, address: str, task: str, detach: bool, detail: int = 0
) -> None:
    if not detach:
        finish(follow(client, accepted, address, detail))
    elif options.json:
        place = (accepted.session, accepted.agent, accepted.request)
        show_json(
            RequestView(*place, "accepted", "", Spend(), task, None, accepted.seq, [], [], [])
        )
    else:
        show(accepted.agent)
        say(f"Request {accepted.request} accepted. Follow it with `orq wait {address}`.", "dim")


def finish(view: RequestView) -> None:
    print_result(view)
    sys.exit(EXIT.get(view.status, FAILED))


def print_result(view: RequestView) -> None:
    """Only an answer goes to stdout, and only a pipe or a file gets it byte for byte."""
    if options.json:
        show_json(view)
    if view.status == "waiting":
        from cli.terminal.questions import describe

        for question in view.questions:
            print(describe(question, sys.stderr, hint=True), file=sys.stderr)
        say(f"The request is still alive. Answer, then `orq wait {view.agent}`.", "yellow")
    elif view.status != "done":
        outcome = "stopped at a limit" if view.status == "limit" else view.status
        say(f"orq: request {view.request} of {view.agent} {outcome}: {view.text}", "red")
        from cli.commands.sessions import doubt

        if failed_command := doubt(view):
            say(f"orq: {failed_command}", "red")
    elif options.json:
        return
    elif is_terminal(sys.stdout):
        from cli.terminal.live import print_markdown

        print_markdown(view.text)
    elif sys.stdout.isatty():
        show(view.text)
    else:
        print(view.text, end="" if view.text.endswith("\n") else "\n")
