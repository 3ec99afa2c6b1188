"""The chat's commands. A new one is one entry in `COMMANDS`."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from cli.chat.conversation import MODES, Conversation
from cli.chat.history import Past
from cli.errors import Failure
from cli.terminal.output import diff_style
from cli.terminal.tree import when
from projections.views.display import brief
from projections.views.recent import conversations

Action = Callable[[Conversation, str], None]  # given the text after the command's name
Offers = Callable[[Conversation], Iterable[tuple[str, str]]]  # arguments, each with what it is

COMMAND = re.compile(r"(/[\w:-]*)(?:\s+(.*))?", re.DOTALL)  # `/usr/bin/env fails` is a message
KEYS = {
    "Enter": "sends; during a run, steers it",
    "Tab": "completes; during a run, queues the message for afterwards",
    "Alt-Enter": "adds a line, as does \\ before Enter",
    "Esc": "stops the run",
    "Shift-Tab": "changes the mode: ask, edits, yes, plan",
    "↓, Enter": "answers a question",
    "↑, Ctrl-R": "bring back earlier messages",
    "@FILE": "completes the path of a file",
    "!COMMAND": "runs it in your shell, and shows the agent its output",
    "Ctrl-D": "leaves; a run goes on",
}


@dataclass(frozen=True)
class Command:
    help: str
    act: Action
    offers: Offers | None = None


def obey(chat: Conversation, name: str, rest: str) -> None:
    if name in COMMANDS:
        COMMANDS[name].act(chat, rest.strip())
    else:
        chat.list_commands(then=partial(_send_custom, chat, name, rest))


def described(chat: Conversation) -> dict[str, str]:
    """Every command with what it does: the chat's own, then custom commands and skills."""
    entries = {name: command.help for name, command in COMMANDS.items()}
    for custom in chat.commands:
        entries.setdefault(f"/{custom.name}", brief(f"{custom.hint} {custom.description}"))
    return entries


def _send_custom(chat: Conversation, name: str, rest: str) -> None:
    """The daemon expands it. It waits its turn, since it may bring rules of its own."""
    wanted = f":{name[1:].lower()}"
    if not any(f":{custom.name}".endswith(wanted) for custom in chat.commands):
        raise Failure(
            f"There is no command {name}, and nothing was sent. /help lists them. "
            "To send it as a message, put a space before it."
        )
    chat.say(f"{name} {rest}".strip(), steer=False)


def orq(name: str, about: str = "", style: Callable[[str], str] = lambda _: "") -> Action:
    """Runs `orq NAME`, `about` this conversation's `agent` or `session`, with any more words."""

    def run(chat: Conversation, rest: str) -> None:
        subject = []
        if about:
            _begun(chat)
            subject = [chat.address if about == "agent" else chat.session]
        chat.run_orq(f"/{name} {rest}", [name, *subject, *_words(rest)], style)

    return lambda chat, rest: chat.outbox.in_turn(partial(run, chat, rest))


def _land(chat: Conversation, rest: str) -> None:
    if not rest:
        raise Failure("Name the new branch: /land NAME")
    orq("land", "agent")(chat, rest if "--branch" in rest else f"--branch {rest}")


def _begun(chat: Conversation) -> None:
    if not chat.session:
        raise Failure("There is no conversation yet.")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Failure(f"{error}.") from None


def _model(chat: Conversation, name: str) -> None:
    if name:
        chat.model = chat.settings["model.name"] = name
    chat.note(
        f"Your next request uses {chat.model}." + ("" if name else " /model NAME changes it.")
    )


def _mode(chat: Conversation, name: str) -> None:
    chosen = next((mode for mode in MODES if mode == name.lower()), None)
    if not chosen:
        raise Failure(f"The modes are {', '.join(MODES)}.")
    chat.set_mode(chosen)


def _compact(chat: Conversation, keep: str) -> None:
    _begun(chat)
    chat.say(f"/compact {keep}".strip(), steer=False, compact=True)


def _resume(chat: Conversation, name: str) -> None:
    if name:
        chat.resume(name)
    else:
        chat.display.give_back("/resume ")


def _look(chat: Conversation, name: str) -> None:
    def show(past: Past) -> None:
        chat.work.gap()
        chat.note(f"── {past.agent.name}: {past.agent.state} {past.agent.detail}", "blue")
        chat.work.show(past.drawn().take())
        chat.note(f"── To write to {past.agent.name}: /resume {past.agent.name}", "blue")

    if name:
        chat.outbox.add(partial(Past.of, chat.client, name), show)
    else:
        chat.display.give_back("/look ")


def _attach(chat: Conversation, rest: str) -> None:
    if not rest:
        raise Failure("Name the file: /attach FILE")
    paths = [os.path.join(chat.client.folder, os.path.expanduser(word)) for word in _words(rest)]
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise Failure(f"There is no file {missing[0]}.")
    chat.display.give_back("".join(f"{chat.pastes.attach(path)} " for path in paths))


def _clear(chat: Conversation, _: str) -> None:
    _begun(chat)
    chat.outbox.add(lambda: chat.client.act("clear", chat.address))


def _help(chat: Conversation, _: str) -> None:
    def show() -> None:
        entries = described(chat) | KEYS
        chat.note("\n".join(f"{name:10} {text}" for name, text in entries.items()), "")

    chat.list_commands(then=show)


def _conversations(chat: Conversation) -> Iterable[tuple[str, str]]:
    return [(a.name, f"{when(a.updated_at)}  {a.title}") for a in conversations(chat.everyone)]


def _colleagues(chat: Conversation) -> Iterable[tuple[str, str]]:
    agents = {a.name: a for a in (*chat.team[1:], *reversed(chat.everyone)) if not a.subagent}
    return [(agent.name, agent.task) for agent in agents.values()]


def _models(chat: Conversation) -> Iterable[tuple[str, str]]:
    used = {agent.model: "used here" for agent in reversed(chat.everyone) if agent.model}
    return (used | {model.name: model.problem or model.id for model in chat.models}).items()


COMMANDS = {
    "/diff": Command("what the latest request changed", orq("diff", "agent", diff_style)),
    "/undo": Command("take that back", orq("undo", "agent")),
    "/land": Command("a branch with only this agent's changes: /land NAME", _land),
    "/integrate": Command("merge its worktree's work into your files", orq("integrate", "agent")),
    "/model": Command("show or change the model", _model, _models),
    "/mode": Command("plan, ask, edits or yes", _mode, lambda _: [(m, "") for m in MODES]),
    "/compact": Command("summarise the conversation; you may say what to keep", _compact),
    "/resume": Command("go on with another conversation", _resume, _conversations),
    "/new": Command("start a new agent", lambda chat, _: chat.begin_anew()),
    "/clear": Command("start this agent's conversation afresh", _clear),
    "/look": Command("what a colleague, or any agent, has done", _look, _colleagues),
    "/agents": Command("the tree of agents", orq("agents")),
    "/jobs": Command("commands that run in the background", orq("jobs")),
    "/cost": Command("what this conversation has cost", orq("cost", "session")),
    "/attach": Command("send an image or a text file with the next message", _attach),
    "/help": Command("this list", _help),
    "/exit": Command("leave", lambda chat, _: chat.display.leave()),
}
