"""Looking after the state folder: `orq backup`, `restore`, `gc`, `forget` and `relocate`."""

import os
from contextlib import closing
from pathlib import Path

import click

from cli.ages import moment
from cli.client import process
from cli.client.api import Client
from cli.client.recorded import find_session
from cli.errors import USAGE, Failure
from cli.options import agent_names, dry_run_flag, options
from cli.terminal.confirm import confirm, yes_flag
from cli.terminal.output import report, say
from events.home.paths import Home, project_of
from events.log import find
from events.log.reader import Reader
from events.log.schema import LogError
from projections.state.checksums import checksums
from projections.state.fold import fold
from projections.state.session import Session
from projections.views.display import count, size
from projections.wire import routes
from projections.wire.history import KEPT_REQUESTS, Collect, Freeable, Relocate

MAX_LINES_SHOWN = 20


@click.argument("file", help="A new file.")
def backup(file: str) -> None:
    """Write all that `orq restore` needs to one file, also while agents work. No key gets in."""
    from tools.upkeep.backup import backup

    target = Path(options.folder, file)
    notes = backup(Home(), target, os.environ, checksums)
    report({"file": str(target), "left_out": notes}, str(target))
    for note in notes:
        say(note, "yellow")


@click.argument("file", help="A file that `orq backup` wrote.")
def restore(file: str) -> None:
    """Make a working state folder from a backup. ORQ_HOME must have no session yet."""
    from tools.upkeep import restore
    from tools.upkeep.logged import Isolated

    home, source = Home(), Path(options.folder, file)
    if not source.is_file():
        raise Failure(f"There is no file {file}.", USAGE)
    with closing(Reader(source)) as reader:
        sessions = [_folded(reader, id) for id in reader.sessions()]
    projects = {session.project for session in sessions if session.project}
    isolated = [
        Isolated(agent.name, session.project, agent.profile.folder, agent.profile.branch)
        for session in sessions
        for agent in session.team
        if agent.profile.branch
    ]
    restore.check_empty(home)
    with process.exclusive(home):
        notes = restore.restore(home, source, projects, isolated)
    process.start(home)  # which logs where the worktrees are now
    for project in sorted(projects):
        if not os.path.isdir(project):
            notes.append(f"{project} is not here. In its new folder, run `orq relocate {project}`.")
    what = f"{count(len(sessions), 'session')} and {count(len(isolated), 'worktree')}"
    done = {"home": str(home.folder), "sessions": [s.id for s in sessions], "notes": notes}
    report(done, f"Restored {what} in {home.folder}.")
    for note in notes:
        say(note, "yellow")


@dry_run_flag
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=0),
    default=KEPT_REQUESTS,
    show_default=True,
    help="Requests of each project that can still be undone in full.",
)
@click.option("--all", "everything", is_flag=True, help="Also last copies and unintegrated work.")
@yes_flag
def gc(dry_run: bool, keep: int, everything: bool, yes: bool) -> None:
    """Free what is safe: old versions, finished worktrees and their branches, temporary folders."""
    client = Client(options.folder)
    plan = client.ask(routes.COLLECT, Collect(dry_run=True, keep=keep, all=everything))
    safe = [item for item in plan.items if not item.precious]
    precious = [item for item in plan.items if item.precious]
    lines = [f"{'Would free' if dry_run else 'Freeing'}:\n{_listed(safe)}"] if safe else []
    if precious and (dry_run or not everything):
        heading = (
            "Would free, with a yes" if everything else "Kept; `orq gc --all` asks about these"
        )
        lines.append(f"{heading}:\n{_listed(precious)}")
    if dry_run:
        report(plan, "\n".join(lines) or "There is nothing to free.")
        return
    for line in lines:
        say(line)
    if precious and everything:
        facts = f"These would be lost for good:\n{_listed(precious, most=len(precious))}"
        if yes:
            say(facts, "yellow")
        else:
            confirm(facts, "Remove them too?")
    done = client.ask(routes.COLLECT, Collect(keep=keep, all=everything, seen=plan.seq))
    report(done, f"The state folder went from {size(done.before)} to {size(done.after)}.")


