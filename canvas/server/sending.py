"""Sending requests. An agent that was started here with a model or a check keeps them."""

import threading
from contextlib import suppress
from pathlib import Path

from msgspec.structs import astuple

from canvas.server import remembered
from canvas.server.asked import Asked, Opening
from cli.client.api import Client
from cli.errors import Failure
from projections.views.display import first_line
from projections.wire import routes
from projections.wire.api import Accepted, Caller
from projections.wire.settings import CommandView

_saving = threading.Lock()


def send(client: Client, asked: Asked) -> Accepted:
    if asked.opening:
        return _start(client, asked, asked.opening)
    kept = remembered.load(_file(client), remembered.Started).settings
    settings = kept.get(asked.agent) if not asked.new else None
    return client.send(
        asked.text, asked.agent, settings, new=asked.new, attachments=asked.attachments
    )


def _start(client: Client, asked: Asked, opening: Opening) -> Accepted:
    if len(opening.models) > 1 and not opening.tries:
        raise Failure("Several models need several attempts, which take turns through them.")
    taken = {agent.name.casefold() for agent in client.agents(folder=client.folder, all=True)}
    if asked.agent.casefold() in taken:
        raise Failure(f"There is already an agent named {asked.agent}. Choose another name.")
    chosen = {"model.name": next(iter(opening.models), ""), "check": opening.check}
    settings = {key: value for key, value in chosen.items() if value}
    sent = client.send(
        asked.text,
        asked.agent,
        settings,
        new=True,
        attachments=asked.attachments,
        type=opening.type,
        worktree=opening.worktree,
        tries=opening.tries,
        models=opening.models if opening.tries else [],
    )
    with _saving, suppress(OSError):  # the request is on its way, and must not be sent twice
        started = remembered.load(_file(client), remembered.Started)
        started.settings[sent.agent] = settings
        remembered.save(_file(client), started)
    return sent


def choices(client: Client) -> dict[str, list[str]]:
    """The types and models that a new agent can be given."""
    caller = Caller(**client.caller())
    types, models = client.ask(routes.TYPES, caller).types, client.ask(routes.MODELS, caller)
    return {
        "types": [each.name for each in types if each.installed],
        "models": [each.name for each in models if not each.problem],
    }


def commands(client: Client) -> list[CommandView]:
    """What `/NAME` may be."""
    return [
        CommandView(*map(first_line, astuple(each)))
        for each in client.ask(routes.COMMANDS, Caller(**client.caller()))
    ]


def _file(client: Client) -> Path:
    return client.home.of_project(client.folder) / "started.json"
