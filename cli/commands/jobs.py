"""`orq jobs` and `orq forward`: agents' background commands, and the way to their ports."""

import sys
import time

import click

from cli.client.api import Client
from cli.errors import USAGE, Failure
from cli.options import agent_argument, everywhere_flag, options
from cli.terminal.output import report, say, show, show_json, table
from projections.views.display import brief, duration
from projections.wire import routes
from projections.wire.jobs import Forward, JobAct, JobOutputQuery, JobsQuery, JobView

HEAD = ("AGENT", "N", "STATE", "PORTS", "COMMAND")
MAX_COMMAND_CHARS = 70


@agent_argument(required=False)
@click.argument("number", type=click.IntRange(min=1), required=False, help="Print its output.")
@click.option("--follow", "-f", is_flag=True, help="Print the output as it comes.")
@click.option("--stop", is_flag=True, help="Stop that command, or all of the agent's.")
@click.option("--all", "-a", is_flag=True, help="Also those that have ended.")
@everywhere_flag
def jobs(
    agent: str | None, number: int | None, follow: bool, stop: bool, all: bool, everywhere: bool
) -> None:
    """List agents' background commands, print one's output, or stop it."""
    if follow and stop:
        raise Failure("Give --follow or --stop, not both.", USAGE)
    if (follow or stop) and not agent:
        raise Failure("Name the agent, as in `orq jobs Ana 1 --follow`.", USAGE)
    client = Client(options.folder)
    if agent and stop:
        act = JobAct(folder=client.folder, agent=agent, number=number or 0)
        done = client.ask(routes.STOP_JOB, act)
        report(done, done.text)
    elif agent and (follow or number):
        _print_output(client, agent, number or 0, follow)
    else:
        folder = None if everywhere and not agent else client.folder
        _print_list(client.ask(routes.JOBS, JobsQuery(folder=folder, agent=agent, all=all)))


def _print_list(found: list[JobView]) -> None:
    if options.json:
        show_json(found)
    elif found:
        table([_row(job) for job in found], HEAD)
    else:
        say("No background command is running.")


def _row(job: JobView) -> list[str]:
    state = job.ending or f"running for {duration(time.time() - job.started_at)}"
    ports = ", ".join(map(str, job.ports))
    return [job.agent, str(job.number), state, ports, brief(job.command, MAX_COMMAND_CHARS)]


def _print_output(client: Client, agent: str, number: int, follow: bool) -> None:
    query = JobOutputQuery(folder=client.folder, agent=agent, number=number, wait=follow)
    unfinished = ""
    while True:
        output = client.ask(routes.JOB_OUTPUT, query)
        query.number, query.since = output.job.number, output.next
        last = not follow or output.job.state == "ended"
        lines, newline, unfinished = (unfinished + output.text).rpartition("\n")
        if options.json:
            show_json(output)
        elif newline:
            show(lines)
        sys.stdout.flush()  # a pipe follows too
        if last:
            break
    if unfinished and not options.json:
        show(unfinished)
    if output.job.ending:
        say(f"It {output.job.ending}.")


@agent_argument()
@click.argument("port", type=click.IntRange(1, 65_535), help="Where its server listens.")
def forward(agent: str, port: int) -> None:
    """Print a loopback address that leads to a port of an agent's background command."""
    client = Client(options.folder)
    opened = client.ask(routes.FORWARD, Forward(folder=client.folder, agent=agent, port=port))
    report(opened, opened.url)
