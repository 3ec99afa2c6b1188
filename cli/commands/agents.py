"""`orq agents`, and the commands that act on one agent."""

import time

import click

from cli.ages import moment
from cli.client.api import Client
from cli.errors import USAGE, Failure
from cli.options import agent_argument, agent_names, everywhere_flag, options
from cli.terminal import tree
from cli.terminal.output import report, say, show, show_json, table
from projections.views.display import count
from projections.views.recent import fold_away
from projections.wire.api import Done, Integrate


@click.option("--all", "-a", is_flag=True, help="Also the old and the dismissed.")
@everywhere_flag
def agents(all: bool = False, everywhere: bool = False) -> None:
    """Draw the tree of this project's agents, with their states, lines and costs.

    It shows those at work and the most recent, and counts the rest. --json lists them all.
    """
    client = Client(options.folder)
    found = client.agents(folder=None if everywhere else client.folder, all=all)
    if options.json:
        show_json(found)
        return
    if not found:
        from cli.client.recorded import moved_here

        say('No agents here. `orq send "TASK"` starts one.')
        for advice in moved_here(client.folder):
            say(advice, "yellow")
    for index, path in enumerate(dict.fromkeys(agent.path for agent in found)):
        if everywhere:
            show(f"\n{path}" if index else path, "bold")
        here = [agent for agent in found if agent.path == path]
        shown, folded = (here, []) if all else fold_away(here, time.time())
        table([tree.row(*branch) for branch in tree.branches(shown)], tree.HEAD)
        if folded:
            show(f"and {count(len(folded), 'older agent')}: add --all", "dim")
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
    """Stop an agent's running request, and everything that it started."""
    act("cancel", agent, request)


@click.argument("names", metavar="[AGENT]...", nargs=-1, shell_complete=agent_names)
@click.option("--older-than", metavar="AGE", help="All that have been idle this long, as in 30d.")
def dismiss(names: tuple[str, ...], older_than: str | None) -> None:
    """Send agents away, with their colleagues. Their conversations and their work stay."""
    if bool(names) == bool(older_than):
        raise Failure("Name the agents to dismiss, or give --older-than AGE.", USAGE)
    client = Client(options.folder)
    if older_than:
        before = moment(older_than)
        found = client.agents(folder=client.folder)
        active = {a.session for a in found if a.state != "idle" or a.updated_at >= before}
        names = tuple(a.name for a in found if not a.parent and a.session not in active)
    else:
        for name in names:  # so that a mistyped name dismisses nobody
            client.agent(name)
    said: list[str] = []
    for name in names:
        if said and client.agent(name).state == "dismissed":  # it may have left with its parent
            continue
        said.append(client.act("dismiss", name))
    text = "\n".join(said) or "No agent has been idle that long."
    report(Done(text), text)


@agent_argument()
def recall(agent: str) -> None:
    """Bring a dismissed agent back, with its whole conversation."""
    act("recall", agent)


@agent_argument()
def clear(agent: str) -> None:
    """Start an agent's conversation afresh. The log keeps the old one."""
    act("clear", agent)


@agent_argument()
@click.option("--markers", is_flag=True, help="Merge also what conflicts, with conflict markers.")
def integrate(agent: str, markers: bool) -> None:
    """Apply a worktree's work to the project, or to its agent's parent's files.

    A conflict changes nothing: it is shown, with the ways on.
    """
    from projections.wire import routes

    client = Client(options.folder)
    order = Integrate(agent=agent, markers=markers, **client.caller())
    done = client.ask(routes.INTEGRATE, order)
    report(done, done.text)
