"""The flags of the commands that start a request. A new one is one entry in a table here."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

import click

from cli.errors import USAGE, Failure

Command = TypeVar("Command", bound=Callable[..., None])
EFFORTS = click.Choice(["low", "medium", "high", "xhigh", "max"])
MODELS = "orq.models"  # in the context's `meta`: every --model, which --tries takes turns through
MODES = click.Choice(["plan", "ask", "edits", "yes"])


class Flag:
    """Takes what `click.option` takes. Without a metavar or a type, it is a switch."""

    def __init__(self, names: str, help: str, metavar: str | None = None, **more: Any) -> None:
        if metavar is None and "type" not in more:
            more["is_flag"] = True  # never False, with which click lets the value be left out
        self.option = partial(click.option, *names.split(), help=help, metavar=metavar, **more)


# By the setting that each one stands for.
SETTINGS = {
    "yes": Flag("--yes -y", "Allow changes and sandboxed commands."),
    "unattended": Flag("--unattended", "Never wait for a person: what would ask is denied."),
    "allow": Flag("--allow", "Allow, as in 'ejecutar(pytest *)'.", "RULE", multiple=True),
    "deny": Flag("--deny", "Deny, whatever else allows it.", "RULE", multiple=True),
    "check": Flag("--check", "The command that decides success.", "COMMAND"),
    "model.name": Flag("--model -m", "The model to use.", "NAME", multiple=True),
    "model.effort": Flag("--effort", "How hard the model thinks.", type=EFFORTS),
    "max_turns": Flag("--max-turns", "Stop after this many turns.", "N", type=int),
    "budget": Flag("--budget", "Stop at this cost.", "DOLLARS", type=float),
    "max_tokens": Flag("--max-tokens", "Stop at this many tokens.", "N", type=int),
    "timeout": Flag("--timeout", "Stop after this long.", "SECONDS", type=float),
}
# These choose or open the agent. By the field of `Send` that each one fills.
OPENING = {
    "new": Flag("--new", "Create AGENT even if its name is close to another's."),
    "type": Flag("--type", "The agent type of a new agent.", "TYPE"),
    "worktree": Flag("--worktree -w", "A new agent, in its own worktree of the current commit."),
}

continue_flag = Flag("--continue -c latest", "Go on with the latest agent.").option()
mode_flag = Flag("--mode", "What runs unasked. A plan only reads.", type=MODES).option()
detach_flag = Flag("--detach -d", "Return once the request is on disk.").option()
quiet_flag = Flag("--quiet -q", "Show no progress but warnings.").option()
verbose_flag = Flag("--verbose -v", "Show the turn-by-turn trace.").option()


def setting_flags(
    *, only: Collection[str] = SETTINGS, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """The command's parameter `settings` gets those that were given."""
    chosen = {key: flag for key, flag in SETTINGS.items() if key in only and key not in without}
    return lambda command: _bundle(command, "settings", chosen)


def opening_flags(command: Command) -> Command:
    """The command's parameter `opening` gets those that were given."""
    return _bundle(command, "opening", OPENING)


def _bundle(command: Command, parameter: str, flags: dict[str, Flag]) -> Command:
    for key, flag in reversed(flags.items()):  # as decorators apply, from the last to the first
        collect = partial(_collect, parameter, key)
        command = flag.option(expose_value=False, callback=collect)(command)
    return command


def _collect(
    parameter: str, key: str, context: click.Context, flag: click.Parameter, value: Any
) -> None:
    given = context.params.setdefault(parameter, {})
    if isinstance(value, float) and not math.isfinite(value):  # JSON would drop it
        raise Failure(f"{flag.opts[0]} should be a finite number.", USAGE)
    if key == "model.name" and value:
        context.meta[MODELS] = list(value)
        given[key] = value[-1]
    elif value is not None and value is not False and value != ():
        given[key] = list(value) if isinstance(value, tuple) else value
