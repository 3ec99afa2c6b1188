"""Forks, and copies of the log."""

import fcntl
import shutil
from contextlib import closing
from pathlib import Path

import click

from cli.client import process
from cli.client.api import Client
from cli.client.recorded import find_session
from cli.errors import Failure
from cli.options import options, session_argument
from cli.terminal.confirm import confirm, yes_flag
from cli.terminal.output import report
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from events.log.schema import LogError
from projections.state.fold import fold
from projections.state.session import Session as State
from projections.views.display import count
from projections.wire.history import Fork, Forked


@session_argument()
@click.option(
    "--at", metavar="SEQ", type=int, required=True, help="The last event that the fork keeps."
)
@click.option("--as", "name", metavar="NAME", default="", help="Its first agent's name.")
@click.option("--model", metavar="M", default="", help="The model that its agents use.")
def fork(session: str, at: int, name: str, model: str) -> None:
    """Start a new session with a team's memory and files as they were at an event."""
    client = Client(options.folder)
    order = Fork(session=session, at=at, name=name, model=model, **client.caller())
    made = client.post("/forks", order, Forked)
    team = ", ".join(f"{old} is {new}" for old, new in made.names.items())
    report(
        made,
        f"Forked as session {made.session}, where {team}.\n"
        f"Its files are in {made.folder}, on the branch {made.branch}.\n"
        f'Go on with `orq send {made.agent} "TASK"`.',
    )


@session_argument()
@click.argument("file", required=False, help="Default: its id, then .orq")
def export(session: str, file: str | None) -> None:
    """Write a session to one file, which `orq replay FILE` reads on any machine."""
    log = Home().log
    with closing(Reader(log)) as reader:
        id = find_session(reader, session, options.folder)
    portable.export(log, id, target := Path(options.folder, file or f"{id}.orq"))
    report({"session": id, "file": str(target)}, str(target))


@click.argument("file", help="A new file.")
def backup(file: str) -> None:
    """Write a consistent copy of the whole log, also while agents work."""
    portable.backup(Home().log, target := Path(options.folder, file))
    report({"file": str(target)}, str(target))


@session_argument()
@yes_flag
def forget(session: str, yes: bool) -> None:
    """Remove a session from the log for good. Its worktrees and branches stay."""
    from tools.history.prune import prune

    home = Home()
    state = _at_rest(home, session)
    team = [agent for agent in state.agents.values() if not agent.subagent_of]
    if not yes:
        what = f"{', '.join(agent.name for agent in team)}; {count(len(state.requests), 'request')}"
        confirm(f"Session {state.id} ({what}) would be removed for good.", "Forget it?")
    with process.paused(home), open(home.lock, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("A service restarted the daemon. Stop that service, and retry.") from None
        _at_rest(home, state.id)
        named = portable.forget(home.log, state.id)
        with closing(Reader(home.log)) as reader:
            prune(home.folder, named, reader)
        for scratch in home.folder.glob(f"tmp/{state.id}-*"):  # each agent's /tmp
            shutil.rmtree(scratch, ignore_errors=True)
    kept = [agent.profile.folder for agent in team if agent.profile.branch]
    text = "".join(f"\nIts worktree {folder} stays." for folder in kept)
    report({"session": state.id, "worktrees": kept}, f"Forgot session {state.id}.{text}")


def _at_rest(home: Home, session: str) -> State:
    with closing(Reader(home.log)) as reader:
        state = State(find_session(reader, session, options.folder))
        try:
            fold(state, reader.events(state.id, state.damaged))
        except LogError:  # a damaged page, which the copy without this session leaves behind
            return state
    busy = [agent.name for agent in state.agents.values() if agent.queue]
    if busy and not state.damaged:
        raise Failure(f"{busy[0]} is busy. Wait for it, or `orq cancel {busy[0]}`.")
    return state
