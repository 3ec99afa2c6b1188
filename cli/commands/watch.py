"""`orq watch`: the trace as it happens, until Ctrl-C, which cancels nothing."""

import sys
from contextlib import suppress
from typing import Any

import msgspec

from cli.client.api import Client
from cli.client.stream import Feed, Heard, Logged, Stream
from cli.options import agent_argument, options
from cli.terminal.follow import say_stopped
from cli.terminal.output import STYLES, is_terminal, say, show, show_json
from cli.terminal.progress import Progress
from cli.terminal.questions import ask, can_ask
from events.kinds import QuestionAsked
from projections.views.trace import TraceLine
from projections.wire.api import OPEN, Problem


class Printed(Progress):
    """Here the trace is the result, so it goes to stdout."""

    def hear(self, heard: Heard) -> None:
        if not options.json or isinstance(heard, Problem):
            super().hear(heard)
        elif isinstance(heard, Logged):
            trace = self.traces[heard.session]
            trace.feed(heard.event)
            if trace.depth(heard.event.agent) is not None:
                fields = msgspec.json.decode(msgspec.json.encode(heard.event))
                show_json(fields | {"session": heard.session})

    def write(self, line: TraceLine) -> None:
        show(str(line), STYLES.get(line.kind, ""))

    def draw(self) -> None:
        sys.stdout.flush()


@agent_argument(default="")
def watch(agent: str) -> None:
    """Follow an agent and all that it starts, or the whole project, until Ctrl-C.

    A request under way is shown from its start. A terminal is asked the questions that come up.
    """
    client = Client(options.folder)
    scope: dict[str, Any] = {"folder": client.folder}
    root, after = "", None
    if agent:
        found = client.agent(agent)
        root, scope = found.name, {"session": found.session}
        latest = client.request(found.session, found.request) if found.request else None
        after = latest.seq - 1 if latest and latest.status in OPEN else None
    progress: Progress = Printed(root)
    live = is_terminal(sys.stdout) and is_terminal(sys.stderr) and not options.json
    if live:
        from cli.terminal.live import LiveTrace

        progress = LiveTrace(client, root, **scope)
    stream = Stream(client, after, **scope)
    client.on_stopped = say_stopped
    say(f"Watching {root or 'this project'}. Ctrl-C leaves, and cancels nothing.", "dim")
    with Feed(stream) as feed, suppress(KeyboardInterrupt, EOFError):
        try:
            relay(client, feed, progress, scope if live and can_ask() else None)
        finally:
            progress.pause()


def relay(client: Client, feed: Feed, progress: Progress, asking: dict[str, str] | None) -> None:
    """`asking` is the query of the questions to ask here."""
    asked = True  # some may be older than the stream
    while True:
        for heard in feed.take(progress.tick_seconds):
            progress.hear(heard)
            asked |= isinstance(heard, Logged) and isinstance(heard.event, QuestionAsked)
        progress.draw()
        waiting = client.questions(**asking) if asked and asking else []
        if asked := bool(waiting):
            progress.pause()
            ask(client, waiting[0], lambda: feed.stream.after)
