"""Outside programs end with their daemon, so whoever replaces it waits for those at work.

They are read from the log, since the daemon may be of another version.
"""

import os
import sys
import time
from contextlib import closing, suppress

from cli.errors import Failure
from events.home.paths import Home
from events.log.reader import Reader
from events.log.schema import LogError
from projections.state.fold import fold
from projections.state.session import Session
from projections.wire.programs import TOKEN_VARIABLE

LOOK_SECONDS = 0.3
WAYS_OUT = "`orq daemon restart --now` interrupts that work, and keeps the conversations."


def at_work(home: Home) -> list[str]:
    """The agents whose program is in the middle of a turn, as `NAME@PROJECT`."""
    names = []
    with suppress(LogError), closing(Reader(home.log)) as reader:
        for id in reader.unsettled():
            session = fold(Session(id), reader.events(id, []))
            for agent in session.agents.values():
                if agent.profile.program and agent.request and agent.request.phase == "thinking":
                    names.append(f"{agent.name}@{session.project_name}")
    return names


def announce(names: list[str]) -> None:
    who = ", ".join(names)
    if TOKEN_VARIABLE in os.environ:  # it would wait for itself
        raise Failure(f"The daemon cannot be replaced while {who} is at work. Ask the user.")
    print(
        f"Waiting for outside programs, which would end with the daemon: {who}. "
        f"`orq questions` shows whether they wait for you. Ctrl-C leaves all as it is. {WAYS_OUT}",
        file=sys.stderr,
        flush=True,
    )


def pause(began: float) -> None:
    """After a look that `began` then. A long log is slow to read, so it is read less often."""
    time.sleep(max(LOOK_SECONDS, 5 * (time.monotonic() - began)))
