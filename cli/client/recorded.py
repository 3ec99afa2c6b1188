"""Finding a session in a log, with no daemon. A name or an id is never guessed."""

import os
from contextlib import closing, suppress
from pathlib import Path

from cli.errors import USAGE, Failure
from events.home.paths import Home, project_of
from events.log import find
from events.log.reader import Reader
from events.log.schema import LogError


def find_session(reader: Reader, wanted: str, folder: str) -> str:
    try:
        return find.session(reader, wanted, project_of(folder))
    except find.Unresolved as error:
        raise Failure(str(error), USAGE, error.candidates) from None


def moved_here(folder: str) -> list[str]:
    with suppress(LogError), closing(Reader(Home().log)) as reader:
        return find.moved_to(reader, project_of(folder))
    return []


def open_session(wanted: str, folder: str) -> tuple[Reader, str]:
    """A session of the user's log or, failing that, the one in the exported file of that name."""
    try:
        reader = Reader(Home().log)
        return reader, find_session(reader, wanted, folder)
    except (Failure, LogError):
        if not os.path.isfile(path := os.path.join(folder, wanted)):
            if os.sep in wanted and "@" not in wanted:
                raise Failure(f"There is no file {wanted}.", USAGE) from None
            raise
    reader = Reader(Path(path))
    if len(ids := reader.sessions()) != 1:
        raise Failure(f"{wanted} holds {len(ids)} sessions. `orq export` writes one.", USAGE)
    return reader, ids[0]
