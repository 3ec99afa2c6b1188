"""`orq chat`: one request for each message, all to the same agent."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cli.client.api import Client
from cli.commands.agents import agents
from cli.commands.send import EXIT, address_of, follow, print_result, submit
from cli.commands.sessions import cost
from cli.errors import FAILED, Failure
from cli.flags import opening_flags, setting_flags, verbose_flag
from cli.options import agent_argument, options
from cli.terminal.follow import OPEN
from cli.terminal.output import say
from cli.terminal.questions import can_ask
from projections.views.display import visible
from projections.wire.api import Accepted, RequestView

COMMANDS = {
    "/agents": "the tree of agents",
    "/cost": "what this session has cost",
    "/clear": "give the agent an empty memory",
    "/help": "this list",
    "/exit": "leave; Ctrl-D does too",
}
KEYS = "Enter sends, Alt-Enter adds a line, Ctrl-C stops a request, /help lists commands."


class Chat:
    def __init__(self, agent: str, settings: dict[str, Any], detail: int, **opening: Any) -> None:
        self.client = Client(options.folder)
        self.address, self.settings, self.detail = agent, settings, detail
        self.opening = opening  # only the first message can create the agent
        self.session = ""

    def resume(self) -> list[str]:
        """Catches up with an agent that exists. Returns what the user has said to it before."""
        if not self.address or self.opening.get("new"):
            return []
        try:
            found = self.client.agent(self.address)
        except Failure:
            return []  # the first message creates it, or asks who was meant
        self.session = found.session
        requests = [r for r in self.client.report(found.session).requests if r.agent == found.name]
        if requests and requests[-1].status in OPEN:
            self.follow(Accepted(found.session, found.name, requests[-1].request, requests[-1].seq))
        elif requests and not options.json:
            say(f"{found.name} › {requests[-1].task}", "dim")
            print_result(requests[-1])
        return [request.task for request in requests if request.sender is None]

    def tell(self, text: str) -> RequestView:
        accepted = submit(self.client, text, self.address, self.settings, **self.opening)
        self.address = address_of(accepted.agent, self.address)
        self.session, self.opening = accepted.session, {}
        return self.follow(accepted)

    def follow(self, accepted: Accepted) -> RequestView:
        view = follow(self.client, accepted, self.address, self.detail)
        print_result(view)
        sys.stdout.flush()
        return view

    def obey(self, command: str) -> None:
        if command == "/agents":
            agents()
        elif command == "/help" or command not in COMMANDS:
            say("\n".join([*(f"{name:8} {text}" for name, text in COMMANDS.items()), KEYS]))
        elif not self.session:
            say("There is no conversation yet.")
        elif command == "/cost":
            cost(self.session)
        else:
            say(self.client.act("clear", self.address))

    def typed(self, earlier: list[str]) -> Iterator[str]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter
        from prompt_toolkit.history import InMemoryHistory
        from prompt_toolkit.key_binding import KeyBindings
        from prompt_toolkit.output import create_output

        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline())
        editor: PromptSession[str] = PromptSession(
            history=InMemoryHistory(earlier),
            completer=WordCompleter(list(COMMANDS), meta_dict=COMMANDS, sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
            output=create_output(sys.stderr),
        )
        while True:
            say()
            with suppress(KeyboardInterrupt):
                yield editor.prompt([("bold ansicyan", f"{visible(self.address)} › ".lstrip())])

    def converse(self) -> None:
        say(KEYS, "dim")
        for text in map(str.strip, self.typed(self.resume())):
            if text == "/exit":
                return
            try:
                if text.startswith("/") and text[1:].isalpha():
                    self.obey(text)
                elif text:
                    self.tell(text)
            except Failure as failure:
                say(f"orq: {failure}", "red")
            except KeyboardInterrupt:
                say()


@agent_argument(default="")
@opening_flags
@setting_flags()
@verbose_flag
def chat(agent: str, opening: dict[str, Any], settings: dict[str, Any], verbose: bool) -> None:
    """Hold a conversation with an agent. Flags and limits apply to each message.

    With no AGENT, a free one takes it. From a pipe, each line is a message, and the first request
    that is not done ends the chat with the exit status that `send` would give.
    """
    conversation = Chat(agent, settings, int(verbose), **opening)
    if can_ask():
        with suppress(EOFError):
            conversation.converse()
        return
    for line in sys.stdin.buffer:
        text = line.decode("utf-8-sig", "surrogateescape").strip()
        if text and (status := conversation.tell(text).status) != "done":
            sys.exit(EXIT.get(status, FAILED))
