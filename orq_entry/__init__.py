"""Where the `orq` command starts, under a name that no project's own package will have."""

import gc
import os
import sys

YOUNG_OBJECTS = 20_000  # between collections: imports make many objects, and next to no garbage


def main() -> None:
    """With `PYTHONPATH=.`, a project's `events/` or `cli/` would be imported in place of orq's.

    So those folders go last. The variable itself stays, since the agents' commands need it.
    """
    ours = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if listed := os.environ.get("PYTHONPATH"):
        theirs = {os.path.abspath(folder) for folder in listed.split(os.pathsep)} - {ours}
        sys.path.sort(key=lambda folder: os.path.abspath(folder) in theirs)

    gc.set_threshold(YOUNG_OBJECTS)
    from events.home.python import import_msgspec_lightly

    import_msgspec_lightly()
    from cli.main import main as run

    run()
