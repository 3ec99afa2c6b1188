"""`orq fork` and `orq export`."""

import os
from contextlib import closing
from pathlib import Path

import click

from cli.client.api import Client
from cli.client.recorded import find_session
from cli.options import options, session_argument
from cli.terminal.output import report, say
from events.home.paths import Home
from events.log.reader import Reader
from projections.wire import routes
from projections.wire.history import Fork


@session_argument()
@click.option(
    "--at", metavar="SEQ", type=int, required=True, help="The last event that the fork keeps."
)
@click.option("--as", "name", metavar="NAME", default="", help="Its first agent's name.")
@click.option("--model", "-m", metavar="NAME", default="", help="The model that its agents use.")
def fork(session: str, at: int, name: str, model: str) -> None:
    """Start a new session with a team's conversations and files as they were at an event."""
    client = Client(options.folder)
    order = Fork(session=session, at=at, name=name, model=model, **client.caller())
    made = client.ask(routes.FORK, order)
    team = ", ".join(f"{old} is {new}" for old, new in made.names.items())
    report(
        made,
        f"Forked as session {made.session}, where {team}.\n"
        f"Its files are in {made.folder}, on the branch {made.branch}.\n"
        f'Go on with `orq send {made.agent} "TASK"`.',
    )
    if made.inexact:
        paths = ", ".join(made.inexact)
        say(
            f"No copy was kept of these, so they are as they are now, or missing: {paths}", "yellow"
        )


@session_argument()
@click.argument("file", required=False, help="Default: its id, then .orq")
def export(session: str, file: str | None) -> None:
    """Write a session to one file, which `orq replay FILE` reads on any machine."""
    from projections.state.checksums import checksums
    from tools.upkeep import backup

    home = Home()
    with closing(Reader(home.log)) as reader:
        id = find_session(reader, session, options.folder)
    target = Path(options.folder, file or f"{id}.orq")
    notes = backup.export(home, id, target, os.environ, checksums)
    report({"session": id, "file": str(target), "left_out": notes}, str(target))
    for note in notes:
        say(note, "yellow")
