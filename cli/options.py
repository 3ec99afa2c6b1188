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
    import msgspec
    from projections.names import key

    from events.home import Home, project_of
    from events.reader import Reader
    from events.schema import LogError
    from projections.display import visible

    with suppress(LogError):
        views = Reader(Home().log).views(project_of(options.folder))
        names = {visible(msgspec.json.decode(view)["name"]) for view in views}
        return sorted(n for n in names if key(n).startswith(key(incomplete)) and "#" not in n)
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
