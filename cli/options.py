"""`--json` and `-C`, which `main` adds to every command, and the arguments that commands share."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import typer


@dataclass
class Options:
    json: bool = False
    folder: str = "."  # absolute once a command runs


options = Options()


def agent_names(incomplete: str) -> list[str]:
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


Agent = Annotated[
    str,
    typer.Argument(metavar="AGENT", help="NAME or NAME@PROJECT.", autocompletion=agent_names),
]
Session = Annotated[
    str,
    typer.Argument(
        metavar="SESSION",
        help="An id, its unique start, an agent's name or `last`.",
        autocompletion=agent_names,
    ),
]
Everywhere = Annotated[bool, typer.Option("--everywhere", "-e", help="In every project.")]
