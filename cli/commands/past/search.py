"""`orq search`."""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import PurePath

import click

from cli.client.api import is_unicode
from cli.client.search import Hit
from cli.client.search import search as find_hits
from cli.errors import FAILED, USAGE, Failure
from cli.options import options
from cli.terminal.output import paint, say, show, show_json
from cli.terminal.tree import when
from events.home.paths import Home, project_of
from events.log import find
from events.log.reader import Reader

PROGRESS_SECONDS = 4


@click.argument("words", nargs=-1, required=True, help='All must occur. "a phrase" and prefi* too.')
@click.option("--here", is_flag=True, help="Only in this project.")
@click.option(
    "--limit", "-n", metavar="N", type=click.IntRange(1, 10_000), default=20, help="Default: 20."
)
def search(words: tuple[str, ...], here: bool, limit: int) -> None:
    """Find words in every conversation: requests, replies, calls and their output.

    What was said comes first, newest first. The exit status is 1 if nothing matches.
    """
    home, project, text = Home(), project_of(options.folder), " ".join(words)
    if not is_unicode(text):
        raise Failure("The words are not UTF-8.", USAGE)
    with closing(Reader(home.log)) as reader:
        projects = {a.session: a.project for a in find.agents(reader, project if here else None)}
    hits = find_hits(
        home,
        text,
        limit=limit + 1,
        sessions=projects if here else None,
        on_backlog=_progress(),
    )
    for hit in hits:
        hit.project = projects.get(hit.session, "")
    if options.json:
        show_json(hits[:limit])
    else:
        _show(hits[:limit], project)
    if not hits:
        say("No conversation has those words.")
        sys.exit(FAILED)
    if len(hits) > limit:
        say(f"There are more: add words, or --limit {limit * 5}.", "dim")


def _progress() -> Callable[[int], None]:
    due = 0.0

    def tell(events: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            say(f"Indexing {events:,} new events, for this and later searches…", "dim")

    return tell


def _show(hits: list[Hit], project: str) -> None:
    for session in dict.fromkeys(hit.session for hit in hits):
        own = [hit for hit in hits if hit.session == session]
        place = "" if own[0].project == project else f" in {PurePath(own[0].project).name}"
        show(f"Session {session}{place}, {when(own[0].at)}", "bold")
        for hit in own:
            print(paint(f"  {hit.seq} {hit.agent} {hit.kind}:", "dim"), _marked(hit))
    if hits:
        say(f"`orq replay {hits[0].session} --seq` shows a whole session.", "dim")


def _marked(hit: Hit) -> str:
    text, done = "", 0
    for start, end in hit.matches:
        text += paint(hit.excerpt[done:start]) + paint(hit.excerpt[start:end], "yellow")
        done = end
    return text + paint(hit.excerpt[done:])
