"""A program's parent process: when the program or the daemon ends, all that the program began ends.

Run as `python -m orchestrator.programs.acp.keeper LIFELINE COMMAND...`. LIFELINE is a pipe only
the daemon holds open, so it closes even on SIGKILL. Programs put their commands in sessions of
their own, which a process group would miss; as a subreaper, this process inherits them.
"""

import os
import signal
import sys
import threading
import time
from functools import cache

from tools.jobs.launcher.children import (
    DEFAULT_SIGNALS,
    adopt_orphans,
    descendants,
    end_descendants,
    send,
)

GRACE_SECONDS = 1.0  # between TERM and KILL: enough to save a conversation
CANNOT_RUN = 126


@cache
def end_of_grace() -> float:
    """Counted from the first time that it is asked for."""
    return time.monotonic() + GRACE_SECONDS


def ask_to_end(child: int) -> None:
    send(signal.SIGTERM, descendants() or [-child])
    deadline = end_of_grace()
    while descendants() and time.monotonic() < deadline:
        time.sleep(0.02)


def follow(lifeline: int, child: int) -> None:
    os.read(lifeline, 1)
    ask_to_end(child)
    send(signal.SIGKILL, [-child])


def main(lifeline: int, command: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    adopt_orphans()
    try:
        child = os.posix_spawn(
            command[0], command, os.environ, setpgroup=0, setsigdef=DEFAULT_SIGNALS
        )
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN
    os.closerange(0, 2)  # the conversation is between the daemon and the program alone
    signal.signal(signal.SIGTERM, lambda *_: send(signal.SIGKILL, [-child]))
    threading.Thread(target=follow, args=(lifeline, child), daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    ask_to_end(child)
    end_descendants(child)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
