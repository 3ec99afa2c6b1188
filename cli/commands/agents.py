"""`orq agents`, and the commands that act on one agent."""

from typing import Annotated

import typer

from cli.client.api import Client
from cli.options import Agent, Everywhere, options
from cli.terminal import tree
from cli.terminal.output import report, say, show, show_json, table
from projections.wire.api import Done


def agents(
    all: Annotated[bool, typer.Option("--all", "-a", help="Also the dismissed.")] = False,
    everywhere: Everywhere = False,
) -> None:
    """Draw the tree of this project's agents, with their states, lines and costs."""
    client = Client(options.folder)
    found = client.agents(folder=None if everywhere else client.folder, all=all)
    if options.json:
        show_json(found)
        return
    if not found:
        say('No agents here. `orq send "TASK"` opens one.')
    for index, path in enumerate(dict.fromkeys(agent.path for agent in found)):
        if everywhere:
            show(f"\n{path}" if index else path, "bold")
        here = [agent for agent in found if agent.path == path]
        table([tree.row(*branch) for branch in tree.branches(here)], tree.HEAD)
    if any(agent.state == "asking" for agent in found):
        say("\nSomeone waits for your answer: `orq questions`.", "magenta")


def act(verb: str, agent: str, request: int = 0) -> None:
    text = Client(options.folder).act(verb, agent, request)
    report(Done(text), text)


def cancel(
    agent: Agent,
    request: Annotated[
        int, typer.Option(metavar="N", min=0, help="A queued request.", show_default=False)
    ] = 0,
) -> None:
    """Stop an agent's running request, and everything that it brought."""
    act("cancel", agent, request)


def dismiss(agent: Agent) -> None:
    """Send an agent away, with all that it brought. Its memory and its work stay."""
    act("dismiss", agent)


def recall(agent: Agent) -> None:
    """Bring a dismissed agent back, with its whole conversation."""
    act("recall", agent)


def clear(agent: Agent) -> None:
    """Give an agent an empty memory. The log keeps the old one."""
    act("clear", agent)


def integrate(agent: Agent) -> None:
    """Apply an isolated colleague's work to its parent's files. A conflict changes nothing."""
    act("integrate", agent)
