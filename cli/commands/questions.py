"""`orq questions` and `orq answer`."""

import sys

import click

from cli.client.api import Client
from cli.options import everywhere_flag, options
from cli.terminal.output import report, say, show_json
from cli.terminal.questions import describe
from projections.views.display import count
from projections.wire.api import Done


@everywhere_flag
def questions(everywhere: bool) -> None:
    """List what waits for your answer. Questions outlive terminals and restarts."""
    client = Client(options.folder)
    waiting = client.questions(folder=None if everywhere else client.folder)
    if options.json:
        show_json(waiting)
        return
    for question in waiting:
        print(describe(question, sys.stdout, hint=True))
    if not waiting:
        elsewhere = 0 if everywhere else len(client.questions())
        more = f" {count(elsewhere, 'question')} in other projects: `orq questions --everywhere`."
        say("No questions are waiting here." + more if elsewhere else "No questions are waiting.")


@click.argument("id", help="As `orq questions` shows it.")
@click.argument(
    "answer",
    metavar="yes|no|always|TEXT",
    help="`always` saves its rule. An agent's own question takes any text, or an option's number.",
)
@click.option("--why", metavar="TEXT", default="", help="A reason, for the agent.")
def answer(id: str, answer: str, why: str) -> None:
    """Answer a question."""
    text = Client(options.folder).answer(id, answer, why)
    report(Done(text), text)
