"""`orq questions` and `orq answer`."""

import sys
from typing import Annotated

import typer

from cli.client.api import Client
from cli.options import Everywhere, options
from cli.terminal.output import report, say, show_json
from cli.terminal.questions import describe
from events.values import Answer
from projections.views.display import count
from projections.wire.api import Done


def questions(everywhere: Everywhere = False) -> None:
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


def answer(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `orq questions` shows it.")],
    answer: Annotated[
        Answer, typer.Argument(metavar="yes|no|always", help="`always` saves its rule.")
    ],
    why: Annotated[str, typer.Option(metavar="TEXT", help="A reason, for the agent.")] = "",
) -> None:
    """Answer a question."""
    text = Client(options.folder).answer(id, answer, why)
    report(Done(text), text)
