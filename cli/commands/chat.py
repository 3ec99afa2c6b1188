"""`orq chat`: a conversation on a terminal, or one request for each line of a pipe."""

import sys
from functools import partial
from typing import Any

from cli.client.api import Client, address_of
from cli.commands.send import check_continuing, exit_status, follow, latest_agent, submit
from cli.flags import continue_flag, mode_flag, opening_flags, setting_flags, verbose_flag
from cli.options import agent_argument, options
from cli.terminal.output import is_terminal, say
from events.values import Mode

WELCOME = "Esc stops, Shift-Tab changes the mode, /help has the rest."


@agent_argument(default="")
@continue_flag
@opening_flags
@mode_flag
@setting_flags()
@verbose_flag
def chat(
    agent: str,
    latest: bool,
    opening: dict[str, Any],
    mode: Mode | None,
    settings: dict[str, Any],
    verbose: bool,
) -> None:
    """Hold a conversation with an agent. Flags and limits apply to each message.

    With no AGENT, it starts a new one. From a pipe, each line is a message, and the first request
    that is not done ends the chat with the exit status that `send` would give.
    """
    client = Client(options.folder)
    if latest:
        check_continuing(agent, opening)
    if sys.stdin.isatty() and sys.stdout.isatty() and is_terminal(sys.stderr):
        if not (options.json or verbose):
            converse(client, agent, latest, settings, opening, mode)
            return
        say("With --json or --verbose, each line is a message. Ctrl-D leaves.", "dim")
    if latest:
        agent = latest_agent(client)
    for line in sys.stdin.buffer:
        text = line.decode("utf-8-sig", "surrogateescape").rstrip()  # " /x" is no command
        if not text:
            continue
        accepted = submit(client, text, agent, settings, mode=mode, **opening)
        agent, opening = address_of(accepted.agent, agent), {}
        view = follow(client, accepted, agent, int(verbose))
        sys.stdout.flush()
        if view.status != "done" and not sys.stdin.isatty():
            sys.exit(exit_status(view))


def converse(
    client: Client,
    agent: str,
    latest: bool,
    settings: dict[str, Any],
    opening: dict[str, Any],
    mode: Mode | None,
) -> None:
    import asyncio
    import gc

    from cli.chat.conversation import Conversation
    from cli.chat.screen import Screen

    say(WELCOME, "dim")
    gc.freeze()  # a collection that looked at all the modules would hold up a key
    sys.setswitchinterval(0.001)  # a key must not wait for the thread that reads events
    conversation = Conversation(client, settings, opening, mode)
    start = partial(conversation.start, agent, partial(latest_agent, client) if latest else None)
    asyncio.run(Screen(conversation).run(start))
    if conversation.session:
        goes_on = f"{conversation.address} goes on working. " if conversation.running else ""
        say(f"{goes_on}To come back: orq chat {conversation.address}", "dim")
