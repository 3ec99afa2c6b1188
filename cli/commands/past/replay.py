"""`orq replay`: everything comes from the log. No daemon, model or tool runs."""

import sys
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

import click
import msgspec

from cli.client.recorded import open_session
from cli.errors import FAILED, USAGE, Failure
from cli.options import agent_names, options, session_argument
from cli.terminal.output import STYLES, is_terminal, paint, report, say, show_json
from events.home.python import module_command
from events.kinds import AgentOpened, DelegationSpawned, Event, RequestReceived
from events.log.reader import Reader
from projections.state.names import key
from projections.views.selection import Selection
from projections.views.trace import Trace


@session_argument(default="last")
@click.option("--at", metavar="SEQ", type=int, help="Stop after this event.")
@click.option(
    "--agent", metavar="NAME", default="", shell_complete=agent_names, help="Only this agent."
)
@click.option(
    "--request",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    help="Only this request and what it started.",
)
@click.option("--tool", metavar="NAME", default="", help="Only this tool's calls and results.")
@click.option("--text", metavar="WORDS", default="", help="Only steps that say this.")
@click.option("--full", is_flag=True, help="Cut no text.")
@click.option("--seq", is_flag=True, help="Number each line with its event.")
@click.option("--messages", is_flag=True, help="Print an agent's messages, as JSON.")
@click.option("--verify", is_flag=True, help="Run the rules again; check the log.")
@click.option("--html", metavar="FILE", default="", help="Write one self-contained page.")
def replay(
    session: str,
    at: int | None,
    agent: str,
    request: int,
    tool: str,
    text: str,
    full: bool,
    seq: bool,
    messages: bool,
    verify: bool,
    html: str,
) -> None:
    """Rebuild a session's trace from the log alone, with no daemon, model or tool.

    SESSION may also be a file that `orq export` wrote.
    """
    filtered = bool(request or tool or text)
    if messages + verify + bool(html) + filtered > 1 or (agent and (verify or html)):
        raise Failure("--messages, --verify, --html and the filters do not combine.", USAGE)
    if verify and at is not None:
        raise Failure("--verify checks the whole session, so it takes no --at.", USAGE)
    reader, id = open_session(session, options.folder)
    if verify:
        return run_verify(reader, id)
    damaged: list[int] = []
    events: Iterable[Event] = reader.events(id, damaged)
    if at is not None:
        check_seq(reader, id, at)
        events = takewhile(lambda event: event.seq <= at, events)
    if agent or request:
        events = list(events)
        agent = agent and exact_name(events, agent)
        check_request(events, request)
    if messages:
        print_messages(id, events, agent, damaged)
    elif html:
        from cli.html.page import page

        Path(options.folder, html).write_text(page(id, events, reader), encoding="utf-8")
        report({"path": html}, f"Wrote {html}.")
    elif agent or filtered:
        print_selection(events, Selection(agent, request, tool, text, full), seq)
    else:
        print_selection(events, Trace(full=full), seq)
    if damaged := [number for number in damaged if at is None or number <= at]:
        say(f"orq: left out unreadable events: {', '.join(map(str, sorted(damaged)))}.", "yellow")
    return None


def check_seq(reader: Reader, id: str, at: int) -> None:
    [(first, last)] = reader.query("SELECT min(seq), max(seq) FROM events WHERE session = ?", [id])
    if not first <= at <= last:
        raise Failure(f"--at {at}: the events of {id} go from {first} to {last}.", USAGE)


def exact_name(events: Iterable[Event], typed: str) -> str:
    names = [e.agent for e in events if isinstance(e, AgentOpened | DelegationSpawned)]
    for name in names:
        if key(name) == key(typed):
            return name
    raise Failure(f"This session has no agent {typed!r}.", USAGE, names)


def check_request(events: Iterable[Event], request: int) -> None:
    last = max((e.request for e in events if isinstance(e, RequestReceived)), default=0)
    if request > last:
        raise Failure(f"--request {request}: this session's requests end at {last}.", USAGE)


def print_selection(events: Iterable[Event], chooser: Trace | Selection, numbered: bool) -> None:
    if options.json:
        for event in events:
            if isinstance(chooser, Trace) or chooser.feed(event) is not None:
                show_json(event)
    else:
        sys.stdout.writelines(trace_text(events, chooser, numbered))


def trace_text(
    events: Iterable[Event], chooser: Trace | Selection, numbered: bool
) -> Iterator[str]:
    coloured = is_terminal(sys.stdout)
    for event in events:
        for line in chooser.feed(event) or ():
            text = str(line)
            if coloured:
                rest = text.removeprefix(line.margin)
                text = paint(line.margin, "dim") + paint(rest, STYLES.get(line.kind, ""))
            yield f"{event.seq:>6}  {text}\n" if numbered else text + "\n"


def print_messages(id: str, events: Iterable[Event], agent: str, damaged: list[int]) -> None:
    from projections.state.fold import fold
    from projections.state.session import Session

    session = fold(Session(id, keep_memory=True), events)
    damaged += session.damaged
    if not (found := session.agents.get(agent or next(iter(session.agents), ""))):
        raise Failure("The event that opened this agent cannot be read.")
    show_json([msgspec.Raw(message) for message in found.memory.messages])


def run_verify(reader: Reader, id: str) -> None:
    """In another process: clients never import the rules."""
    import subprocess

    command = module_command("orchestrator.history.verify", str(reader.path), id)
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    verdict = done.stdout.strip()
    report({"session": id, "verified": done.returncode == 0, "text": verdict}, verdict)
    sys.exit(FAILED if done.returncode else 0)
