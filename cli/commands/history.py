"""Looking back and going back: diff, undo, fork, and copies of the log."""

import fcntl
import shutil
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import click

from cli.client import process
from cli.client.api import Client
from cli.client.recorded import find_session
from cli.errors import USAGE, Failure
from cli.options import agent_argument, options, session_argument
from cli.terminal.output import is_terminal, paint, paint_diff, report, say, show_json
from cli.terminal.questions import WORDS, can_ask, read_line
from events.home.paths import Home
from events.log import portable
from events.log.reader import Reader
from events.log.schema import LogError
from projections.state.fold import fold
from projections.state.session import Session as State
from projections.views.display import count
from projections.wire.api import Act
from projections.wire.history import Diff, FileView, Fork, Forked, Undo, Undone

request_option = click.option(
    "--request", metavar="N", type=click.IntRange(min=1), help="This request, not the latest."
)
yes_flag = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
UNSURE = "Seen during a command in a shared folder, so possibly someone else's:"


@agent_argument()
@request_option
def diff(agent: str, request: int | None) -> None:
    """Show what an agent's latest request changed, with everything that it brought."""
    found = _diff(Client(options.folder), agent, request)
    if options.json:
        show_json(found)
        return
    if is_terminal(sys.stdout):
        print(paint_diff(found.patch), end="")
    else:  # line ends stay as they are, so that the patch applies
        print("\r\n".join(map(paint, found.patch.split("\r\n"))), end="")
    if found.unrecorded:
        say(_incomplete(found), "yellow")
    elif not found.files:
        say(f"Request {found.request} of {found.agent} changed no file.")
    if unsure := [file for file in found.files if file.observed]:
        say(f"{UNSURE}\n{_listed(unsure)}", "yellow")
    if found.undone:
        say(f"This was undone. `orq undo {found.agent}` brings it back.", "yellow")


@agent_argument()
@request_option
@yes_flag
def undo(agent: str, request: int | None, yes: bool) -> None:
    """Take back what an agent's latest request changed. Run it again to bring that back."""
    from tools.files.secrets import is_secret_file

    found = _diff(client := Client(options.folder), agent, request)
    own = [file for file in found.files if not (file.worktree or found.undone)]
    if found.unrecorded and not (yes or found.undone):
        _confirm(_incomplete(found), "Undo the rest?")
    if (unsure := [file for file in own if file.observed]) and not yes:
        _confirm(f"{UNSURE}\n{_listed(unsure)}", "Undo these too?")
    paths = [file.path for file in unsure]
    order = Undo(agent=agent, request=found.request, yes=yes, confirmed=paths, **client.caller())
    done = client.post("/agents/undo", order, Undone)
    which = f"request {done.request} of {done.agent}"
    did, again = ("Brought back", "undo it") if done.redone else ("Undid", "bring it back")
    text = f"{did} {which}:\n{_listed(done.files)}\nRun the same command again to {again}."
    report(done, text if done.files else f"There is nothing to undo for {which}.")
    if found.unrecorded and yes:
        say(_incomplete(found), "yellow")
    if left := [file for file in own if is_secret_file(file.path)]:
        say(f"Not undone, since orq keeps no copy of a secret file:\n{_listed(left)}", "yellow")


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
        _confirm(f"Session {state.id} ({what}) would be removed for good.", "Forget it?")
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


def _diff(client: Client, agent: str, request: int | None) -> Diff:
    act = Act(agent=agent, request=request or 0, **client.caller())
    return client.post("/agents/diff", act, Diff, repeatable=True)


def _incomplete(found: Diff) -> str:
    commands = count(found.unrecorded, "command")
    return f"The changes of {commands} were not recorded. `orq daemon logs` says why."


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


def _confirm(facts: str, question: str) -> None:
    if not can_ask():
        raise Failure(f"{facts}\nNothing was changed. Confirm on a terminal, or pass --yes.", USAGE)
    say(facts)
    if WORDS.get((read_line(f"{question} [y/N]") or "").lower()) != "yes":
        raise Failure("Nothing was changed.")


def _listed(files: Iterable[FileView]) -> str:
    return "\n".join(f"  {file.kind} {file.path}".replace("\n", "\\n") for file in files)
