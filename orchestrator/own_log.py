"""What the daemon and a worker say of themselves, apart from the events."""

import logging
import sys
import time

OURS = ("orchestrator", "tools")  # at this level, a library could log an address with its key


def keep_own_log() -> None:
    """On stdout. A line that a full disk refuses is dropped, and nothing is raised."""
    logging.raiseExceptions = False
    logging.Formatter.converter = time.gmtime
    line = "%(asctime)s [%(levelname)s] %(message)s"
    logging.basicConfig(stream=sys.stdout, format=line, datefmt="%Y-%m-%dT%H:%M:%SZ")
    for name in (*OURS, "__main__"):
        logging.getLogger(name).setLevel(logging.INFO)
