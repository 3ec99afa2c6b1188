"""`orq agents`, and the commands that act on one agent."""

import click

from cli.client.api import Client
from cli.options import agent_argument, everywhere_flag, options
from cli.terminal import tree
from cli.terminal.output import report, say, show, show_json, table
from projections.wire.api import Done


@click.option("--all", "-a", is_flag=True, help="Also the dismissed.")
@everywhere_flag
def agents(all: bool = False, everywhere: bool = False) -> None:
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


@agent_argument()
@click.option(
    "--request", metavar="N", type=click.IntRange(min=0), default=0, help="A queued request."
)
def cancel(agent: str, request: int) -> None:
    """Stop an agent's running request, and everything that it brought."""
    act("cancel", agent, request)


@agent_argument()
def dismiss(agent: str) -> None:
    """Send an agent away, with all that it brought. Its memory and its work stay."""
    act("dismiss", agent)


@agent_argument()
def recall(agent: str) -> None:
    """Bring a dismissed agent back, with its whole conversation."""
    act("recall", agent)


@agent_argument()
def clear(agent: str) -> None:
    """Give an agent an empty memory. The log keeps the old one."""
    act("clear", agent)


@agent_argument()
def integrate(agent: str) -> None:
    """Apply an isolated colleague's work to its parent's files. A conflict changes nothing."""
    act("integrate", agent)
