"""`--json` and `-C`, which `main` adds to every command, and the arguments that commands share."""

import os
from contextlib import suppress
from functools import partial

import click


class Options:
    def __init__(self) -> None:
        self.json = False
        self.folder = "."  # absolute once a command runs


options = Options()


def agent_names(_: click.Context, __: click.Parameter, incomplete: str) -> list[str]:
    """For shell completion, which reads the log and never starts a daemon."""
    from events.home.paths import Home, project_of
    from events.log import find
    from events.log.reader import Reader
    from events.log.schema import LogError
    from projections.views.display import visible

    with suppress(LogError):
        agents = find.agents(Reader(Home().log), project_of(options.folder))
        names = {visible(agent.name) for agent in agents}
        return sorted(name for name in names if name.startswith(incomplete))
    return []


def agent_and_paths(first: str, paths: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """The agent may be left out before a path: `orq diff src/app.py`."""
    is_file = "." in first and os.path.lexists(os.path.join(options.folder, first))
    if is_file or "/" in first.partition("@")[0]:
        return "last", (first, *paths)
    return first, paths


agent_argument = partial(
    click.argument,
    "agent",
    help="NAME, NAME@PROJECT, a session's id or `last`.",
    shell_complete=agent_names,
)
latest_agent_argument = agent_argument(
    default="last", help="NAME, NAME@PROJECT or a session's id. Default: `last`."
)
session_argument = partial(
    click.argument,
    "session",
    help="An id, its unique start, an agent's name or `last`.",
    shell_complete=agent_names,
)
dry_run_flag = click.option(
    "--dry-run", is_flag=True, help="Say what it would do, and change nothing."
)
everywhere_flag = click.option("--everywhere", "-e", is_flag=True, help="In every project.")
