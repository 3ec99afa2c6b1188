"""The flags of the commands that start a request, and the settings that they stand for."""

import math
from typing import Annotated, Any, Literal

import typer

from cli.errors import USAGE, Failure


def flag(name: str, text: str, metavar: str | None = None, *short: str) -> Any:
    return typer.Option(name, *short, help=text, metavar=metavar, show_default=False)


Yes = Annotated[bool, flag("--yes", "Allow changes and sandboxed commands.", None, "-y")]
Allow = Annotated[list[str] | None, flag("--allow", "Allow, as in 'ejecutar(pytest *)'.", "RULE")]
Deny = Annotated[list[str] | None, flag("--deny", "Deny, whatever else allows it.", "RULE")]
Model = Annotated[str | None, flag("--model", "The model to use.", "NAME", "-m")]
Effort = Annotated[
    Literal["low", "medium", "high", "xhigh", "max"] | None,
    flag("--effort", "How hard the model thinks."),
]
Check = Annotated[str | None, flag("--check", "The command that decides success.", "COMMAND")]
Turns = Annotated[int | None, flag("--max-turns", "Stop after this many turns.", "N")]
Budget = Annotated[float | None, flag("--budget", "Stop at this cost.", "DOLLARS")]
Tokens = Annotated[int | None, flag("--max-tokens", "Stop at this many tokens.", "N")]
Timeout = Annotated[float | None, flag("--timeout", "Stop after this long.", "SECONDS")]
New = Annotated[bool, flag("--new", "Take no free agent, and no similar name.")]
Type = Annotated[str, flag("--type", "The agent type of a new agent.", "TYPE")]
Detach = Annotated[bool, flag("--detach", "Return once the request is on disk.", None, "-d")]
Quiet = Annotated[bool, flag("--quiet", "Show no progress but warnings.", None, "-q")]
Verbose = Annotated[bool, flag("--verbose", "Show the whole trace on a terminal.", None, "-v")]
SETTING_OF_FLAG = {"model": "model.name", "effort": "model.effort"} | {
    name: name
    for name in ("yes", "allow", "deny", "check", "max_turns", "budget", "max_tokens", "timeout")
}


def settings_of(context: typer.Context) -> dict[str, Any]:
    """The flags that were given, by the names of their settings."""
    flags = {key: context.params.get(name) for name, key in SETTING_OF_FLAG.items()}
    for key, value in flags.items():
        if isinstance(value, float) and not math.isfinite(value):  # JSON would drop it
            raise Failure(f"--{key} should be a finite number.", USAGE)
    return {key: v for key, v in flags.items() if v not in (None, (), []) and v is not False}