@click.argument(
    "sessions",
    metavar="[SESSION]...",
    nargs=-1,
    help="Each an id, its unique start, an agent's name or `last`.",
    shell_complete=agent_names,
)
@click.option("--older-than", metavar="AGE", help="This project's sessions idle for 30d, 12h...")
@yes_flag
def forget(sessions: tuple[str, ...], older_than: str | None, yes: bool) -> None:
    """Remove sessions for good. Only a worktree with work that was not integrated stays."""
    from tools.upkeep.forget import forget
    from tools.upkeep.leftovers import forgotten_homes

    if bool(sessions) == (older_than is not None):
        raise Failure("Name the sessions to forget, or give --older-than.", USAGE)
    home = Home()
    chosen = _idle_since(home, older_than) if older_than is not None else _at_rest(home, sessions)
    ids = [session.id for session in chosen]
    if not ids:
        report({"sessions": [], "worktrees": []}, "No session here has been idle for that long.")
        return
    if not yes:
        confirm("\n".join(map(_about_to_go, chosen)), "Forget them?" if ids[1:] else "Forget it?")
    with process.exclusive(home):
        worktrees = {
            agent.profile.folder: session.undone_at
            for session in _at_rest(home, tuple(ids))
            for agent in session.team
            if agent.profile.branch
        }
        staying = forget(home, ids, worktrees)
    lines = [f"Forgot session {id}." for id in ids]
    lines += (f"The worktree {folder} stays: {why}." for folder, why in staying.items())
    lines += (
        f"A running command uses the private home folder {folder}, so only the files that "
        "changed there in that time are removed. That command may miss a cached file. "
        "A copy that was made later stays there until `orq gc`."
        for folder in forgotten_homes(home)
    )
    report({"session": ids[0], "sessions": ids, "worktrees": list(staying)}, "\n".join(lines))


@click.argument(
    "old", required=False, help="Its old folder or name. Default: the one that is gone."
)
def relocate(old: str | None) -> None:
    """Bring a project's agents, worktrees and history to this folder, after it was moved."""
    client = Client(options.folder)
    if old and os.sep in old:
        old = os.path.realpath(os.path.join(client.folder, old))
    done = client.ask(routes.RELOCATE, Relocate(old=old or "", **client.caller()))
    names = ", ".join(sorted(done.agents))
    report(done, f"The agents of {done.old} now work in {done.new}: {names}.")


def _listed(items: list[Freeable], most: int = MAX_LINES_SHOWN) -> str:
    temporary = [item for item in items if item.kind == "temporary"]
    rows = [(item.bytes, _described(item)) for item in items if item.kind != "temporary"]
    if temporary:
        rows.append(
            (sum(item.bytes for item in temporary), count(len(temporary), "temporary item"))
        )
    rows.sort(reverse=True)
    if rest := rows[most:]:
        rows[most:] = [(sum(amount for amount, _ in rest), f"{len(rest)} more, which --json lists")]
    return "\n".join(f"{size(amount):>10}  {text}".replace("\n", "\\n") for amount, text in rows)


def _described(item: Freeable) -> str:
    if item.kind == "worktree":
        what = f"the worktree and branch of {item.agent}, {item.name}"
    elif item.name:
        what = f"{count(item.count, 'version')} of {item.name}"
    else:
        what = count(item.count, "old version")
    return f"{what}: {item.precious}" if item.precious else what


def _about_to_go(session: Session) -> str:
    team = ", ".join(agent.name for agent in session.team)
    what = f"{team}; {count(len(session.requests), 'request')}"
    return f"Session {session.id} ({what}) would be removed for good."


def _folded(reader: Reader, id: str) -> Session:
    session = Session(id)
    try:
        return fold(session, reader.events(id, session.damaged))
    except LogError:  # a damaged page, which the copy without this session leaves behind
        session.damaged.append(0)
        return session


def _at_rest(home: Home, wanted: tuple[str, ...]) -> list[Session]:
    with closing(Reader(home.log)) as reader:
        ids = dict.fromkeys(find_session(reader, name, options.folder) for name in wanted)
        sessions = [_folded(reader, id) for id in ids]
    for session in sessions:
        busy = [agent.name for agent in session.agents.values() if agent.queue]
        if busy and not session.damaged:
            raise Failure(f"{busy[0]} is busy. Wait for it, or `orq cancel {busy[0]}`.")
    return sessions


def _idle_since(home: Home, age: str) -> list[Session]:
    latest = moment(age)
    with closing(Reader(home.log)) as reader:
        ids = dict.fromkeys(a.session for a in find.agents(reader, project_of(options.folder)))
        sessions = [_folded(reader, id) for id in ids]
    return [
        session
        for session in sessions
        if not session.busy and all(a.updated_at < latest for a in session.agents.values())
    ]
